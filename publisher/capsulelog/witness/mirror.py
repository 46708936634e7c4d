"""Mirroring a tiled log into `DIR/<hex SHA-256 of its origin>/`: the read side of tlog-mirror."""

import json
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256

from capsuleverify.checkpoint import Checkpoint
from capsuleverify.cosignature import cosigned_at, make_cosignature
from capsuleverify.note import Note
from capsuleverify.ports import Progress, quiet
from capsuleverify.problems import Problem
from capsuleverify.report import Report
from capsuleverify.tree import Tree
from capsuleverify.view import View, open_view

from .. import keys
from .. import settings as settings_file
from ..derived import assets
from ..derived.deriver import Deriver
from ..derived.stored import derive_stored
from ..errors import CapsulelogError
from ..files import StrPath
from ..loop import wait
from ..reading.remote import fetching, trust_from
from ..result import Result
from ..settings import Settings, check_url, load_settings
from ..signatures import verify_here, verify_with
from ..storage.base import unfenced
from ..storage.directory import Directory
from ..workers import Workers
from ..writing.edge import remove_superseded
from ..writing.state import undamaged
from .download import Download, checkpoint_in


def mirror(
    log: StrPath,
    directory: StrPath,
    *,
    log_key: str | None = None,
    policy: StrPath | None = None,
    witness_key: StrPath | None = None,
    producer_keys: Iterable[StrPath] = (),
    progress: Progress = quiet,
) -> Result:
    """Bring a verified copy of a log up to date, and cosign it if there is a witness key."""
    trust = trust_from(log_key, policy, producer_keys, required=True)
    witness = None
    if witness_key is not None:
        keys.keep_outside(witness_key, directory)
        witness = keys.load_witness_key(witness_key)
    top, report = Directory(directory), Report("key", "checkpoint", "tiles")
    report.facts |= {"new_entries": 0, "cosigned": False}
    with fetching(log, retries=5) as fetch, Workers() as workers, top.lock():
        download = Download(fetch, top)
        trust = replace(trust, earlier=download.begin)
        view = wait(open_view(download.site, trust, verify_with(workers), report))
        if view and wait(download.run(view, progress)):
            with download.copy.lock(), undamaged(download.copy):
                _Installation(view, download, witness, workers, progress).run()
            assets.add_rules(top, assets.HOSTING_FILES, unfenced)
            if page := download.copy.read("404.html"):  # A host looks for this only at its top.
                top.replace({"404.html": page})
            shutil.rmtree(download.staging.root, ignore_errors=True)
            with suppress(OSError):
                download.staging.root.parent.rmdir()
        if fork := report.facts.get("fork"):
            data = json.dumps(fork, indent=1).encode() + b"\n"
            name = f"fork-{sha256(data).hexdigest()[:12]}.json"
            top.replace({name: data})
            top.flush()
            report.facts["fork_evidence"] = str(top.root / name)
        if view:
            now = checkpoint_in(download.copy)
            report.facts |= {"path": str(download.copy), "size": now.size if now else 0}
    return Result.of(report)


@dataclass
class _Installation:
    """Moving a verified download into the mirror. The checkpoint goes last, as in an append."""

    view: View
    download: Download
    witness: keys.NoteKey | None
    workers: Workers
    progress: Progress

    def run(self) -> None:
        copy, staging, head = self.download.copy, self.download.staging, self.view.checkpoint
        for path in self.download.tile_paths(head.size):
            copy.create({path: staging.read(path) or b""})
        for path, data in self.download.records(head.size):
            copy.replace({path: data})
        tree = Tree(copy.fetch, head.size, head.root)
        wait(tree.edge())

        deriver = self._deriver()
        if deriver:
            derive_stored(deriver, tree, self.workers, self.progress)
        copy.flush()
        checkpoint = wait(self._endorsed())
        if deriver:
            deriver.finish(checkpoint)
        copy.replace({"checkpoint": str(checkpoint).encode()})
        copy.flush()
        remove_superseded(copy, self.download.base, head.size)
        self.view.report.facts["new_entries"] = head.size - self.download.base

    def _deriver(self) -> Deriver | None:
        """Pages are made here, from verified records. Of the host's own, only a title is taken."""
        copy, key = self.download.copy, self.view.key
        if copy.read(settings_file.PATH):
            settings = load_settings(copy)
        elif self.download.issuer:
            hints = {}
            with suppress(Problem):
                hints = wait(self.download.site.settings())
            try:
                url = check_url(self.download.issuer)
            except CapsulelogError:
                return None
            title = str(hints.get("title") or key.name)[:200]
            settings = Settings(url, str(key), title, hints.get("pages") is not False, mirror=True)
        else:
            return None
        if self.witness:
            settings = replace(settings, witnesses=[{"vkey": str(self.witness.vkey)}])
        copy.replace({settings_file.PATH: settings.serialize()})
        deriver = Deriver(copy, settings, unfenced)
        assets.install(copy, deriver.theme, unfenced)
        return deriver

    async def _endorsed(self) -> Checkpoint:
        """The checkpoint with only the signatures that were verified, and our own."""
        view, head = self.view, self.view.checkpoint
        signers = [view.key]
        for party in view.trust.policy.witnesses.values() if view.trust.policy else ():
            with suppress(Problem):
                if await cosigned_at(head, party.key, verify_here) is not None:
                    signers.append(party.key)
        names = {(key.name, key.id) for key in signers}
        lines = [line for line in head.note.lines if (line.name, line.key_id) in names]
        endorsed = head._replace(note=Note(head.note.text, ())).signed_also(*lines)

        held = checkpoint_in(self.download.copy)
        if held and held.note.text == head.note.text:
            endorsed = endorsed.signed_also(*held.note.lines)
        if self.witness:
            view.report.facts["cosigned"] = True
            if not endorsed.note.signatures_by(self.witness.vkey):
                line = make_cosignature(
                    head, int(time.time()), self.witness.vkey, self.witness.sign
                )
                endorsed = endorsed.signed_also(line)
        return endorsed
