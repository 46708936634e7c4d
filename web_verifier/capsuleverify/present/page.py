"""The questions that the browser's page asks, and their answers, both as JSON values.

A request has the page's `url`, the stored `memory`, and optionally `pasted` trust, `full_chain`,
`files`, `disclosed` values and a foreign `receipt`. File contents are base64.

What a permalink does not need is imported on demand, because its reader is waiting.
"""

import io
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..capsule import disclosure
from ..capsule.keys import parse_producer_keys
from ..inputs.evidence_file import as_evidence, claimed_checkpoint, verify_evidence
from ..log.permalink import Address, parse_address
from ..log.site import Site
from ..ports import Fetch, Progress, Verify
from ..problems import Malformed, Problem, Unproven
from ..scitt.keys import parse_public_key
from ..text import unb64, visible
from ..tlog.checkpoint import Checkpoint
from ..tlog.note import VerifierKey
from ..verify import scitt_receipt
from ..verify.capsule import verify_capsule
from ..verify.report import Report
from ..verify.trust import Trust
from .browser_memory import Memory, parse_trust
from .card import card_of

NOT_COMPARED = (
    "This browser remembers another checkpoint of this log, and could not compare the two without "
    "the log. Give the log's address and choose the file again, to rule out a second history."
)


async def answer(
    request: dict[str, Any], fetch_from: Callable[[str], Fetch], verify: Verify, progress: Progress
) -> dict[str, Any]:
    """`error` means that the request itself was unusable, and there is no verdict."""
    try:
        if "receipt" in request:
            return {"report": (await _foreign_receipt(request["receipt"], verify)).to_json()}
        if "validate" in request:
            parse = parse_producer_keys if request["validate"] == "producers" else parse_trust
            parse(request["text"])
            return {}
        return await _Visit(request, fetch_from, verify, progress).run()
    except Malformed as error:
        return {"error": str(error)}


async def _foreign_receipt(given: dict[str, str], verify: Verify) -> Report:
    key = parse_public_key(unb64(given["key"]).decode(errors="replace"))
    if given.get("statement"):
        leaves = scitt_receipt.leaves_of(unb64(given["statement"]))
    else:
        leaves = scitt_receipt.given_leaf(given.get("leaf", ""))
    return await scitt_receipt.verify_receipt(unb64(given["receipt"]), leaves, key, verify)


class _Visit:
    def __init__(
        self,
        request: dict[str, Any],
        fetch_from: Callable[[str], Fetch],
        verify: Verify,
        progress: Progress,
    ) -> None:
        self.verify, self.progress = verify, progress
        self.address: Address = parse_address(request["url"])
        self.memory, self.pasted = Memory(request.get("memory")), request.get("pasted", "")
        self.full_chain = bool(request.get("full_chain"))
        self.files = [(file["name"], unb64(file["data"])) for file in request.get("files", ())]
        self.disclosures = [
            found
            for given in request.get("disclosed", ())
            for found in disclosure.from_file(given["name"], unb64(given["data"]))
        ]
        log = self.address.log
        self.site = (
            Site(fetch_from(log)) if log and log.startswith(("http://", "https://")) else None
        )
        self.about: dict[str, Any] = {}

    async def run(self) -> dict[str, Any]:
        evidence = as_evidence(self.files[0][1]) if len(self.files) == 1 else None
        if evidence:
            report = await self._evidence(evidence)
        else:
            report = await (self._capsule_files() if self.files else self._link())
            self.memory.remember(report)
        result = report.to_json()
        capsule = report.verdict != "failed" and result.pop("capsule", None)
        return {
            "report": result,
            "card": capsule and card_of(capsule, result["assurance"]["derived"]),
            "raw": capsule and json.dumps(capsule, indent=2),
            "evidence": report.evidence and json.dumps(report.evidence, indent=1),
            "log": self.address.log,
            "trust": self.about,
            "seen": self.memory.seen,
        }

    async def _trust(self, site: Site) -> Trust:
        origin = ""
        with suppress(Problem):
            origin = (await site.checkpoint()).origin
        trust, self.about = self.memory.choose(self.address, origin, self.pasted)
        return trust

    async def _link(self) -> Report:
        if self.site is None:
            raise Malformed("give the log's address, starting with https://")
        trust = await self._trust(self.site)
        if self.address.audit:
            from ..verify.audit import audit_log

            return await audit_log(self.site, trust, self.verify, self.progress)
        if self.address.target is None:
            raise Malformed("give a capsule id or an entry number")
        return await verify_capsule(
            self.site,
            self.address.target,
            trust,
            self.verify,
            full_chain=self.full_chain,
            disclosures=self.disclosures,
            progress=self.progress,
        )

    async def _evidence(self, value: dict[str, Any]) -> Report:
        """Evidence may be of any log, so this page's own address says nothing about its key."""
        own = claimed_checkpoint(value)
        address = self.address._replace(log=None)
        trust, self.about = self.memory.choose(address, own.origin if own else "", self.pasted)
        skipped: list[str] = []

        async def log_at_hand() -> Site | None:
            with suppress(Problem):
                if self.site and own and (await self.site.checkpoint()).origin == own.origin:
                    return self.site
            return None

        def comparable(key: VerifierKey) -> Checkpoint | None:
            # Without the log's tiles, a remembered checkpoint can be compared only at its own size.
            held = self.memory.earlier(key)
            if held and own and held.size != own.size and site is None:
                skipped.append(NOT_COMPARED)
                return None
            return held

        site = await log_at_hand() if self.memory.seen else None
        report = await verify_evidence(
            value,
            replace(trust, earlier=comparable),
            self.verify,
            site=site,
            full_chain=self.full_chain,
            disclosures=self.disclosures,
        )
        report.warnings += skipped
        return report

    async def _capsule_files(self) -> Report:
        from ..inputs.batch import Batch, check_input
        from ..inputs.checking import check_pieces
        from ..inputs.layouts import Notice, is_ledger_name, split, worth_reading
        from ..verify.store import verify_holdings

        batch = Batch()
        for name, data in self.files:
            if len(self.files) == 1 or worth_reading(name, data[:65536]):
                batch.add(await check_pieces(split(name, io.BytesIO(data)), self.verify))
            else:
                batch.notice(Notice(f"{visible(name)} holds no capsule, and was not read"))
        notices = batch.close()
        alone = batch.is_single() and not any(is_ledger_name(name) for name, _ in self.files)
        if self.site:
            report = await verify_holdings(
                batch,
                self.site,
                await self._trust(self.site),
                self.verify,
                alone=alone,
                full_chain=self.full_chain,
                disclosures=self.disclosures,
                progress=self.progress,
            )
        else:
            report = Report("input")
            check_input(batch.as_store(alone=alone), report)
            report.problem("inclusion", Unproven("no log was given in which to look them up"))
        report.warnings += notices
        return report
