"""Which key speaks for a log, and when: the chain of `recovery` and `handover` notices.

Each notice holds the hash of the one before, and each log key has signed one. So trust in any log
key of a chain reaches backwards by hashes, and forwards by consent. Once any key has lost its role,
a checkpoint carries its chain in a signature line of its own:

    — capsulelog/succession base64(00 00 00 00 ‖ CBOR [[notice, ...], signature])
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import cbor2

from ..capsule.times import date_of
from ..ports import Signature, Verify, holds
from ..problems import Contradiction, Malformed, Unproven
from ..scitt import cose
from ..tlog.checkpoint import Checkpoint, check_signed, origin_of
from ..tlog.merkle import leaf_hash
from ..tlog.note import ED25519, SignatureLine, VerifierKey
from .notice import HANDOVER, RECOVERY, Appointment, Notice, parse_notice

MAX_KEY_NOTICES = 200
"""So many fit in a checkpoint, with room left for cosignatures."""
MAX_WITHOUT_RECOVERY = 150
"""The rest are for the recovery key, so that a thief cannot use them up."""
LINE_NAME, _LINE_ID = "capsulelog/succession", bytes(4)


@dataclass(frozen=True)
class Succession:
    """A log's keys. It has no notices while the first key stands alone."""

    first: VerifierKey
    notices: tuple[Notice, ...] = ()

    @cached_property
    def handovers(self) -> list[Notice]:
        """The notices that changed the log key, oldest first."""
        return [notice for notice in self.notices if notice.kind == HANDOVER]

    @cached_property
    def revocations(self) -> list[Notice]:
        """Those that ended a key's role: handovers, and replacements of the recovery key."""
        return [notice for notice in self.notices if _is_revocation(notice)]

    @cached_property
    def keys(self) -> list[VerifierKey]:
        """Every log key so far, oldest first."""
        later = (notice.signature.key for notice in self.handovers)
        return [self.first, *(VerifierKey(self.first.name, ED25519, key) for key in later)]

    @property
    def key(self) -> VerifierKey:
        """The log key now."""
        return self.keys[-1]

    @property
    def recovery_key(self) -> bytes | None:
        """The one in force, if any was named."""
        named = [appointment_in(notice).key for notice in self.notices if notice.kind == RECOVERY]
        return named[-1] if named else None

    @property
    def link(self) -> bytes | None:
        """What the next key notice must give as `previous`."""
        return leaf_hash(self.notices[-1].data) if self.notices else None

    def key_at(self, position: int) -> VerifierKey:
        """The key whose term includes this entry."""
        return self.keys_from(position)[0]

    def keys_from(self, position: int) -> list[VerifierKey]:
        """That key, and those that came after it."""
        return self.keys[bisect_right(self._changes, position) :]

    @cached_property
    def _changes(self) -> list[int]:
        return [notice.position for notice in self.handovers]

    def room_for(self, consenting: bytes | None) -> bool:
        """Whether the chain can take one more notice, to which this key consents."""
        reserved = consenting is not None and consenting == self.recovery_key
        return len(self.notices) < (MAX_KEY_NOTICES if reserved else MAX_WITHOUT_RECOVERY)

    def end_of(self, key: VerifierKey) -> Notice | None:
        """The handover that ended this key's term."""
        return dict(zip(self.keys, self.handovers, strict=False)).get(key)

    def has_used(self, public: bytes) -> bool:
        """Whether this key has had either role."""
        return public in (self.first.public, *(appointment_in(n).key for n in self.notices))

    def then(self, notice: Notice) -> "Succession":
        """With one more key notice, held to every rule but the validity of its signatures."""
        appointment, recovery = appointment_in(notice), self.recovery_key
        consenting = appointment.consent.key if appointment.consent else None
        if not self.room_for(consenting):
            fault = "is past the limit on key notices"
        elif origin_of(notice.issuer) != self.first.origin:
            fault = "is of another log"
        elif appointment.previous != self.link or (
            self.notices and notice.position <= self.notices[-1].position
        ):
            fault = "does not follow the key notice before it"
        elif self.has_used(appointment.key):
            fault = "appoints a key that the log has used before"
        elif notice.kind == RECOVERY and notice.signature.key != self.key.public:
            fault = "is not signed by the log key"
        elif notice.kind == RECOVERY and consenting != recovery:
            fault = "does not have the consent of the recovery key in force, and of no other"
        elif notice.kind == HANDOVER and not (
            consenting and consenting in (self.key.public, recovery)
        ):
            fault = "has the consent of neither the log key nor the recovery key"
        else:
            return Succession(self.first, (*self.notices, notice))
        raise Contradiction(
            f"the {notice.kind} notice at entry {notice.position:,} {fault}", "bad_notice"
        )

    def signed(self, checkpoint: Checkpoint, sign: Callable[[bytes], bytes]) -> Checkpoint:
        """The checkpoint with its succession line, if it needs one. `sign` is the log key's."""
        if not self.revocations:
            return checkpoint
        last = self.revocations[-1].position
        entries = [notice.data for notice in self.notices if notice.position <= last]
        value = cbor2.dumps([entries, sign(_line_terms(checkpoint, entries))])
        return checkpoint.signed_also(SignatureLine(LINE_NAME, _LINE_ID, value))


def appointment_in(notice: Notice) -> Appointment:
    """What a key notice says."""
    if not isinstance(notice.body, Appointment):
        raise Contradiction(
            f"the notice at entry {notice.position:,} is not about keys", "bad_notice"
        )
    return notice.body


