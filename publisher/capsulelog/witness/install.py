"""Moving a verified download into the mirror. The checkpoint goes last, as in an append."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from capsuleverify.log.site import Site
from capsuleverify.log.succession import is_succession_line
from capsuleverify.ports import Progress
from capsuleverify.problems import Problem
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.note import Note
from capsuleverify.tlog.tiles import MAX_BUNDLE_BYTES
from capsuleverify.verify.view import View

from ..errors import CapsulelogError
from ..log.finish import remove_superseded
from ..log.state import undamaged
from ..site import assets
from ..site import settings as settings_file
from ..site.deriver import Deriver, derive_stored
from ..site.settings import Settings, check_url, load_settings
from ..storage.base import unfenced
from ..system import sync
from ..system.loop import wait
from ..system.workers import Workers
from .cosigner import Cosigner
from .download import Download
from .folders import MirrorFolders

_MAX_TITLE = 200


@dataclass
class Installation:
    """Shows what a `Download` has staged."""

    view: View
    site: Site
    copy: MirrorFolders
    download: Download
    cosigner: Cosigner | None

    def run(self, workers: Workers, progress: Progress) -> None:
        """Move the files in, derive the pages, and only then cosign."""
        copy, shown = self.copy, self.copy.shown
        with undamaged(shown):
            for path in self.download.tile_paths():
                shown.create({path: wait(copy.staging.fetch(path, MAX_BUNDLE_BYTES))})
            for path, data in self.download.records():
                shown.replace({path: data})
            tree = copy.checked_tree(self.view.checkpoint)

            deriver = self._deriver(afresh=self.download.texts.amend(self.view))
            if deriver:
                derive_stored(deriver, tree, workers, progress)
            shown.flush()
            sync(copy.top.root)

            checkpoint = self._with_verified_lines()
            if self.cosigner:
                checkpoint = self.cosigner.cosign(checkpoint)
            if deriver:
                deriver.finish(checkpoint)
            self.download.texts.save()
            shown.replace({"checkpoint": str(checkpoint).encode()})
            shown.flush()
            if deriver:  # Last, since its old key leads to the new checkpoint, and not the reverse.
                shown.replace({settings_file.PATH: deriver.theme.settings.serialize()})
                shown.flush()
            remove_superseded(shown, copy.size, tree.size)
        copy.clear_staging()

    def _deriver(self, *, afresh: bool) -> Deriver | None:
        """Pages are made here, from verified records. A log without capsules has none."""
        shown = self.copy.shown
        if shown.read(settings_file.PATH, 1) is None:
            if (first := self._settings()) is None:
                return None
            shown.replace({settings_file.PATH: first.serialize()})
        number = 2 if self.view.notices.heads else 1
        settings = replace(load_settings(shown), vkey=str(self.view.key), format=number)
        if self.cosigner:
            settings = replace(settings, witnesses=[{"vkey": str(self.cosigner.vkey)}])
        deriver = Deriver(shown, settings, unfenced, afresh=afresh)
        # A host looks for this page only at its top. If it is ours, some log's folder has a copy.
        top = self.copy.top
        if top.read("404.html") in (None, *map(Path.read_bytes, top.root.glob("*/404.html"))):
            top.replace({"404.html": assets.not_found_page(deriver.theme)})
        assets.install(shown, deriver.theme, unfenced)
        return deriver

    def _settings(self) -> Settings | None:
        """Of the host's own settings, only the title and the choice of pages are taken."""
        try:
            url = check_url(self.download.issuer)
        except CapsulelogError:
            return None
        hints, key = {}, self.view.key
        with suppress(Problem):
            hints = wait(self.site.settings())
        title = str(hints.get("title") or key.name)[:_MAX_TITLE]
        return Settings(url, str(key), title, hints.get("pages") is not False, mirror=True)

    def _with_verified_lines(self) -> Checkpoint:
        """Only the lines of the log and of the policy's witnesses have been verified."""
        head, policy, held = self.view.checkpoint, self.view.trust.policy, self.copy.held
        assert policy
        keys = [self.view.key, *(party.key for party in policy.witnesses.values())]
        names = {(key.name, key.id) for key in keys}
        lines = [line for line in head.note.lines if (line.name, line.key_id) in names]
        if self.view.notices.succession.revocations:  # This line is the proof of them.
            lines += filter(is_succession_line, head.note.lines)
        if held and held.note.text == head.note.text:
            lines += held.note.lines
        return head._replace(note=Note(head.note.text, ())).signed_also(*lines)
