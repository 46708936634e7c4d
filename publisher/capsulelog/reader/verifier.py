"""A log and a reader's trust, held open for any number of questions."""

import os
import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self, Unpack

from capsuleverify.ask import ask_log, conflict_in
from capsuleverify.gather.site import Site
from capsuleverify.inputs.batch import Batch
from capsuleverify.inputs.layouts import BUNDLE_LINK
from capsuleverify.inputs.recognise import verify_given
from capsuleverify.inputs.reconciling import DecimalMark
from capsuleverify.kernel.question import Question
from capsuleverify.kernel.report import Report
from capsuleverify.kernel.trust import Trust, TrustState
from capsuleverify.log.emailed import find_link
from capsuleverify.log.permalink import Address, parse_address, parse_target
from capsuleverify.ports import Executor, Progress, Task, quiet
from capsuleverify.present.report_file import audit_report
from capsuleverify.problems import Malformed, Problem
from capsuleverify.scan.audit import audit_log
from capsuleverify.tlog.tree import Tree

from ..errors import CapsulelogError, about
from ..intake.check import require_capsules
from ..intake.inputs import Input, Inputs, as_list, is_alone, load
from ..keys import read_service_keys
from ..keys.signatures import verify_here, verify_with
from ..result import Result, Verification
from ..system.files import StrPath, one_or_more
from ..system.loop import wait
from ..system.scratch import Scratch
from ..system.workers import Workers
from ..trail_store import SqliteStore
from .pool import Source, on_pool
from .query import Answer, Inquiry, QueryRun, asking, write_report
from .questions import QueryOptions, query_of
from .reconcile import reconciliation_of
from .remote import Fetcher, Given, is_url, trust_from
from .sharing import read_disclosures
from .texts import open_texts, texts_options

Target = Inputs | int


class _Connection:
    """One thread's line to a log, with the tiles that it has authenticated."""

    def __init__(self, log: StrPath) -> None:
        self.log, self.fetch = log, Fetcher(log)
        self.tree: Tree | None = None


