"""`init`, `publish` and `rebuild`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from capsuleverify.log.succession import Succession
from capsuleverify.ports import Progress, quiet
from capsuleverify.tlog.checkpoint import make_checkpoint, origin_of
from capsuleverify.tlog.merkle import EMPTY_ROOT
from capsuleverify.tlog.note import ED25519

from .. import keys
from ..errors import CapsulelogError, Refused, about
from ..intake.inputs import Inputs
from ..keys.exposure import require_no_key_in
from ..result import Result
from ..site import assets
from ..site import settings as settings_file
from ..site.deriver import Deriver
from ..site.layout import require_room_for_a_log, require_room_for_settings
from ..site.pages import Theme
from ..site.settings import PRIVATE_LINE, THEME_FILE, Settings, check_url
from ..storage.base import Storage, unfenced
from ..storage.locate import open_storage
from ..system.files import StrPath, read_text
from .compare import ask_own_address
from .finish import install_checkpoint
from .guard import Guard, HighWaterMark, Keyring, remembered
from .journal import Refresh, refresh_job
from .outcome import public_fields, result_of
from .state import State, TreeHead, check_all, load_state, own_settings
from .writer import Log, Options, PublishingOptions, run_keyless


def init(
    site: StrPath,
    url: str,
    *,
    key: keys.KeySource | None = None,
    title: str | None = None,
    pages: bool = True,
    private: bool = False,
    first_deployment: bool = False,
) -> str:
    """Create an empty log that will be served at `url`, and its key if there is none yet.

    Returns the log's vkey. A key that may have started a log before is refused, unless
    `first_deployment` says that none had an entry. A `private` log never publishes a capsule's
    text, and neither kind can become the other.
    """
    _check_title(title)
    url, storage = check_url(url), open_storage(site)
    origin = origin_of(url)
    _require_no_log(storage)
    if "://" not in str(site):
        require_no_key_in(site)
    place = keys.locate_log_key(key, origin)
    if isinstance(place, Path):
        keys.keep_outside(place, site)
    is_new = isinstance(place, Path) and not os.path.exists(place)
    signer = keys.load_or_create(place, origin, ED25519)
    if signer.vkey.name != origin:
        raise CapsulelogError(
            f"that key is for the log {signer.vkey.name}; name a new file with --key for a new log"
        )
    mark = HighWaterMark(signer.vkey)
    if is_new:
        mark.note_made()
    if not mark.is_unused():
        _require_no_earlier_log(signer, url, storage, first_deployment)

    settings = Settings(url, str(signer.vkey), title or origin, pages, private=private)
    with storage.lock():
        _require_no_log(storage)
        # log.json claims the place for this key. An `init` that was cut short can be run again.
        if not storage.swap(settings_file.PATH, None, settings.serialize()):
            begun = settings_file.load_settings(storage)
            if begun.vkey != settings.vkey:
                raise CapsulelogError(f"{storage} is being set up with another key")
            if begun.private and not private:
                raise CapsulelogError(f"{storage} is being set up as a private log; pass --private")
            storage.replace({settings_file.PATH: settings.serialize()})
        mark.advance(TreeHead(0, EMPTY_ROOT))  # It vouches for the site until that is deployed.
        lines = [PRIVATE_LINE] if private else []
        checkpoint = make_checkpoint(0, EMPTY_ROOT, signer.vkey, signer.sign, *lines)
        deriver = Deriver(storage, settings, unfenced, afresh=True)
        assets.install(storage, deriver.theme, unfenced)
        install_checkpoint(checkpoint, deriver, unfenced, new_log=True)
    return settings.vkey


def _require_no_earlier_log(
    key: keys.SigningKey, url: str, storage: Storage, first_deployment: bool
) -> None:
    """Refuse a key that has started a log, or that may have."""
    guard = Guard(Keyring(key, None, Succession(key.vkey)), HighWaterMark(key.vkey))
    ask_own_address(guard, url)
    remedy = "Restore that site, or name a new key file with --key"
    for root in [*remembered(guard.mark), *guard.required.values()]:
        if root.head.size:
            raise Refused(
                f"this key has already signed a log of {root.head.size:,} entries {root.where}, "
                f"and a second one would fork it. {remedy}"
            )
    if guard.mark.read():
        is_first = storage.read(settings_file.PATH) is not None  # It was cut short.
    else:
        # Our key files are made by the command that first uses them. An agent's key is made apart.
        is_first = not (guard.required or isinstance(key, keys.NoteKey))
    if not (is_first or first_deployment):
        raise Refused(
            f"this key may have started a log already, and a second one would fork it. {remedy}. "
            "If you are sure that no log of this key has ever had an entry, pass --first-deployment"
        )


def _check_title(title: str | None) -> None:
    """One that `log.json` could not hold would leave the site unreadable."""
    try:
        (title or "").encode()
    except UnicodeEncodeError:
        raise CapsulelogError("the title is not UTF-8 text") from None


def _require_no_log(storage: Storage) -> None:
    if storage.read("checkpoint", 1) is not None or storage.walk("records") or storage.walk("tile"):
        raise CapsulelogError(f"{storage} already holds a log; add to it with `capsulelog publish`")
    require_room_for_a_log(storage)


def publish(
    site: StrPath,
    inputs: Inputs,
    *,
    envelopes: Inputs = (),
    dry_run: bool = False,
    keep_going: bool = False,
    **options: Unpack[PublishingOptions],
) -> Result:
    """Append capsules to a site's log. The verdict is `failed` if any capsule was refused."""
    given = Options(site, **options)
    if not dry_run:
        with Log(given) as log:
            return result_of(log.publish(inputs, envelopes, keep_going=keep_going))
    own_settings(site)
    with (
        Log(replace(given, links=None)) as log,
        log.admission(keep_going=keep_going, allow_orphans=given.allow_missing_parent) as admission,
    ):
        warnings = log.load(admission, inputs, envelopes)
        state = load_state(open_storage(site))
        log.require_privacy(state)
        fields = public_fields((new.text for new in admission.preview(state)), warnings)
        return result_of(replace(admission.outcome(state, warnings), permalink=None), fields)


def rebuild(
    site: StrPath,
    *,
    title: str | None = None,
    theme: StrPath | None = None,
    pages: bool | None = None,
    address: str | None = None,
    push: bool = False,
    progress: Progress = quiet,
) -> int:
    """Recreate every derived file, with this release's verifier. Returns the log's size.

    `address` is the URL at which the site is served from now on. The log's origin stays.
    """
    _check_title(title)
    address = None if address is None else check_url(address)
    overrides = None if theme is None else _read_theme(Path(theme))

    def plan(state: State) -> Refresh:
        if address and state.settings.mirror:
            raise CapsulelogError(f"{site} is a mirror, which works at any address")
        settings = replace(
            state.settings,
            address=address or state.settings.address,
            title=title or state.settings.title,
            pages=state.settings.pages if pages is None else pages,
            theme=state.settings.theme if overrides is None else sorted(overrides),
        )
        # A committed job has to finish, so whatever could stop it is tried first.
        if overrides is None:
            Theme.load(state.storage, settings).try_out()
        else:
            Theme(settings, overrides).try_out()
        require_room_for_settings(state.storage, state.settings, settings, overrides or {})
        check_all(state, progress)
        return refresh_job(settings, rebuild=True, theme=overrides)

    return run_keyless(site, plan, push, "Rebuild the site", progress).checkpoint.size


def _read_theme(folder: Path) -> dict[str, str]:
    with about(folder):
        files = [file for file in folder.iterdir() if THEME_FILE.fullmatch(file.name)]
    return {file.name: read_text(file) for file in files}
