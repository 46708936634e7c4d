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
from ..kernel.trust import Trust
from ..log.permalink import Address, parse_address
from ..ports import Fetch, Progress, Verify
from ..problems import Malformed, Problem
from ..scitt.keys import parse_producer_keys
from ..strictjson import JsonObject
from ..text import unb64
from .browser_memory import Chosen, Memory, pasted_trust
from .card import card_of
from .meaning import is_awaited, meaning_of
from .panels import panels_of
from .results import to_json
from .trail_words import permalink_trail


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
    from ..foreign.receipts import verify_receipt
    from ..scitt.service_keys import parse_service_keys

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
        self._site = Site(fetch_from(log)) if log.startswith(("http://", "https://")) else None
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
        self._elsewhere = False
        """What was given is of another log, so no link may lead into this one."""

    async def run(self) -> JsonObject:
        """Check the files, or else what the address names."""
        report = await (self._files() if self.files or self.link else self._link())
        facts = report.learnt(CapsuleFacts)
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
        self.memory.remember(report)
        conflict = conflict_in(report, self.question.trust)
        return {
            "report": without(to_json(report), "capsule"),
            "log": None if self._elsewhere else self.address.log,
            "trust": to_json(self._chosen._replace(conflict=conflict) if self._chosen else {}),
            "seen": self.memory.seen,
            "fork_kept": self.memory.forget(report),
        }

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
        self.question = replace(self.question, trust=trust)
        return self.question

    async def about_this_log(self) -> Question:
        """The question, under the trust that the reader has for the address's log."""
        question = self._trusting(self.address, await self._origin())
        question.trust.require_named()
        return question

    async def _link(self) -> Report:
        site, question = self.site, await self.about_this_log()
        if self.address.audit:
            from ..scan.audit import audit_log
            from .report_file import Asked, audit_report

            report = await audit_log(site, question)
            asked = Asked(self.address.log or "", self.now, question.trust, "audit.html")
            self._printable = audit_report(asked, report)
            return report
        if self.address.target is None:
            raise Malformed("give a capsule id or an entry number")
        return await ask_log(site, self.address.target, question)

    async def _files(self) -> Report:
        from ..inputs.batch import Batch
        from ..inputs.layouts import BUNDLE_LINK
        from ..inputs.pieces import is_ledger_name
        from ..inputs.recognise import File, claimed_origin, read_files, verify_given

        if self.link:
            if not BUNDLE_LINK.match(link := self.link.encode(errors="replace")):
                raise Malformed("that link does not name a record of a log")
            self.files = [("the link", link)]
        batch = Batch(self.memory.producer_keys)
        await read_files(batch, [File(*file) for file in self.files], self.question.verify)
        warnings = batch.close()
        alone = batch.is_single() and not any(is_ledger_name(name) for name, _ in self.files)
        # A bundle's capsules are sought in this log if the reader trusts it.
        bundled = len(batch.candidates) and not batch.unbundled and self._site
        if batch.needs_log or (bundled and self._trusting(self.address, "").trust.policy):
            question = await self.about_this_log()
        else:  # Evidence may be of any log, so this page's own address says nothing about its key.
            origin = claimed_origin(batch.documents)
            question = self._trusting(self.address._replace(log=None), origin)
            self._elsewhere = not origin or await self._origin() != origin
        site = None if self._elsewhere else self._site
        return (await verify_given(batch, question, site, alone=alone)).adding(warnings=warnings)