class Verifier:
    """Verifies against one log, under one trust. Any number of threads may share it.

    It keeps the latest checkpoint that it has seen. A log that does not extend that fails, and goes
    on failing.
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
        service_keys = one_or_more(service_keys)
        self._options = [f"--service-key={file}" for file in service_keys]
        self._options += [f"--origin={origin}"] if origin else []
        self._trust, self._log = replace(trust, services=read_service_keys(service_keys)), log
        self._warnings: list[str] = []
        if (url := _link_in(log)) and isinstance(link := _interpret(url), Address):
            self._trust, self._log = self._following(link), link.log or url.partition("#")[0]
            self._warnings = link.warnings
        self._state = TrustState()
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
        texts: Inputs | None = None,
        disclose: Mapping[str, StrPath | bytes] | None = None,
        full_chain: bool = False,
        complete: bool = False,
        progress: Progress = quiet,
    ) -> Verification:
        """Verify a permalink, an id or entry number, or capsules and evidence of any kind."""
        asked = _interpret(target)
        with open_texts(texts, progress) as ledger, Workers() as workers:
            question = Question(
                self._trust,
                verify_with(workers),
                full_chain=full_chain,
                complete=complete,
                disclosures=read_disclosures(disclose or {}),
                progress=progress,
                texts=ledger,
            )
            if isinstance(asked, Address):
                return Verification.of(self._verify_logged(asked, question, workers))
            return Verification.of(self._verify_inputs(asked, question, workers))

    def audit(
        self,
        *,
        texts: Inputs | None = None,
        report: StrPath | None = None,
        accept_withheld: bool = False,
        cluster: str | None = None,
        progress: Progress = quiet,
    ) -> Result:
        """Check every entry, tile and record of the log. `report` names an HTML file to write.

        `cluster` is the address of a Dask scheduler, whose workers then do the checking.
        """
        own = replace(self._trust, accept_withheld=accept_withheld)
        asked = (
            asking(self._where(), own, report, [*self._options, *texts_options(texts)])
            if report
            else None
        )
        with (
            Workers() as workers,
            self._executor(workers, cluster) as executor,
            open_texts(texts, progress) as ledger,
            closing(SqliteStore()) as store,
        ):
            question = Question(own, verify_here, progress=progress, texts=ledger)
            found = self._ask(lambda site, asked: audit_log(site, asked, store), question, executor)
        if asked:
            write_report(asked, audit_report(asked, found))
        return Result.of(found)

    def query(
        self, *, silent_for: str | timedelta | None = None, **options: Unpack[QueryOptions]
    ) -> Answer:
        """Find the trails that match. If the answer is `verified`, the log holds no others.

        With an `output` they are written there, and not kept in memory. With `silent_for`, the
        answer is the agents, or the log, that have stopped.
        """
        with self._run(options) as run:
            return self._answer(run, query_of(run, options, silent_for), options)

    def reconcile(
        self,
        books: StrPath,
        *,
        on: Mapping[str, str],
        compare: Mapping[str, str] | None = None,
        decimal_mark: DecimalMark | None = None,
        **options: Unpack[QueryOptions],
    ) -> Answer:
        """Compare the matching trails with the books. `on` and `compare` map columns to fields."""
        with self._run(options) as run:
            inquiry = reconciliation_of(run, options, books, on, compare or {}, decimal_mark)
            return self._answer(run, inquiry, options)

    def _run(self, options: QueryOptions) -> QueryRun:
        if strange := options.keys() - QueryOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(strange)!r}")
        log, report = self._where(), options.get("report")
        words = [*self._options, *texts_options(options.get("texts"))]
        asked = asking(log, self._trust_for(options), report, words) if report else None
        form, new = options.get("format", "jsonl"), options.get("new", False)
        return QueryRun(options.get("cache"), options.get("output"), form, asked, new=new)

    def _trust_for(self, options: QueryOptions) -> Trust:
        return replace(self._trust, accept_withheld=options.get("accept_withheld", False))

    def _answer(self, run: QueryRun, inquiry: Inquiry, options: QueryOptions) -> Answer:
        log, progress = self._where(), options.get("progress", quiet)
        with (
            Workers() as workers,
            self._executor(workers, options.get("cluster")) as executor,
            open_texts(options.get("texts"), progress) as ledger,
        ):
            trust = self._trust_for(options)
            question = Question(trust, verify_here, progress=progress, texts=ledger)
            self._ask(lambda site, asked: run.read(log, site, asked, inquiry), question, executor)
            return run.deliver(inquiry)

    def _executor(
        self, workers: Workers, cluster: str | None
    ) -> AbstractContextManager[Executor[Task] | None]:
        if cluster is None:
            return nullcontext(self._pool(workers))
        from .cluster import on_cluster

        return on_cluster(cluster, Source.of(self._where()))

    def _pool(self, workers: Workers, link: Address | None = None) -> Executor[Task] | None:
        return on_pool(workers, Source.of(self._where(link)).open)

    def _verify_logged(self, link: Address, question: Question, workers: Workers) -> Report:
        if (target := link.target) is None or (link.log and not is_url(link.log)):
            raise CapsulelogError(
                "that link names no capsule; to check a whole log, use `capsulelog audit`"
            )
        question = replace(question, trust=self._following(link)).opening(link)
        pool = self._pool(workers, link)
        return self._ask(lambda site, asked: ask_log(site, target, asked), question, pool, link)

    def _verify_inputs(
        self, inputs: Sequence[Input], question: Question, workers: Workers
    ) -> Report:
        with ExitStack() as stack:
            batch = Batch(self._trust.producers, stack.enter_context(closing(Scratch())))
            warnings = load(batch, inputs, workers, question.progress)
            if not batch.documents:
                require_capsules(batch, warnings)
            alone = is_alone(batch, inputs)

            def ask(site: Site | None, asked: Question) -> Coroutine[Any, Any, Report]:
                return verify_given(batch, asked, site, alone=alone)

            if batch.needs_log:
                return self._ask(ask, question, self._pool(workers)).adding(warnings=warnings)
            # Evidence stands alone, and the reader's key for it may be a bare one.
            site = Site(self._connection(self._log).fetch) if self._log else None
            return self._keep(wait(ask(site, question.knowing(self._state)))).adding(
                warnings=warnings
            )

    def _ask(
        self,
        ask: Callable[[Site, Question], Coroutine[Any, Any, Report]],
        question: Question,
        executor: Executor[Task] | None,
        link: Address | None = None,
    ) -> Report:
        """Put a question to the live log."""
        with about("--log-key"):
            question.trust.require_named()
        connection = self._connection(self._where(link))
        site = Site(connection.fetch, known=connection.tree, executor=executor)
        connection.tree = None
        report = self._keep(wait(ask(site, question.knowing(self._state))))
        if report.verdict == "verified":  # Otherwise the tree may remember a failed fetch.
            with suppress(Problem):
                connection.tree = wait(site.tree())
        warnings = link.warnings if link else self._warnings
        return report.adding(
            warnings=filter(None, [*warnings, conflict_in(report, question.trust)])
        )

    def _keep(self, report: Report) -> Report:
        """If another thread has moved on meanwhile, both are kept until a question joins them."""
        with self._lock:
            self._state |= report.state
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


def _interpret(target: Target) -> Address | list[Input]:
    """The link or capsule that it names, or else the inputs. What could be both is refused."""
    if isinstance(target, int):
        return Address(None, target)
    if not isinstance(target, str):
        return as_list(target)
    url = _link_in(target)
    if BUNDLE_LINK.match(link := url.encode(errors="replace")):
        return [link]
    if is_url(url):
        with about("the link"):
            return parse_address(url)
    exists = target == "-" or "://" in target or os.path.lexists(target)
    with suppress(Malformed):
        named = Address(None, parse_target(target))
        if exists:
            kind = "entry" if isinstance(named.target, int) else "id"
            raise CapsulelogError(
                f"{target} is ambiguous: write ./{target} for the file or folder of that name, or "
                f"{kind}:{target.rpartition(':')[2]} for the capsule in the log"
            )
        return named
    if not exists:
        raise CapsulelogError(
            f"{target} is not a file, a permalink, an entry number, or a capsule id or its first "
            "6 or more digits"
        )
    return [target]


def _link_in(given: StrPath | None) -> str:
    """The link in an argument that was pasted from an email, if it is one."""
    return find_link(given)[0] if isinstance(given, str) and not os.path.lexists(given) else ""


def _url_in(trust: Trust) -> str | None:
    urls = {log.url for log in trust.policy.logs if log.url} if trust.policy else set()
    return urls.pop() if len(urls) == 1 else None
