"""The questions that the browser's page asks, and their answers, both as JSON values.

`web_verifier/browser/src/messages.d.ts` defines them. Explore's are answered in `explore`.

What a permalink does not need is imported on demand, because its reader is waiting.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from ..capsule import disclosure
from ..capsule.canonical import without
from ..log.permalink import Address, parse_address
from ..log.site import Site
from ..ports import Fetch, Progress, Verify
from ..problems import Malformed, Problem
from ..scitt.keys import parse_producer_keys
from ..strictjson import JsonObject
from ..text import unb64
from ..tlog.checkpoint import Checkpoint
from ..tlog.note import VerifierKey
from ..verify.capsule import CapsuleFacts, verify_capsule
from ..verify.evidence import write_evidence
from ..verify.histories import joins
from ..verify.question import Question
from ..verify.report import Report
from ..verify.trust import Trust, linked_policy
from .browser_memory import Chosen, Memory, pasted_trust
from .card import card_of
from .meaning import is_awaited, meaning_of
from .panels import panels_of
from .results import to_json
from .trail_words import permalink_trail

if TYPE_CHECKING:
    from ..inputs.batch import Batch

NOT_COMPARED = (
    "This browser remembers another checkpoint of this log, and could not compare the two without "
    "the log. Give the log's address and choose the file again, to rule out a second history."
)


async def answer(
    request: JsonObject, fetch_from: Callable[[str], Fetch], verify: Verify, progress: Progress
) -> JsonObject:
    """`error` means that the request itself was unusable, and there is no verdict."""
    try:
        if "receipt" in request:
            return await _foreign_receipt(request["receipt"], verify)
        if "validate" in request:
            parsers: dict[str, Callable[[str], object]] = {
                "producers": parse_producer_keys,
                "services": _service_keys,
            }
            parsers.get(request["validate"], pasted_trust)(request["text"])
            return {}
        return await Visit(request, fetch_from, verify, progress).run()
    except Malformed as error:
        return {"error": str(error)}


def _service_keys(text: str) -> object:
    return Memory({"services": text}).service_keys


async def _foreign_receipt(given: dict[str, str], verify: Verify) -> JsonObject:
    from ..scitt.service_keys import parse_service_keys
    from ..verify.scitt_receipt import verify_receipt

    report = await verify_receipt(
        unb64(given["receipt"]),
        parse_service_keys(unb64(given["key"])),
        verify,
        statement=unb64(given["statement"]) if "statement" in given else None,
        leaf=given.get("leaf", "").strip() or None,
    )
    panels = to_json(panels_of(report))
    return {"report": to_json(report), "meaning": meaning_of(report), "panels": panels}


class Visit:
    """One request, with the log that its address names and the trust that its reader brings."""

    def __init__(
        self,
        request: JsonObject,
        fetch_from: Callable[[str], Fetch],
        verify: Verify,
        progress: Progress,
    ) -> None:
        self.address: Address = parse_address(request["url"])
        self.memory, self.pasted = Memory(request.get("memory")), request.get("pasted", "")
        self.files = [(file["name"], unb64(file["data"])) for file in request.get("files", ())]
        self.link: str | None = request.get("link")
        self.now: str = request.get("now", "")
        disclosures = [
            found
            for given in request.get("disclosed", ())
            for found in disclosure.from_file(given["name"], unb64(given["data"]))
        ]
        log = self.address.log or ""
        self.question = Question(
            Trust(),
            verify,
            Site(fetch_from(log)) if log.startswith(("http://", "https://")) else None,
            bool(request.get("full_chain")),
            bool(request.get("complete")),
            disclosures,
            progress,
        )
        self.chosen: Chosen | None = None
        self._printable: str | None = None
        self._elsewhere = False
        """What was given is of another log, so no link may lead into this one."""

    async def run(self) -> JsonObject:
        """Check the files, or else what the address names."""
        report = await (self._files() if self.files or self.link else self._link())
        facts = report.learnt(CapsuleFacts) if report.verdict != "failed" else None
        capsule = facts and facts.capsule
        return self.answer(report) | {
            "meaning": meaning_of(report),
            "not_yet": is_awaited(report),
            "card": to_json(
                facts and facts.assurance and card_of(capsule or {}, facts.assurance.derived)
            ),
            "trail": to_json(permalink_trail(report)),
            "panels": to_json(panels_of(report)),
            "raw": capsule and json.dumps(capsule, indent=2),
            "evidence": facts and write_evidence(facts.evidence).decode(),
            "file": self._printable,
        }

    def answer(self, report: Report) -> JsonObject:
        """The members that every answer with a verdict has."""
        if self.chosen and self.chosen.conflict and joins(report, linked_policy(self.address)):
            self.chosen = self.chosen._replace(conflict="")
        return {
            "report": without(to_json(report), "capsule"),
            "log": None if self._elsewhere else self.address.log,
            "trust": to_json(self.chosen or {}),
            "seen": self.memory.seen,
        }

    @property
    def site(self) -> Site:
        """The log, for a question that cannot do without one."""
        if self.question.site is None:
            raise Malformed("give the log's address, starting with https://")
        return self.question.site

    async def _origin(self) -> str:
        with suppress(Problem):
            if site := self.question.site:
                return (await site.checkpoint()).origin
        return ""

    async def about_this_log(self) -> Question:
        """The question, under the trust that the reader has for the address's log."""
        trust, self.chosen = self.memory.choose(self.address, await self._origin(), self.pasted)
        trust.require_named()
        return replace(self.question, trust=trust)

    async def _link(self) -> Report:
        site, question = self.site, await self.about_this_log()
        if self.address.audit:
            from ..verify.audit import audit_log
            from .report_file import Asked, audit_report

            report = await audit_log(site, question.trust, question.verify, question.progress)
            asked = Asked(self.address.log or "", self.now, question.trust, "audit.html")
            self._printable = audit_report(asked, report)
        elif self.address.target is None:
            raise Malformed("give a capsule id or an entry number")
        else:
            report = await verify_capsule(site, self.address.target, question)
        self.memory.remember(report)
        return report

    async def _files(self) -> Report:
        from ..inputs.batch import Batch
        from ..inputs.layouts import BUNDLE_LINK
        from ..inputs.pieces import is_ledger_name
        from ..inputs.recognise import File, read_files, verify_given

        if self.link:
            if not BUNDLE_LINK.match(link := self.link.encode(errors="replace")):
                raise Malformed("that link does not name a record of a log")
            self.files = [("the link", link)]
        batch = Batch(self.memory.producer_keys)
        await read_files(batch, [File(*file) for file in self.files], self.question.verify)
        warnings = batch.close()
        alone = batch.is_single() and not any(is_ledger_name(name) for name, _ in self.files)
        question = None if batch.needs_log else await self._about_evidence(batch, warnings)
        if question is None:
            report = await verify_given(batch, await self.about_this_log(), alone=alone)
            self.memory.remember(report)
        else:
            report = await verify_given(batch, question, alone=alone)
        report.warnings += warnings
        return report

    async def _about_evidence(self, batch: "Batch", warnings: list[str]) -> Question | None:
        """Evidence may be of any log, so this page's own address says nothing about its key.

        None for a bundle whose capsules are to be sought in this log, which the reader trusts.
        """
        from ..inputs.recognise import claimed_log

        bundled = len(batch.candidates) and not batch.unbundled and self.question.site
        if bundled and self.memory.choose(self.address, "", self.pasted)[0].policy:
            return None
        (origin, own), address = claimed_log(batch.documents), self.address._replace(log=None)
        trust, self.chosen = self.memory.choose(address, origin, self.pasted)
        wanted = self.memory.seen or all(one.kind != "capsulelog" for one in batch.documents)
        self._elsewhere = not origin or await self._origin() != origin
        at_hand = wanted and not self._elsewhere

        def comparable(key: VerifierKey) -> Checkpoint | None:
            # Without the log's tiles, a remembered checkpoint can be compared only at its own size.
            held = self.memory.earlier(key)
            if held and not at_hand and not (own and own.size == held.size):
                warnings.append(NOT_COMPARED)
                return None
            return held

        site = self.question.site if at_hand else None
        return replace(self.question, trust=replace(trust, earlier=comparable), site=site)
