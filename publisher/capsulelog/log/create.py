"""Starting a log."""

from pathlib import Path

from capsuleverify.tlog.checkpoint import make_checkpoint, origin_of
from capsuleverify.tlog.merkle import EMPTY_ROOT
from capsuleverify.tlog.note import ED25519

from .. import keys
from .. import settings as settings_file
from ..errors import CapsulelogError, Refused
from ..files import StrPath
from ..settings import Settings, check_url
from ..site import assets
from ..site.deriver import Deriver
from ..storage.base import Storage, unfenced
from ..storage.locate import open_storage
from .high_water import HighWaterMark


def init(
    site: StrPath,
    url: str,
    *,
    key: keys.KeySource | None = None,
    title: str | None = None,
    pages: bool = True,
) -> str:
    """Create an empty log that will be served at `url`, and its key if there is none yet.

    Returns the log's vkey.
    """
    check_title(title)
    url, storage = check_url(url), open_storage(site)
    origin = origin_of(url)
    _require_no_log(storage)
    signer = keys.locate_log_key(key, origin)
    if isinstance(signer, Path):
        keys.keep_outside(signer, site)
        signer = keys.load_or_create(signer, origin, ED25519)
    if signer.vkey.name != origin:
        raise CapsulelogError(
            f"that key is for the log {signer.vkey.name}; name a new file with --key for a new log"
        )
    if (signed := HighWaterMark(signer.vkey).read()) and signed.size:
        raise Refused(
            f"this key has already signed a log of {signed.size:,} entries on this machine, and a "
            "second one would fork it. Restore that site, or name a new key file with --key"
        )

    settings = Settings(url, str(signer.vkey), title or origin, pages)
    with storage.lock():
        _require_no_log(storage)
        # log.json claims the place for this key. An `init` that was cut short can be run again.
        if not storage.swap(settings_file.PATH, None, settings.serialize()):
            if settings_file.load_settings(storage).vkey != settings.vkey:
                raise CapsulelogError(f"{storage} is being set up with another key")
            storage.replace({settings_file.PATH: settings.serialize()})
        checkpoint = make_checkpoint(0, EMPTY_ROOT, signer.vkey, signer.sign)
        deriver = Deriver(storage, settings, unfenced, afresh=True)
        assets.install(storage, deriver.theme, unfenced)
        deriver.finish(checkpoint)
        storage.flush()
        storage.swap("checkpoint", None, str(checkpoint).encode())
    return settings.vkey


def check_title(title: str | None) -> None:
    """One that `log.json` could not hold would leave the site unreadable."""
    try:
        (title or "").encode()
    except UnicodeEncodeError:
        raise CapsulelogError("the title is not UTF-8 text") from None


def _require_no_log(storage: Storage) -> None:
    if storage.read("checkpoint", 1) is not None or storage.walk("records") or storage.walk("tile"):
        raise CapsulelogError(f"{storage} already holds a log; add to it with `capsulelog publish`")
    if storage.read("index.html", 1) is not None and storage.read(settings_file.PATH, 1) is None:
        raise CapsulelogError(f"{storage} holds another website; give the log a folder of its own")
