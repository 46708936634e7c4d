"""Mirroring a tiled log into `DIR/<hex SHA-256 of its origin>/`: the read side of tlog-mirror."""

from collections.abc import Iterable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from capsuleverify.gather.live import Gatherer, attempt, gather_head
from capsuleverify.gather.site import Site, fetch_checkpoint
from capsuleverify.kernel.question import Question
from capsuleverify.kernel.report import Checklist
from capsuleverify.kernel.trust import Trust, TrustState
from capsuleverify.kernel.view import View, check_checkpoint, check_notices
from capsuleverify.log.succession import is_succession_line, signers_among
from capsuleverify.ports import Progress, quiet
from capsuleverify.problems import Problem
from capsuleverify.scan.judging import Scan
from capsuleverify.scan.monitor import Monitored, check_absences, may_follow
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.cosignature import witnessed_path
from capsuleverify.tlog.note import Note, VerifierKey
from capsuleverify.tlog.tiles import MAX_BUNDLE_BYTES, bundles_between

from .. import keys
from ..errors import CapsulelogError
from ..keys.signatures import verify_here
from ..log.finish import remove_superseded
from ..log.state import undamaged
from ..reader.pool import Source
from ..reader.remote import Given, fetching, trust_from
from ..result import Result
from ..site import assets
from ..site import settings as settings_file
from ..site.deriver import Deriver, derive_stored
from ..site.old_links import keep_old_links
from ..site.settings import Settings, check_url, load_settings
from ..storage.base import unfenced
from ..storage.directory import Directory
from ..system import sync
from ..system.files import StrPath
from ..system.loop import wait
from ..system.workers import Workers
from .copy import MirrorFolders, Texts, carry_out_takedowns, checkpoint_in, finish_pending_job
from .download import Download, Supply
from .kept import files_to_keep
from .memory import Cosigner, Forks
from .outcome import Mirrored, Place, note_unseen_texts
from .receipts import Receipts
from .roots import NewRoots

_HEAD_START = 3  # bundles
_MAX_TITLE = 200
_RETRIES = 5


def mirror(
    log: StrPath,
    directory: StrPath,
    *,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    origin: str | None = None,
    witness_key: StrPath | None = None,
    producer_keys: Iterable[StrPath] = (),
    accept_withheld: bool = False,
    honour_takedowns: bool = False,
    progress: Progress = quiet,
) -> Result:
    """Bring a verified copy of a log up to date, and cosign it if there is a witness key.

    With `accept_withheld`, a text may be absent only if the log has a takedown notice for it. With
    `honour_takedowns`, such a notice takes the text off the copy too.
    """
    trust = trust_from(log_key, policy, producer_keys, required=True, origin=origin)
    trust = replace(trust, accept_withheld=accept_withheld)
    if "://" in str(directory):
        raise CapsulelogError(f"{directory}: a mirror is kept in a directory")
    key = None
    if witness_key is not None:
        keys.keep_outside(witness_key, directory)
        key = keys.load_witness_key(witness_key)
    top, checks = Directory(directory), Checklist("key", "checkpoint", "tiles")
    checks.learn(Mirrored())
    checks.learn(Monitored())

    source = Source.of(log, _RETRIES)
    with fetching(log, _RETRIES) as fetch, Workers() as workers, top.lock(), ExitStack() as stack:
        supply = Supply(fetch, source)
        question = Question(trust, verify_here, progress=progress)
        copy = cosigner = None
        if name := _origin_meant(supply.site, trust):
            cosigner = Cosigner(key, name) if key else None
            stack.enter_context(cosigner.memory.lock() if cosigner else nullcontext())
            copy = supply.copy = MirrorFolders(top, name)
            folders = (copy.shown, copy.staging, *([cosigner.memory] if cosigner else []))
            held = TrustState(tuple(filter(None, map(checkpoint_in, folders))))
            question = replace(question, trust=replace(trust, since=held))
        evidence = wait(gather_head(supply.site, question.trust, notices=False))
        view = wait(check_checkpoint(evidence, question, checks))
        forks = Forks(top, cosigner.memory if cosigner else None, checks)
        # Asked even of a host that shows no checkpoint, so that it cannot silence the alarm.
        trusted = trust.policy.log_keys if trust.policy else set()
        log_keys = view.succession.keys if view else [one for one in trusted if one.origin == name]
        stopped = forks.stop(log_keys, question.verify)
        if view and copy:
            assets.add_rules(top, assets.HOSTING_FILES, unfenced)
            checks.learn(Place(str(copy.shown), copy.size))
            if not stopped:
                _Update(supply, copy, cosigner, question, checks, workers).run(
                    view, honour_takedowns
                )
                forks.keep_new()
    return Result.of(checks.close())


