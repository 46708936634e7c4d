"""Appointing a key, and taking a log over from a key that was lost in the middle of a job.

The lost key may have signed that job's root, so the job must be carried out as it stands. But only
the lost key can sign a checkpoint there. So one new job takes its place: the same entries and then
the handover, under a single checkpoint by the new key. That tree extends the one that was promised.
"""

from contextlib import closing, suppress
from dataclasses import replace

import cbor2

from capsuleverify.kernel.entry import Unchecked, check_entries
from capsuleverify.kernel.view import View
from capsuleverify.log.entry import IndexRoot, parse_statement
from capsuleverify.log.notice import HANDOVER, Appointment, Consent, make_notice
from capsuleverify.log.producers import Producers
from capsuleverify.log.records import parse_record, record_line
from capsuleverify.log.succession import (
    MAX_KEY_NOTICES,
    MAX_WITHOUT_RECOVERY,
    Succession,
    follow,
)
from capsuleverify.ports import holds
from capsuleverify.problems import Contradiction, Problem, Unproven
from capsuleverify.text import b64
from capsuleverify.tlog.checkpoint import origin_of
from capsuleverify.tlog.merkle import Frontier, leaf_hash
from capsuleverify.tlog.tiles import WIDTH

from ..errors import Refused
from ..keys import SigningKey
from ..keys.signatures import verify_here
from ..site.index import Indexer
from ..site.settings import FORMAT
from ..system.loop import wait
from ..system.scratch import Spool
from .journal import Append
from .stage import Staged, put_aside, staged_parts, succession_after
from .state import Edge, State, TreeHead, require_same_privacy, undamaged


def appoint(
    succession: Succession,
    head: TreeHead,
    kind: str,
    appointed: SigningKey,
    consenting: SigningKey | None,
) -> Appointment:
    """What a `handover` or `recovery` notice says, if it is appended to the tree `head`."""
    if succession.has_used(appointed.public):
        raise Refused("the log has used that key before, and never can again; name a new file")
    if not succession.room_for(consenting.public if consenting else None):
        raise Refused(
            f"the log's keys have changed {len(succession.notices)} times. The limit is "
            f"{MAX_WITHOUT_RECOVERY}, or {MAX_KEY_NOTICES} with --recovery-key"
        )
    appointment = Appointment(kind, appointed.public, succession.link, None)
    if consenting is None:
        return appointment
    signature = consenting.sign(appointment.terms(succession.key.name, *head))
    return appointment._replace(consent=Consent(consenting.public, signature))


def require_recovery_key(succession: Succession, given: SigningKey, site: object) -> None:
    """Refuse a key that is not the recovery key now."""
    in_force = succession.recovery_key
    if in_force is None:
        raise Refused(f"{site} has no recovery key; only its log key can name one")
    if in_force != given.public:
        raise Refused(f"that is not the recovery key of {site}, which is {in_force.hex()}")


def take_over(orphan: Append, state: State, key: SigningKey, recovery_key: SigningKey) -> Append:
    """The job that does all that is left of `orphan`, and then hands over to `key`.

    The orphan's MAC is the lost key's, and cannot be checked. So each entry is held to its own
    signature and to the log's rules, and all of them to the orphan's root.
    """
    storage, orphan = state.storage, orphan.since(state.head)
    with undamaged(storage):
        frontier = Edge(state.tree).frontier()
    with closing(Spool[tuple[int, bytes]]()) as files:
        try:
            succession = succession_after(state, orphan)
            for rows in staged_parts(storage, orphan, None):
                start = frontier.size
                files.append((start, cbor2.dumps(_capsules(rows, state, succession, frontier))))
            _notices(orphan, succession, frontier)
            if (frontier.size, frontier.root()) != orphan.after:
                raise Contradiction("its entries do not lead to its root")
            # A job of an older format is finished in that format, and the next append upgrades.
            upgraded = state.settings.as_of(state.notices).format == FORMAT
            index_root = _index_root_after(orphan, state, files) if upgraded else None
        except Problem as problem:
            raise Refused(
                f"the unfinished append in {storage} is not as the log key left it: {problem}. "
                "Restore the latest copy of the whole site"
            ) from None
        require_recovery_key(succession, recovery_key, storage)
        handover = appoint(succession, orphan.after, HANDOVER, key, recovery_key)
        folder = put_aside(storage, files, key) if files else ""

    author = state.author(key)._replace(index_root=index_root)
    if orphan.notices:
        author = author._replace(heads=orphan.notices[-1].heads_after)
    entry = make_notice(handover, *orphan.after, author)
    frontier.append(leaf_hash(entry))
    return replace(
        orphan,
        stage=folder,
        size=frontier.size,
        root=frontier.root().hex(),
        time=author.time,
        entries=[*orphan.entries, b64(entry)],
    ).sealed(key)


