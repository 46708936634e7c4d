"""A log and a reader's trust, held open for any number of questions."""

import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Any, BinaryIO, Self

from capsuleverify.capsule import disclosure
from capsuleverify.inputs.batch import Batch
from capsuleverify.inputs.recognise import verify_given
from capsuleverify.log.permalink import Address
from capsuleverify.log.site import Site
from capsuleverify.log.succession import claimed_keys
from capsuleverify.ports import Progress, quiet
from capsuleverify.present.report_file import audit_report
from capsuleverify.problems import Problem
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.note import VerifierKey
from capsuleverify.tlog.tree import Tree
from capsuleverify.trails.trail import Filter, Finding, Human, State
from capsuleverify.verify.audit import audit_log
from capsuleverify.verify.capsule import verify_capsule
from capsuleverify.verify.histories import joins
from capsuleverify.verify.question import Question
from capsuleverify.verify.report import Report
from capsuleverify.verify.trust import Trust

from ..errors import CapsulelogError, about
from ..intake.check import require_capsules
from ..intake.inputs import Input, is_alone, load
from ..keys import read_service_keys
from ..keys.signatures import verify_with
from ..result import Result, Verification
from ..system.files import StrPath, read_bytes
from ..system.loop import wait
from ..system.scratch import Scratch
from ..system.workers import Workers
from ..trail_store import SqliteStore
from .matches import Format
from .query import Answer, QueryRun
from .remote import Fetcher, Given, is_url, trust_from
from .report_file import asking, write_report
from .target import Target, interpret


class _Connection:
    """One thread's line to a log, with the tiles that it has authenticated."""

    def __init__(self, log: StrPath) -> None:
        self.log, self.fetch = log, Fetcher(log)
        self.tree: Tree | None = None


