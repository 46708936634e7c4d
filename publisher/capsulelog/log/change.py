"""From a SITE argument and `--push` to a finished change."""

from pathlib import Path

from capsuleverify.ports import Progress

from ..files import StrPath
from ..storage.base import Storage
from ..storage.locate import open_storage
from ..workers import Workers
from .git_history import GitHistory
from .guard import Guard
from .state import State
from .writer import Prepare, Writer


def change(
    site: StrPath,
    prepare: Prepare,
    workers: Workers,
    progress: Progress,
    *,
    push: bool,
    message: str,
    guard: Guard | None = None,
    history: GitHistory | None = None,
    opened: Storage | None = None,
) -> State:
    """Finish any unfinished job, carry out the one that `prepare` makes, and return the site."""

    def writer(storage: Storage) -> Writer:
        return Writer(storage, workers, progress, guard)

    if not push:
        return writer(opened or open_storage(site)).run(prepare)
    from ..storage.checkout import Checkout
    from .pushing import Pusher

    checkout = Checkout(Path(site))
    state = Pusher(checkout, writer, guard, history).run(prepare, message)
    if guard and (warning := checkout.size_warning()):
        guard.warn(warning)
    return state
