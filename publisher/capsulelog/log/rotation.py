"""Changing a log's keys: naming a recovery key, and handing over to a new log key."""

from pathlib import Path

from capsuleverify.log.notice import HANDOVER, RECOVERY, Appointment, Consent
from capsuleverify.log.succession import MAX_KEY_NOTICES, MAX_WITHOUT_RECOVERY
from capsuleverify.ports import Progress, quiet
from capsuleverify.tlog.note import ED25519

from .. import keys
from ..errors import CapsulelogError, Refused
from ..files import StrPath
from ..result import Result
from .announcing import Against, announce, signing_for
from .keyring import wrong_key
from .signing import existing_key, own_settings
from .state import State


def rotate(
    site: StrPath,
    new_key: keys.KeySource,
    *,
    key: keys.KeySource | None = None,
    recovery_key: keys.KeySource | None = None,
    push: bool = False,
    against: Against = (),
    first_deployment: bool = False,
    progress: Progress = quiet,
) -> Result:
    """Hand the log over to `new_key`, a file that is made if absent. `details` has its `vkey`.

    With `recovery_key`, the present log key is not needed.
    """
    if key is not None and recovery_key is not None:
        raise CapsulelogError("give --key or --recovery-key, not both")
    origin = own_settings(site).key.name
    consenting = existing_key(site, key if recovery_key is None else recovery_key, origin)
    successor = _made(site, new_key, origin)

    def compose(state: State) -> Appointment | None:
        if state.key == successor.vkey:
            return None
        if recovery_key is not None:
            _require_recovery_key(state, consenting)
        elif consenting.vkey != state.key:
            raise wrong_key(state.notices.succession, consenting, site)
        return _appoint(state, HANDOVER, successor, consenting)

    with signing_for(
        site, successor, push, against, first_deployment, progress, consenting
    ) as signing:
        return announce(signing, compose, "Hand over to a new key")


def recovery_key(
    site: StrPath,
    file: keys.KeySource,
    *,
    key: keys.KeySource | None = None,
    replacing: keys.KeySource | None = None,
    push: bool = False,
    against: Against = (),
    first_deployment: bool = False,
    progress: Progress = quiet,
) -> Result:
    """Name the key that can take the log back. `file` is made if absent; keep it offline.

    Once one is named, `replacing` must be that one.
    """
    with signing_for(site, key, push, against, first_deployment, progress) as signing:
        origin = signing.key.vkey.name
        consenting = None if replacing is None else existing_key(site, replacing, origin)
        named = _made(site, file, origin)

        def compose(state: State) -> Appointment | None:
            in_force = state.notices.succession.recovery_key
            if in_force == named.public:
                return None
            if consenting:
                _require_recovery_key(state, consenting)
            elif in_force:
                raise Refused(
                    f"{state.storage} has a recovery key already, and only that key can consent to "
                    "another. Pass it with --recovery-key"
                )
            return _appoint(state, RECOVERY, named, consenting)

        return announce(signing, compose, "Name a recovery key")


def _made(site: StrPath, given: keys.KeySource, origin: str) -> keys.SigningKey:
    place = keys.locate_key(given, origin)
    if isinstance(place, Path):
        keys.keep_outside(place, site)
    key = keys.load_or_create(place, origin, ED25519)
    if key.vkey.name != origin:
        raise CapsulelogError(f"{given} is a key of the log {key.vkey.name}; name a new file")
    return key


def _require_recovery_key(state: State, given: keys.SigningKey) -> None:
    in_force = state.notices.succession.recovery_key
    if in_force is None:
        raise Refused(f"{state.storage} has no recovery key; only its log key can name one")
    if in_force != given.public:
        raise Refused(f"that is not the recovery key of {state.storage}, which is {in_force.hex()}")


def _appoint(
    state: State, kind: str, appointed: keys.SigningKey, consenting: keys.SigningKey | None
) -> Appointment:
    succession = state.notices.succession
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
    signature = consenting.sign(appointment.terms(state.key.name, *state.head))
    return appointment._replace(consent=Consent(consenting.public, signature))
