"""The questions that the browser's page asks, and their answers, both as JSON values.

`web_verifier/browser/src/messages.d.ts` defines them. Explore's are answered in `explore`.

What a permalink does not need is imported on demand, because its reader is waiting.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ..ask import ask_log, conflict_in
from ..capsule import disclosure
from ..capsule.canonical import without
from ..gather.files import write_evidence
from ..gather.site import Site
from ..kernel.capsule import CapsuleFacts
from ..kernel.question import Question
from ..kernel.report import Report
from ..kernel.supplied import Disclosures
from ..kernel.trust import Trust, TrustState, linked_policy
from ..log.enclosure import enclose
from ..log.permalink import CUT_SHORT, Address, parse_address
from ..ports import Progress, Verify
from ..problems import Malformed, Problem
from ..scitt.keys import parse_producer_keys
from ..strictjson import JsonObject
from ..text import quoted, unb64, visible
from ..tlog.checkpoint import origin_hash
from .browser_memory import Chosen, Memory, Pasted, service_keys
from .card import card_of
from .meaning import (
    Want,
    in_a_sentence,
    is_awaited,
    is_only_the_value,
    is_private,
    left_out,
    may_pass,
    meaning_of,
    need,
    need_of,
    plainly,
    why_not_shown,
)
from .panels import panels_of
from .results import to_json
from .trail_words import permalink_trail

_KEY_SOURCES = {
    "link": "came from the link that you opened",
    "saved": "is the one that you saved in this browser",
    "pasted": "is the one that you gave",
}


class _Lacking(Exception):
    """Nothing can be checked until the reader gives one thing more."""

    def __init__(self, want: Want) -> None:
        self.want = want


async def answer(
    request: JsonObject, site_at: Callable[[str], Site], verify: Verify, progress: Progress
) -> JsonObject:
    """With no `report` there is no verdict: an `error` says why, or `needs` says what to give."""
    try:
        if "sort" in request:
            from .given import sort_given

            found = sort_given(request["sort"], _files_in(request, "files"), request.get("wanted"))
            return {"sorted": to_json(found)}
        if "badge" in request:
            return await Visit({"url": request["badge"]}, site_at, verify, progress).badge()
        if "validate" in request:
            parse = parse_producer_keys if request["validate"] == "producers" else service_keys
            parse(request["text"])
            return {}
        return await Visit(request, site_at, verify, progress).run()
    except _Lacking as lacking:
        return {"needs": to_json(need(lacking.want))}
    except Malformed as error:
        return {"error": plainly(str(error))}


def _files_in(request: JsonObject, member: str) -> list[tuple[str, bytes]]:
    return [(file["name"], unb64(file["data"])) for file in request.get(member) or ()]


class Visit:
    """One request, with the log that its address names and the trust that its reader brings."""

    def __init__(
        self,
        request: JsonObject,
        site_at: Callable[[str], Site],
        verify: Verify,
        progress: Progress,
    ) -> None:
        self.address: Address = parse_address(request["url"])
        if (show := request.get("show")) is not None:
            self.address = self.address._replace(show=show)
        self.memory = Memory(request.get("memory"))
        self.pasted = Pasted(request.get("pasted", ""), bool(request.get("left_over")))
        self.files = _files_in(request, "files")
        self.leaf: str | None = request.get("leaf")
        self.since = TrustState()
        for name, data in _files_in(request, "kept_reports"):
            self.since |= _state_in(name, data)
        self.link: str | None = request.get("link")
        self.now: str = request.get("now", "")
        disclosures = [
            found
            for name, data in _files_in(request, "disclosed")
            for found in disclosure.from_file(name, data)
        ]
        log = self.address.log or ""
        self._site = site_at(log) if log.startswith(("http://", "https://")) else None
        self.question = Question(
            Trust(),
            verify,
            full_chain=bool(request.get("full_chain")),
            complete=bool(request.get("complete")),
            disclosures=disclosures,
            progress=progress,
        )
        self._chosen: Chosen | None = None
        self._printable: str | None = None
        self._contents = ""
        self._elsewhere = False
        """What was given is of another log, so no link may lead into this one."""

    async def run(self) -> JsonObject:
        """Check the files, or else what the address names."""
        report = await (self._files() if self.files or self.link else self._link())
        facts = report.learnt(CapsuleFacts)
        capsule = facts and facts.capsule
        return self.answer(report) | {
            "meaning": self._meaning(report),
            "left_out": left_out(report),
            "not_shown": why_not_shown(report),
            "only_the_value": is_only_the_value(report),
            "compared": [
                in_a_sentence(plainly(one.detail))
                for one in (report.learnt(Disclosures) or Disclosures([])).disclosures
            ],
            "contents": self._contents,
            "verifiers": self._other_verifiers(report),
            "not_yet": is_awaited(report),
            "card": to_json(
                facts and facts.assurance and card_of(capsule or {}, facts.assurance.derived)
            ),
            "trail": to_json(permalink_trail(report)),
            "carried": facts and self._carried(facts),
            "panels": to_json(panels_of(report)),
            "raw": capsule and json.dumps(capsule, indent=2),
            "evidence": facts and write_evidence(facts.evidence).decode(),
            "file": self._printable,
        }

    async def badge(self) -> JsonObject:
        """Check the record that the address names, and say little."""
        from .badge import badge_of

        if self.address.audit or self.address.target is None or not self.address.log:
            raise Malformed("a badge needs the link to one record")
        return {"badge": to_json(badge_of(await self._link(), self.address.trust))}

    def _carried(self, facts: CapsuleFacts) -> JsonObject | None:
        """What the reader has that the log lacks, for a step to another member of the trail."""
        show = None if self.files or self.link else self.address.show
        if show is None:
            members = (one.logged for one in facts.members)
            private = [one.capsule for one in members if one.capsule and is_private(facts)]
            if not (private or facts.evidence.values):
                return None
            with suppress(Problem):  # A file may hold more than a link can.
                show = enclose(private, facts.evidence.values)
        return {"show": show, "members": [one.capsule_id for one in facts.members]}

    def answer(self, report: Report) -> JsonObject:
        """The members that every answer with a verdict has."""
        self.memory.remember(report)
        if not (self.files or self.link):
            report = report.adding(warnings=self.address.warnings)
        trust = {"conflict": conflict_in(report, self.question.trust), "said": self._said(report)}
        return {
            "report": without(to_json(report), "capsule"),
            "log": None if self._elsewhere else self.address.log,
            "trust": to_json(self._chosen) | trust if self._chosen else {},
            "needs": to_json(need_of(report)),
            "may_pass": may_pass(report),
            "seen": self.memory.seen,
            "fork_kept": self.memory.forget(report),
        }

    def _said(self, report: Report) -> str:
        """Where the log's key came from, if a log's key had any part in the verdict."""
        if report.checks.keys().isdisjoint({"key", "bundle_key"}):
            return ""
        if source := _KEY_SOURCES.get(self.question.trust.origin):
            return f"{'Its' if report.log else 'The'} key {source}."
        if self._site and not (self._elsewhere or self.files):
            return "Its key came from the host." if report.log else ""
        return "You have given no key for it."

    def _meaning(self, report: Report) -> str:
        meaning, wanted = meaning_of(report), need_of(report)
        if self.address.damaged and wanted and wanted.want == "key" and not self.files:
            return f"{in_a_sentence(CUT_SHORT)} {meaning}"
        if self.since and report.verdict == "verified":
            return (
                f"{meaning} The log still has all that it had when your copy was kept. Nobody "
                "signs a report, so its own words were not checked."
            )
        return meaning

    def _other_verifiers(self, report: Report) -> list[tuple[str, str]]:
        """Where the reader's witnesses would serve this page, with their copies of the log."""
        policy = self.question.trust.policy
        if not (policy and report.log):
            return []
        folder = origin_hash(report.log.origin)
        return [
            (visible(name, 60), f"{witness.url.rstrip('/')}/{folder}/verify/index.html")
            for name, witness in policy.witnesses.items()
            if witness.url and witness.url.startswith(("http://", "https://"))
        ]

    @property
    def site(self) -> Site:
        """The log, for a question that cannot do without one."""
        if self._site is None:
            raise Malformed("give the log's address, starting with https://")
        return self._site

    async def _origin(self) -> str:
        with suppress(Problem):
            if self._site:
                return (await self._site.checkpoint()).origin
        return ""

    def _trusting(self, address: Address, origin: str) -> Question:
        trust, self._chosen = self.memory.choose(address, origin, self.pasted)
        self.question = replace(self.question, trust=replace(trust, since=self.since))
        return self.question

    async def about_this_log(self) -> Question:
        """The question, under the trust that the reader has for the address's log."""
        question = self._trusting(self.address, await self._origin())
        question.trust.require_named()
        return question

    async def _link(self) -> Report:
        # A kept report is about the whole log.
        audit = self.address.audit or (self.since and self.address.target is None)
        if not audit and self.address.target is None:
            raise _Lacking("record")
        if not self.address.log:
            raise _Lacking("log")
        site, question = self.site, (await self.about_this_log()).opening(self.address)
        if audit or self.address.target is None:
            from ..scan.audit import audit_log
            from .report_file import Asked, audit_report

            report = await audit_log(site, question)
            asked = Asked(self.address.log or "", self.now, question.trust, "audit.html")
            self._printable = audit_report(asked, report)
            return report
        return await ask_log(site, self.address.target, question)

    async def _files(self) -> Report:
        from ..inputs.batch import Batch
        from ..inputs.layouts import BUNDLE_LINK
        from ..inputs.pieces import is_ledger_name
        from ..inputs.recognise import File, claimed_origin, read_files, verify_given
        from .dropped import check_foreign_receipt, contents_of, service_keys_in, unpacked

        if self.link:
            if not BUNDLE_LINK.match(link := self.link.encode(errors="replace")):
                raise Malformed("that link does not name a record of a log")
            self.files = [("the link", link)]
        files, verify = unpacked([File(*file) for file in self.files]), self.question.verify
        await read_files(batch := Batch(), files, verify)
        self._contents, origin = contents_of(batch), claimed_origin(batch.documents)
        # A bundle's capsules are sought in this log if the reader trusts it.
        bundled = len(batch.candidates) and not batch.unbundled and self._site
        if not origin and {one.kind for one in batch.documents} == {"cose"}:
            saved = self._trusting(Address(None, None), "").trust.services
            pasted = service_keys_in(b"" if self.pasted.left_over else self.pasted.text.encode())
            self._elsewhere = True
            if report := await check_foreign_receipt(files, self.leaf, pasted, saved, verify):
                return report
        if batch.needs_log or (bundled and self._trusting(self.address, "").trust.policy):
            question = await self.about_this_log()
        else:  # Evidence may be of any log, so this page's own address says nothing about its key.
            linked, address = linked_policy(self.address), self.address._replace(log=None)
            if origin and linked and origin not in {key.name for key in linked.log_keys}:
                address = Address(None, None)
            question = self._trusting(address, origin)
            self._elsewhere = not origin or await self._origin() != origin
            if not self._elsewhere and self.address.log in self.memory.places:
                question = await self.about_this_log()

        if question.trust.producers:  # Which are accepted is known only now that the log is.
            await read_files(batch := Batch(question.trust.producers), files, verify)
        warnings = batch.close()
        alone = batch.is_single() and not any(is_ledger_name(file.name) for file in files)
        site = None if self._elsewhere else self._site
        report = await verify_given(batch, question, site, alone=alone)
        if self._chosen and not self._chosen.scope:
            report = _without_idle_services(report)
        return report.adding(warnings=warnings)


def _without_idle_services(report: Report) -> Report:
    """A service's key that is saved for no log is there to check receipts, not to demand them."""
    service = report.checks.get("service")
    if service is None or {fault.code for fault in service.problems} != {"not_answered"}:
        return report
    checks = {name: check for name, check in report.checks.items() if check is not service}
    return replace(report, checks=checks)


def _state_in(name: str, data: bytes) -> TrustState:
    from .given import text_of
    from .report_file import state_in

    try:
        return state_in(text_of(data))
    except Malformed:
        raise Malformed(f"{quoted(name)} holds no signed state of a log to compare with") from None