def _index_root_after(orphan: Append, state: State, files: Spool[tuple[int, bytes]]) -> IndexRoot:
    """What the handover is to name. Any root that the orphan names is checked on the way."""

    def going_on_from(start: IndexRoot | None) -> IndexRoot:
        indexer = Indexer(state.storage, start)
        indexer.read(state.tree)
        for first, data in files:
            for position, (entry, *_) in enumerate(cbor2.loads(data), first):
                statement = parse_statement(entry)
                if statement is None or statement.links is None:
                    raise Contradiction(f"entry {position:,} names no links")
                indexer.take(position, statement)
        for notice in orphan.notices:
            indexer.take(notice.position, notice)
        return indexer.roots.root_for(orphan.size)

    with suppress(Unproven):  # The index is damaged, and cannot be rebuilt while a job waits.
        return going_on_from(state.index_root)
    return going_on_from(None)


def _capsules(
    rows: list[Staged], state: State, succession: Succession, frontier: Frontier
) -> list[Staged]:
    """Check one staged part as an audit would, and add it to the frontier.

    A true receipt that the lost key has written is kept, since someone may hold it already.
    """
    stored: list[bytes] = []
    with suppress(Problem):
        stored = wait(state.site.read_records(frontier.size // WIDTH))
    batch, receipts, roots = [], [], []
    for position, row in enumerate(rows, frontier.size):
        statement = parse_statement(row.statement)
        if statement is None or statement.capsule_id != row.capsule_id:
            raise Contradiction(f"entry {position:,} is not its capsule's")
        require_same_privacy(statement, state)
        if statement.heads != state.notices.heads:
            raise Contradiction(f"entry {position:,} was made before the latest notice")
        receipt = b""
        with suppress(Problem, IndexError):
            receipt = parse_record(stored[position % WIDTH]).receipt
        line = record_line(row.text, row.envelopes, receipt)
        batch.append(Unchecked(position, row.statement, statement, line, Producers()))
        frontier.append(leaf_hash(row.statement))
        receipts.append(receipt)
        roots.append(frontier.root())
    entries = wait(check_entries(batch, View(state.checkpoint, succession), verify_here))

    checked = []
    for row, entry, receipt, root in zip(rows, entries, receipts, roots, strict=True):
        holds_true = entry.receipt is not None and entry.receipt.root == root
        for check, problem in entry.problems:
            if check == "receipt":
                holds_true = False
            else:
                raise Contradiction(f"at entry {entry.position:,}, {problem}")
        checked.append(row._replace(receipt=receipt if holds_true else None))
    return checked


def _notices(orphan: Append, succession: Succession, frontier: Frontier) -> None:
    """Check the job's notices, and add them to the frontier. `succession` includes them."""
    if succession.notices:
        wait(follow(succession.key.origin, succession.notices, verify_here))
    for notice in orphan.notices:
        signer = succession.key_at(frontier.size)
        if not (
            (notice.position, notice.root) == (frontier.size, frontier.root())
            and (notice.signature.key, origin_of(notice.issuer)) == (signer.public, signer.origin)
            and all(wait(holds(verify_here, [notice.signature])))
        ):
            raise Contradiction(f"the log key did not sign entry {frontier.size:,} for that place")
        frontier.append(leaf_hash(notice.data))