def _is_revocation(notice: Notice) -> bool:
    """Only the naming of a first recovery key takes nothing away, and so needs no consent."""
    return isinstance(notice.body, Appointment) and notice.body.consent is not None


def successor_path(key: VerifierKey) -> str:
    """Where a site keeps a checkpoint by a key that took over. No cache holds an older one."""
    return f"keys/{key.id.hex()}"


def _chain(origin: str, notices: Sequence[Notice]) -> Succession:
    start = appointment_in(notices[0])
    first = start.consent.key if start.consent else notices[0].signature.key
    succession = Succession(VerifierKey(origin, ED25519, first))
    for notice in notices:
        succession = succession.then(notice)
    return succession


async def follow(origin: str, notices: Sequence[Notice], verify: Verify) -> Succession:
    """Check a whole chain, which is not empty. Whether to trust its keys is another question."""
    succession, questions = _chain(origin, notices), []
    for notice in notices:
        appointment = appointment_in(notice)
        questions.append(notice.signature)
        if consent := appointment.consent:
            terms = appointment.terms(origin, notice.position, notice.root)
            questions.append(Signature(consent.key, terms, consent.signature))
    if not all(await holds(verify, questions)):
        raise Contradiction(
            "a signature on a change of the log's keys is not valid", "bad_signature"
        )
    return succession


def _line_terms(checkpoint: Checkpoint, entries: Sequence[bytes]) -> bytes:
    return cbor2.dumps(["Succession", checkpoint.note.text.encode(), entries])


def is_succession_line(line: SignatureLine) -> bool:
    """Whether this is the line in which a checkpoint carries its chain."""
    return (line.name, line.key_id) == (LINE_NAME, _LINE_ID)


def _carried(checkpoint: Checkpoint) -> tuple[list[Notice], bytes] | None:
    values = [line.value for line in checkpoint.note.lines if is_succession_line(line)]
    if not values:
        return None
    match cose.decode(values[0]):
        case [[*entries], bytes(signature)] if len(values) == 1 and entries:
            notices = [
                n for entry in entries if type(entry) is bytes and (n := parse_notice(entry))
            ]
            if len(notices) == len(entries) and _is_revocation(notices[-1]):
                return notices, signature
    raise Malformed("the checkpoint's succession line is malformed")


def carried_notices(checkpoint: Checkpoint) -> list[Notice]:
    """The key notices in a checkpoint's succession line. Nothing in them is verified."""
    carried = _carried(checkpoint)
    return carried[0] if carried else []


def claimed_keys(checkpoint: Checkpoint) -> list[VerifierKey]:
    """The log keys in the succession line of a checkpoint that was authenticated earlier."""
    carried = _carried(checkpoint)
    return _chain(checkpoint.origin, carried[0]).keys if carried else []


def signers_among(checkpoint: Checkpoint, trusted: Collection[VerifierKey]) -> list[VerifierKey]:
    """The keys of this origin that have a line on the checkpoint, in an order of their own.

    Those of Ed25519 come first, since only such a key can have signed entries too.
    """
    note = checkpoint.note
    signers = {k for k in trusted if k.origin == checkpoint.origin and note.signatures_by(k)}
    return sorted(signers, key=lambda key: (key.kind != ED25519, str(key)))


async def authenticate(
    checkpoint: Checkpoint, trusted: Collection[VerifierKey], verify: Verify
) -> Succession:
    """A trusted key signed this checkpoint, or is in one chain with the key that did.

    Every line of a trusted key must hold, so the order of `trusted` makes no difference.
    """
    if not trusted:
        raise Unproven("the policy lists no log", "no_key")
    signers = signers_among(checkpoint, trusted)
    for key in signers:
        await check_signed(checkpoint, key, verify)
    if carried := _carried(checkpoint):
        notices, signature = carried
        succession = await follow(checkpoint.origin, notices, verify)
        if any(key in trusted for key in succession.keys):
            if succession.key not in signers:
                await check_signed(checkpoint, succession.key, verify)
            terms = _line_terms(checkpoint, [notice.data for notice in notices])
            [valid] = await holds(verify, [Signature(succession.key.public, terms, signature)])
            if not valid or notices[-1].position >= checkpoint.size:
                raise Contradiction(
                    "the checkpoint's succession line is not its own", "bad_signature"
                )
            return succession
    if signers:
        return Succession(signers[0])
    key = max(
        trusted,
        key=lambda key: (
            bool(checkpoint.note.signatures_by(key)),
            key.origin == checkpoint.origin,
            str(key),
        ),
    )
    await check_signed(checkpoint, key, verify)  # It fails, and says how.
    return Succession(key)


def missed_revocation(size: int, knowing: Succession, other: Succession) -> Notice | None:
    """A revocation among the first `size` entries that one chain has and the other lacks."""
    if not other.notices and other.key not in knowing.keys:
        return None  # Anyone can strip the line from the checkpoint of a later key.
    if other.revocations or other.key not in knowing.keys:
        agreed = other.revocations
    else:  # A witness may drop the line. The key that signed still shows how far the chain went.
        end = knowing.end_of(other.key)
        agreed = [n for n in knowing.revocations if end is None or n.position < end.position]
    return next((n for n in knowing.revocations if n.position < size and n not in agreed), None)


def past_its_term(key: VerifierKey, revocation: Notice) -> str:
    """The words for a history that goes on as if this notice, in that key's term, were not."""
    when = f"on {date_of(revocation.time)}, at entry {revocation.position:,}"
    if revocation.kind == RECOVERY:
        return f"one of them denies that the recovery key was replaced {when}"
    return f"the key {key.id.hex()} went on signing after it handed over {when}"