def _origin_meant(site: Site, trust: Trust) -> str | None:
    """The trusted log that the host says it serves, or else the only one."""
    origins = {key.origin for key in trust.policy.log_keys} if trust.policy else set()
    shown = wait(attempt(site.checkpoint()))
    if isinstance(shown, Checkpoint) and shown.origin in origins:
        return shown.origin
    return origins.pop() if len(origins) == 1 else None


@dataclass
class _Update:
    """One run of a mirror that no fork has stopped: decide, download, install, report."""

    supply: Supply
    copy: MirrorFolders
    cosigner: Cosigner | None
    question: Question
    checks: Checklist
    workers: Workers

    def run(self, view: View, honour_takedowns: bool) -> None:
        """The caller holds the mirror's lock, and the cosigner's."""
        copy, checks, site, question = self.copy, self.checks, self.supply.site, self.question
        cosigns = self.cosigner is not None
        if not wait(may_follow(site, view, question, checks, cosigns=cosigns)):
            return
        self.supply.agree(self.workers)
        scan = wait(self._read_notices(view))
        taken_down = set[str]()
        if honour_takedowns and scan.view.heads:
            with checks.checking("notices"):
                taken_down = set(wait(scan.takedowns()))
        if "notices" in checks and (status := checks.owe("notices").status) != "passed":
            if status == "failed":  # Nothing is installed. The scan names the entry at fault.
                wait(Download(scan, copy, Texts(copy, set())).run(question.progress))
            return

        finish_pending_job(copy.shown, question.progress)
        # Its keeper's `withhold` waits meanwhile, or the text could be put back.
        with copy.shown.lock() if copy.held else nullcontext():
            download = Download(scan, copy, Texts(copy, taken_down))
            if not wait(download.run(question.progress)):
                return
            roots = NewRoots(scan, copy, download.fetch_records, self.supply.host)
            if not roots.are_true(any_new=download.has_format_3):
                return
            self._install(scan, download, roots)
            wait(self._copy_vouchers(scan.view))
        honoured = carry_out_takedowns(copy.shown, taken_down, question.progress)

        size, own = view.checkpoint.size, Scan(Site(copy.shown.fetch), scan.view, question, checks)
        checks.learn(Mirrored(size - copy.size, cosigns, honoured))
        checks.learn(Place(str(copy.shown), size))
        note_unseen_texts(scan.view, checks)
        wait(download.monitor.tell(own))
        if question.trust.accept_withheld:
            wait(check_absences(own, download.texts.awaited))

    async def _read_notices(self, view: View) -> Scan:
        """Only now that the histories agree can the copy's own tiles serve for this."""
        site, checks = self.supply.site, self.checks
        tree = await site.tree()
        for number in bundles_between(self.copy.size, tree.size)[:_HEAD_START]:
            tree.bundle(number)  # These arrive meanwhile.
        await (gatherer := Gatherer(site, view.checkpoint)).notices()
        view = await check_notices(view, gatherer.evidence(), self.question, checks)
        scan = Scan(site, view, self.question, checks)
        try:
            if view.notices_read:
                await scan.check_none_dropped(self.copy.size)
        except Problem as problem:
            checks.problem("notices", problem)
        return scan

    def _install(self, scan: Scan, download: Download, roots: NewRoots) -> None:
        """Move the files in, derive the pages, and only then cosign. The checkpoint goes last."""
        view, copy, shown = scan.view, self.copy, self.copy.shown
        with undamaged(shown):
            keep_old_links(shown, roots.to_keep, unfenced)
            for path in download.tile_paths():
                shown.create({path: wait(copy.staging.fetch(path, MAX_BUNDLE_BYTES))})
            for path, data in download.records():
                shown.replace({path: data})
            tree = copy.checked_tree(view.checkpoint)

            # With an upgrade come the links of withheld capsules, which may change their trails.
            afresh = download.texts.amend(self.checks) or bool(roots.to_keep)
            deriver = self._deriver(view, download.issuer, afresh=afresh)
            if deriver:
                derive_stored(deriver, tree, scan, self.workers, self.question.progress)
            shown.flush()
            sync(copy.top.root)

            checkpoint = self._with_verified_lines(view)
            if self.cosigner:
                checkpoint = self.cosigner.cosign(checkpoint)
            if deriver:
                deriver.finish(checkpoint)
            download.texts.save()
            shown.replace({"checkpoint": str(checkpoint).encode()})
            shown.flush()
            if deriver:  # Last, since its old key leads to the new checkpoint, and not the reverse.
                shown.replace({settings_file.PATH: deriver.theme.settings.serialize()})
                shown.flush()
            remove_superseded(shown, copy.size, tree.size)
        copy.clear_staging()

    async def _copy_vouchers(self, view: View) -> None:
        """What the site keeps from the policy's witnesses and from services, to outlast it."""
        host, shown, policy = self.supply.site, self.copy.shown, self.question.trust.policy
        assert policy
        if shown.read(settings_file.PATH, 1) is None:  # Other kinds of log keep neither.
            return
        offered = {}
        for key, _ in policy.witnesses.values():
            with suppress(Problem):
                offered[key] = await fetch_checkpoint(host.fetch, witnessed_path(key))
        kept = await files_to_keep(offered, Site(shown.fetch), view)
        shown.replace({path: text.encode() for path, text in kept.items()})
        await Receipts(host, shown, view, self.checks).copy()

    def _deriver(self, view: View, issuer: str, *, afresh: bool) -> Deriver | None:
        """Pages are made here, from verified records. A log without capsules has none."""
        shown = self.copy.shown
        if shown.read(settings_file.PATH, 1) is None:
            if (first := self._settings(view.key, issuer)) is None:
                return None
            shown.replace({settings_file.PATH: first.serialize()})
        settings = load_settings(shown).as_of(view)
        if self.cosigner:
            settings = replace(settings, witnesses=[{"vkey": str(self.cosigner.vkey)}])
        deriver = Deriver(shown, settings, unfenced, afresh=afresh)
        # A host looks for this page only at its top. If it is ours, some log's folder has a copy.
        top = self.copy.top
        if top.read("404.html") in (None, *map(Path.read_bytes, top.root.glob("*/404.html"))):
            top.replace({"404.html": assets.not_found_page(deriver.theme)})
        assets.install(shown, deriver.theme, unfenced)
        return deriver

    def _settings(self, key: VerifierKey, issuer: str) -> Settings | None:
        """Of the host's own settings, only the title and the choice of pages are taken."""
        try:
            url = check_url(issuer)
        except CapsulelogError:
            return None
        hints = {}
        with suppress(Problem):
            hints = wait(self.supply.site.settings())
        title = str(hints.get("title") or key.name)[:_MAX_TITLE]
        return Settings(
            url, str(key), title, hints.get("pages") is not False, mirror=True, format=1
        )

    def _with_verified_lines(self, view: View) -> Checkpoint:
        """Only the lines of the log and of the policy's witnesses have been verified."""
        head, policy, held = view.checkpoint, self.question.trust.policy, self.copy.held
        assert policy
        keys = [view.key, *signers_among(head, policy.log_keys)]
        keys += (party.key for party in policy.witnesses.values())
        names = {(key.name, key.id) for key in keys}
        lines = [line for line in head.note.lines if (line.name, line.key_id) in names]
        if view.succession.revocations:  # This line is the proof of them.
            lines += filter(is_succession_line, head.note.lines)
        if held and held.note.text == head.note.text:
            lines += held.note.lines
        return head._replace(note=Note(head.note.text, ())).signed_also(*lines)
