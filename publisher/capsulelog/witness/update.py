"""One run of a mirror that no fork has stopped: decide, download, install, report."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

from capsuleverify.log.site import Site
from capsuleverify.ports import Progress
from capsuleverify.problems import Problem
from capsuleverify.tlog.tiles import bundles_between
from capsuleverify.verify.view import View, read_notices
from capsuleverify.verify.witnessing import check_absences, may_follow

from ..system.loop import wait
from ..system.workers import Workers
from . import takedowns
from .cosigner import Cosigner
from .download import Download, Supply
from .folders import MirrorFolders, checkpoint_in
from .install import Installation
from .outcome import Mirrored, Place
from .texts import Texts

_HEAD_START = 3  # bundles


@dataclass
class Update:
    """Moves a copy to the view's checkpoint if it may, and reports what it did."""

    view: View
    supply: Supply
    copy: MirrorFolders
    cosigner: Cosigner | None
    workers: Workers
    progress: Progress

    def run(self, honour_takedowns: bool) -> None:
        """The caller holds the mirror's lock, and the cosigner's."""
        view, copy, report = self.view, self.copy, self.view.report
        if not self._may_follow():
            return
        taken_down = wait(self._read_notices(honour_takedowns))
        if (notices := report.checks.get("notices")) and notices.status != "passed":
            if notices.contradicted:  # Nothing is installed. The scan names the entry at fault.
                wait(Download(view, self.supply.site, copy, Texts(copy, set())).run(self.progress))
            return

        takedowns.finish_unfinished(copy.shown, self.progress)
        # Its keeper's `withhold` waits meanwhile, or the text could be put back.
        with copy.shown.lock() if copy.held else nullcontext():
            download = Download(view, self.supply.site, copy, Texts(copy, taken_down))
            if not wait(download.run(self.progress)):
                return
            installation = Installation(view, self.supply.site, copy, download, self.cosigner)
            installation.run(self.workers, self.progress)
        honoured = takedowns.honour(copy.shown, taken_down, self.progress)

        size, own = view.checkpoint.size, replace(view, source=Site(copy.shown.fetch))
        report.learn(Mirrored(size - copy.size, self.cosigner is not None, honoured))
        report.learn(Place(str(copy.shown), size))
        wait(download.monitor.tell(own))
        if view.trust.accept_withheld:
            wait(check_absences(own, download.texts.awaited))

    def _may_follow(self) -> bool:
        copy, cosigner = self.copy, self.cosigner
        folders = (copy.shown, copy.staging, *([cosigner.memory] if cosigner else []))
        held = [(f"{f}/checkpoint", kept) for f in folders if (kept := checkpoint_in(f))]
        self.supply.agreed = wait(may_follow(self.view, held, cosigns=cosigner is not None))
        return self.supply.agreed

    async def _read_notices(self, honour_takedowns: bool) -> set[str]:
        """Only now that the histories agree can the copy's own tiles serve for this.

        Returns the capsules whose takedowns are to be honoured.
        """
        tree = await self.supply.site.tree()
        for number in bundles_between(self.copy.size, tree.size)[:_HEAD_START]:
            tree.bundle(number)  # These arrive meanwhile.
        await read_notices(self.view)
        try:
            if self.view.notices.opened:
                await self.view.notices.check_none_dropped(self.copy.size)
        except Problem as problem:
            self.view.report.problem("notices", problem)
        if honour_takedowns and self.view.notices.heads:
            with self.view.report.checking("notices"):
                return set(await self.view.notices.takedowns())
        return set()