class Verifier:
    """Verifies against one log, under one trust. Any number of threads may share it.

    It keeps the latest checkpoint that it has verified, and fails a log that does not extend it.
    """

    def __init__(
        self,
        log: StrPath | None = None,
        *,
        log_key: StrPath | None = None,
        policy: Given | None = None,
        origin: str | None = None,
        producer_keys: Iterable[StrPath] = (),
        service_keys: StrPath | Iterable[StrPath] = (),
        since: Given | None = None,
    ) -> None:
        trust = trust_from(log_key, policy, producer_keys, since, origin=origin)
        self._trust, self._log = replace(trust, services=read_service_keys(service_keys)), log
        if is_url(log) and isinstance(link := interpret(str(log)), Address):
            self._trust, self._log = self._following(link), link.log or log
        self._seen: dict[VerifierKey, Checkpoint] = {}
        self._lock, self._threads = threading.Lock(), threading.local()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Hang up this thread's connection. A later question opens another."""
        if connection := vars(self._threads).pop("connection", None):
            connection.fetch.close()

    def verify(
        self,
        target: Target,
        *,
        disclose: Mapping[str, StrPath | bytes] | None = None,
        full_chain: bool = False,
        complete: bool = False,
        progress: Progress = quiet,
    ) -> Verification:
        """Verify a permalink, an id or entry number, or capsules and evidence of any kind."""
        asked = interpret(target)
        with Workers() as workers:
            question = Question(
                self._trust,
                verify_with(workers),
                full_chain=full_chain,
                complete=complete,
                disclosures=_disclosures(disclose or {}),
                progress=progress,
            )
            if isinstance(asked, Address):
                return Verification.of(self._verify_logged(asked, question))
            return Verification.of(self._verify_inputs(asked, question, workers))

    def audit(
        self,
        *,
        report: StrPath | None = None,
        accept_withheld: bool = False,
        progress: Progress = quiet,
    ) -> Result:
        """Check every entry, tile and record of the log. `report` names an HTML file to write."""
        own = replace(self._trust, accept_withheld=accept_withheld)
        asked = asking(self._where(), own, report) if report else None
        with Workers() as workers, closing(SqliteStore()) as store:
            verify = verify_with(workers)
            found = self._ask(
                lambda site, trust: audit_log(site, trust, verify, progress, store), own=own
            )
        if asked:
            write_report(asked, audit_report(asked, found))
        return Result.of(found)

    def query(
        self,
        *,
        agent: str | None = None,
        operator: str | None = None,
        action: str | None = None,
        effect: str | None = None,
        state: State | None = None,
        human: Human | None = None,
        finding: Finding | None = None,
        start: str | None = None,
        end: str | None = None,
        capsule: str | None = None,
        cache: StrPath | None = None,
        new: bool = False,
        report: StrPath | None = None,
        accept_withheld: bool = False,
        output: BinaryIO | None = None,
        format: Format = "jsonl",
        progress: Progress = quiet,
    ) -> Answer:
        """Find the trails that match. If the answer is `verified`, the log holds no others.

        With an `output` they are written there, and not kept in memory.
        """
        with about("the query"):
            wanted = Filter(
                agent, operator, action, effect, state, human, finding, start, end, capsule
            )
        log, own = self._where(), replace(self._trust, accept_withheld=accept_withheld)
        asked = asking(log, own, report) if report else None
        with Workers() as workers, QueryRun(wanted, cache, format, new=new) as run:
            verify = verify_with(workers)
            found = self._ask(
                lambda site, trust: run.read(log, site, trust, verify, progress), own=own
            )
            return run.deliver(found, output, asked)

    def _verify_logged(self, link: Address, question: Question) -> Report:
        if (target := link.target) is None or (link.log and not is_url(link.log)):
            raise CapsulelogError(
                "that link names no capsule; to check a whole log, use `capsulelog audit`"
            )
        return self._ask(
            lambda site, trust: verify_capsule(site, target, replace(question, trust=trust)), link
        )

    def _verify_inputs(
        self, inputs: Sequence[Input], question: Question, workers: Workers
    ) -> Report:
        with ExitStack() as stack:
            batch = Batch(self._trust.producers, stack.enter_context(closing(Scratch())))
            warnings = load(batch, inputs, workers, question.progress)
            if not batch.documents:
                require_capsules(batch, warnings)
            alone = is_alone(batch, inputs)
            if batch.needs_log:
                report = self._ask(
                    lambda site, trust: verify_given(
                        batch, replace(question, site=site, trust=trust), alone=alone
                    )
                )
            else:  # Evidence stands alone, and may be of any age. The log is only for `since`.
                site = Site(self._connection(self._log).fetch) if self._log else None
                trust = replace(question.trust, seen=self._seen.get)
                asked = replace(question, site=site, trust=trust)
                report = wait(verify_given(batch, asked, alone=alone))
        report.warnings[:0] = warnings
        return report

    def _ask(
        self,
        ask: Callable[[Site, Trust], Coroutine[Any, Any, Report]],
        link: Address | None = None,
        own: Trust | None = None,
    ) -> Report:
        """Put a question to the live log, and keep what the answer has verified."""
        trust, seen = own or self._following(link), dict(self._seen)
        with about("--log-key"):
            trust.require_named()
        connection = self._connection(self._where(link))
        site, connection.tree = Site(connection.fetch, known=connection.tree), None
        remembering = replace(trust, earlier=lambda key: seen.get(key) or trust.earlier(key))
        report = wait(ask(site, remembering))
        if trust.conflict and not joins(report, trust.offered):
            report.warnings.insert(0, trust.conflict)
        if report.verdict == "verified":  # Otherwise the tree may remember a failed fetch.
            with suppress(Problem):
                connection.tree = wait(site.tree())
        if head := report.worth_keeping:
            with self._lock:
                # If another thread has moved on meanwhile, this one was not compared with that.
                # It is kept under the earlier keys too, so that none of them can sign on unseen.
                keys = claimed_keys(head.checkpoint)
                keys = keys if head.vkey in keys else [head.vkey]
                unmoved = all(self._seen.get(key) is seen.get(key) for key in keys)
                if unmoved or head.vkey not in self._seen:  # A handover is never let go.
                    self._seen |= dict.fromkeys(keys, head.checkpoint)
        return report

    def _where(self, link: Address | None = None) -> StrPath:
        log = self._log or (link and link.log) or _url_in(self._following(link))
        if not log:
            raise CapsulelogError("say where the log is, with --log or with its URL in the policy")
        return log

    def _following(self, link: Address | None) -> Trust:
        with about("the link"):
            return self._trust.or_from_link(link) if link and link.trust else self._trust

    def _connection(self, log: StrPath) -> _Connection:
        connection: _Connection | None = getattr(self._threads, "connection", None)
        if connection is None or connection.log != log:
            self.close()
            connection = self._threads.connection = _Connection(log)
        return connection


def _url_in(trust: Trust) -> str | None:
    urls = {log.url for log in trust.policy.logs if log.url} if trust.policy else set()
    return urls.pop() if len(urls) == 1 else None


def _disclosures(values: Mapping[str, StrPath | bytes]) -> list[disclosure.Disclosure]:
    found = []
    for name, given in values.items():
        in_memory = isinstance(given, bytes)
        data = (
            given
            if isinstance(given, bytes)
            else read_bytes(given, disclosure.MAX_DISCLOSURE_BYTES)
        )
        with about(name if in_memory else given):
            found += disclosure.from_file(name, data)
    return found
