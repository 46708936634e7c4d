"""Hearing from the operating system which files of a folder have changed."""

import threading
from pathlib import Path

import watchfiles

_STEP_MS = 50
_WITHOUT_EVENTS = 2.0  # seconds between looks

Route = tuple[str, ...]
"""A path below the folder, a name at a time. The empty one stands for all of it."""


class FolderEvents:
    """Gathers a folder's changes in a thread of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._stop, self._lock = folder.resolve(), threading.Event(), threading.Lock()
        self._changed: set[Route] = {()}
        self.trouble = ""
        """Why no events are to be had, if none are."""
        self.ended = False
        """The folder itself was removed or moved, so its name may now be another's."""
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def take(self) -> list[Route]:
        """What has changed since the last call, in the order of its names."""
        with self._lock:
            changed, self._changed = self._changed, set()
        return [()] if () in changed else sorted(changed)

    def close(self) -> None:
        """End the thread."""
        self._stop.set()
        self._thread.join()

    def _note(self, *routes: Route) -> None:
        with self._lock:
            self._changed.update(routes)

    def _listen(self) -> None:
        events = watchfiles.watch(
            self._folder,
            watch_filter=None,
            debounce=_STEP_MS,
            step=_STEP_MS,
            stop_event=self._stop,
            rust_timeout=1000,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        try:
            for turn, changes in enumerate(events):
                if turn == 0:  # Only now is it certain that nothing goes unheard.
                    self._note(())
                self.ended |= (watchfiles.Change.deleted, str(self._folder)) in changes
                self._note(*(Path(path).relative_to(self._folder).parts for _, path in changes))
        except (OSError, RuntimeError, ValueError) as error:  # Such as the limit on inotify.
            self.trouble = str(error)
            while not self._stop.wait(_WITHOUT_EVENTS):
                self._note(())
