"""A result that can be kept: one printable HTML file, with no script and nothing to fetch."""

import html
import json
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from .. import strictjson
from ..capsule.times import minute_of
from ..gather.files import fork_evidence, read_fork
from ..inputs.fields import ValueCounts
from ..kernel.report import Report
from ..kernel.trust import Trust, TrustState
from ..kernel.vouchers import Witnesses
from ..scan.audit import AuditFacts
from ..scan.query import Takedowns
from ..text import counted, quoted, visible
from ..tlog.checkpoint import parse_checkpoint
from ..tlog.policy import Policy
from ..trails.trail import Filter
from .outcome import time_in_words
from .results import detail_of, title_of
from .rows import Row, Tally, field_text
from .trail_words import FINDING_LABELS, HUMAN_LABELS, STATE_LABELS

MAX_ROWS = 10_000
_KEPT = re.compile(r'<pre (?:id|class)="(checkpoint|fork)">(.*?)</pre>', re.DOTALL)

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none';style-src 'unsafe-inline'">
<style>
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; font: 15px/1.45 system-ui, sans-serif }
h2 { margin-top: 2rem; font-size: 1.1rem; break-after: avoid }
table { width: 100%; border-collapse: collapse; font-size: .9em }
th, td { padding: .3rem .6rem .3rem 0; text-align: left; vertical-align: top }
tr { border-top: 1px solid #bbb; break-inside: avoid }
td, p, pre { overflow-wrap: anywhere; unicode-bidi: plaintext }
pre { padding: .6rem; border: 1px solid #bbb; white-space: pre-wrap }
#verdict { padding: .6rem 1rem; border-left: .4rem solid; color: #7a4b00 }
#verdict.verified { color: #14602f }
#verdict.failed { color: #a11616 }
@media print { body { margin: 0; font-size: 10pt } }
</style>
"""
_MEANING = {
    "verified": "Every entry up to the checkpoint below was read and checked.",
    "incomplete": "Nothing contradicts, but something is unproven, so something may be missing.",
    "failed": "The evidence contradicts itself, or what was trusted.",
}
_CAVEAT = (
    "The verdict is about the evidence, and does not say that the actions went well. Nobody signs "
    "this file: to rely on it, run the command, which also checks the log’s history."
)


@dataclass(frozen=True)
class Asked:
    """The circumstances of a question, which the core cannot know by itself."""

    log: str
    time: str
    """In RFC 3339, by the reader's clock."""
    trust: Trust
    file: str = "report.html"
    policy_file: str = "policy.txt"
    options: Sequence[str] = ()
    """The command's words for whatever else was trusted, such as a service's keys."""


class Listing:
    """A table that counts all its rows, and holds the first `MAX_ROWS`."""

    def __init__(self, title: str) -> None:
        self._title, self._total = title, 0
        self._headings: Sequence[str] = ()
        self._rows: list[str] = []

    def add(self, cells: Callable[[], Mapping[str, str]], permalink: str | None = None) -> None:
        """`cells` gives a row by its headings. Its last cell becomes the link, if there is one."""
        self._total += 1
        if self._total <= MAX_ROWS:
            row = cells()
            self._headings, (*plain, last) = list(row), row.values()
            linked = f'<td><a href="{_text(permalink or "")}">{_text(last)}</a></td>'
            self._rows.append(_cells(*plain) + (linked if permalink else _cells(last)))

    def html(self) -> Iterator[str]:
        """Its part of the page."""
        yield from (_tag("h2", self._title), _table(self._headings, self._rows))
        if self._total > MAX_ROWS:
            first = f"These are the first {MAX_ROWS:,} of {self._total:,}"
            yield _tag("p", f"{first}. The command gives them all.")


class Paper(NamedTuple):
    """What one kind of question puts into its report."""

    title: str
    question: str
    command: Sequence[str]
    """The command's name, then its words but for the log and the trust."""
    counts: Sequence[tuple[str, int]]
    listings: Sequence[Listing]
    files: Sequence[tuple[str, str]] = ()
    """The name and SHA-256 of each file that was compared."""
    answer: str = ""
    """It follows the question, where the verdict could be mistaken for a yes."""


def work_paper(asked: Asked, report: Report, paper: Paper) -> str:
    """A question with its verdict, its answer, and all that is needed to check them."""
    body, question = [], paper.question
    if paper.files:
        files = [_cells(*file) for file in paper.files]
        body += ["<h2>Files compared</h2>", _table(("File", "SHA-256"), files)]
    if report.log and report.verdict != "failed":
        question = f"{question} {paper.answer}".strip()
        counts = list(paper.counts)
        if values := report.learnt(ValueCounts):
            counts.append(("Values that match their digests", values.values_checked))
            counts.append(("Values that are missing", values.values_missing))
        body += [_counts(counts), *(part for one in paper.listings for part in one.html())]
        body += _takedowns(report)
    command = _command(paper.command[0], asked, *paper.command[1:])
    return "\n".join(_document(paper.title, command, question, asked, report, body))


def in_words(*conditions: Mapping[str, Collection[str]]) -> str:
    """A filter's conditions, and those on fields."""
    return "; ".join(
        f"{term} {' or '.join(quoted(value, 200) for value in values)}"
        for some in conditions
        for term, values in some.items()
    )


def which_trails(*conditions: Mapping[str, Collection[str]]) -> str:
    """A query as a question."""
    terms = in_words(*conditions)
    return f"Which trails match: {terms}?" if terms else "Which trails does the log hold?"


def counts_of(tally: Tally) -> list[tuple[str, int]]:
    """The trails by outcome."""
    return [
        ("Trails", tally.trails),
        ("Capsules in them", tally.capsules),
        ("Capsules that are withheld, or could not be read", tally.unread),
        *((name, tally.states[state]) for state, name in STATE_LABELS.items()),
        *((name, tally.humans[human]) for human, name in HUMAN_LABELS.items()),
        *((name, tally.findings[finding]) for finding, name in FINDING_LABELS.items()),
    ]


def _takedowns(report: Report) -> list[str]:
    if (found := report.learnt(Takedowns)) is None:
        return []
    rows = [
        _cells(f"{one.entry:,}", minute_of(one.time), one.capsule_id, one.reason)
        for one in found.takedowns
    ]
    part = f" ({len(rows):,} of {found.taken_down:,})" if len(rows) < found.taken_down else ""
    headings = ("Notice at entry", "When", "Capsule", "The operator’s reason")
    return [_tag("h2", f"Takedowns in the whole log{part}"), _table(headings, rows)]


def _witnesses(report: Report) -> Iterator[str]:
    yield "<h2>Witnesses</h2>"
    if not (heard := report.learnt(Witnesses)) or not heard.witnesses:
        yield "<p>None was heard, so nothing here shows that others see the same log.</p>"
        return
    rows = [
        _cells(
            one.name,
            one.vkey,
            "" if one.size is None else counted(one.size, "entry", "entries"),
            "" if one.time is None else minute_of(one.time),
            "yes" if one.counts else f"no: {one.trouble}".removesuffix(": "),
        )
        for one in heard.witnesses
    ]
    yield _table(("Witness", "Key", "Cosigned", "When", "Counts"), rows)


def audit_report(asked: Asked, report: Report) -> str:
    """The audit's counts, and its lists of open and withheld capsules."""
    body = []
    if facts := report.learnt(AuditFacts):
        counts = [(name, n) for name, n in asdict(facts.counts).items() if n is not None]
        body.append(_counts([(name.replace("_", " ").capitalize(), n) for name, n in counts]))
        for title, items, total in (
            ("Open trails, by the capsule that waits", facts.open_items, facts.counts.open),
            ("Withheld capsules", facts.withheld, facts.counts.withheld),
        ):
            if total is None:
                continue
            part = f" ({len(items):,} of {total:,})" if len(items) < total else ""
            rows = [_cells(f"{item.entry:,}", item.capsule_id) for item in items]
            body += [_tag("h2", title + part), _table(("Entry", "Capsule"), rows)]
    question = "Is every entry, tile and record of the log sound?"
    return "\n".join(_document("Audit", _command("audit", asked), question, asked, report, body))


def _document(
    kind: str, command: str, question: str, asked: Asked, report: Report, body: list[str]
) -> Iterator[str]:
    head, verdict = report.log, report.verdict
    title = f"{kind} of {head.origin if head else asked.log}"
    yield from (_HEAD, _tag("title", title), "<main>", _tag("h1", title), _tag("p", question))
    yield f'<section id="verdict" class="{verdict}">{_tag("strong", verdict.capitalize())}'
    yield from (_tag("p", text) for text in (_MEANING[verdict], report.reason) if text)
    yield from ("</section>", _tag("p", _CAVEAT))
    yield from (_tag("p", f"Warning: {warning}") for warning in report.warnings)
    about = [("Log", asked.log), ("Asked at", f"{asked.time}, by the reader’s clock")]
    about += [("Size of the log", counted(head.size, "entry", "entries"))] if head else []
    yield _table((), [_cells(*line) for line in (*about, *_trust_lines(asked.trust, report))])
    yield from body
    yield from _witnesses(report)

    checks = [
        (title_of(c), c.status.replace("_", " "), detail_of(c)) for c in report.checks.values()
    ]
    yield from ("<h2>Checks</h2>", _table((), [_cells(*check) for check in checks]))
    if policy := _policy_text(asked.trust.policy):
        yield from (_tag("h2", f"The policy, {asked.policy_file}"), _pre(policy))
    yield from _kept(report.state)
    yield "<h2>To repeat it</h2>"
    yield _pre(f"{command} --since {shlex.quote(asked.file)}" if report.state else command)
    yield "</main>\n"


def _trust_lines(trust: Trust, report: Report) -> Iterator[tuple[str, str]]:
    keys = [report.log.vkey] if report.log else trust.policy.log_keys if trust.policy else []
    source = trust.given_by or "only the host names it, so it proves nothing"
    if trust.policy and report.log and report.log.vkey not in trust.policy.log_keys:
        source = f"the log's handovers join it to yours, and {source}"
    yield from (("Log key", f"{key} ({source})") for key in sorted(map(str, keys)))
    yield from (("Accepted producer", key.hex()) for key in sorted(trust.producers))
    if trust.accept_withheld:
        yield "Takedowns", "accepted if they have a notice"


def _policy_text(policy: Policy | None) -> str:
    """Empty where one key says it all."""
    if policy is None or (len(policy.logs) == 1 and not policy.witnesses):
        return ""
    lines = [f"log {log.key} {log.url or ''}" for log in policy.logs]
    lines += [f"witness {name} {w.key} {w.url or ''}" for name, w in policy.witnesses.items()]
    lines += [f"group {n} {g.threshold} {' '.join(g.members)}" for n, g in policy.groups.items()]
    return "\n".join([*map(str.rstrip, lines), f"quorum {policy.quorum}"])


def query_command(asked: Asked, wanted: Filter) -> str:
    """The shell's line for the same question under the same trust."""
    return _command("query", asked, *wanted.options)


def _command(name: str, asked: Asked, *options: str) -> str:
    trust, words = asked.trust, ["capsulelog", name, asked.log]
    if _policy_text(trust.policy):
        words += ["--policy", asked.policy_file]
    elif trust.policy:
        words += ["--log-key", str(trust.policy.logs[0].key)]
    words += [f"--producer-key={key.hex()}" for key in sorted(trust.producers)]
    words += ["--accept-withheld"] * trust.accept_withheld
    return shlex.join([*words, *asked.options, *options])


def _kept(state: TrustState) -> Iterator[str]:
    """All that the reader knows of the log, exactly as it was signed, for `state_in` to read."""
    if state.checkpoints:
        yield "<h2>The signed checkpoint</h2>"
    for at, checkpoint in enumerate(reversed(state.checkpoints)):
        if at:
            yield "<p>This one was seen earlier, and is not proved to agree with it.</p>"
        yield f'<pre {"class" if at else "id"}="checkpoint">{html.escape(str(checkpoint))}</pre>'
    for fork in state.forks[:1]:
        yield "<h2>The evidence of the fork</h2>"
        yield f'<pre id="fork">{html.escape(json.dumps(fork_evidence(fork), indent=1))}</pre>'


def state_in(text: str) -> TrustState:
    """What a report has kept. Other text must be a checkpoint, or the evidence of a fork."""
    kept = [(kind, html.unescape(part)) for kind, part in _KEPT.findall(text)]
    state = TrustState()
    for kind, part in kept or [("fork" if text.lstrip().startswith("{") else "checkpoint", text)]:
        data = f"{part.strip()}\n".encode(errors="replace")
        if kind == "fork":
            state |= TrustState(forks=(read_fork(strictjson.loads(data)),))
        else:
            state |= TrustState((parse_checkpoint(data),))
    return state


def list_trail(listing: Listing, row: Row) -> None:
    """Add a trail to a report's table."""
    listing.add(lambda: _trail_cells(row), row.permalink)


def _trail_cells(row: Row) -> dict[str, str]:
    signed = f" (signed by {', '.join(row.producers)}, says the log)" if row.producers else ""
    more = ", …" if row.action_ids[3:] else ""
    members = row.members()
    return {
        "Began": time_in_words(row.first) if row.first else "",
        "Action": visible(", ".join(row.action_ids[:3]), 200) + more,
        "Agent": visible(row.agent or "", 100) + visible(signed, 300),
        "Operator": visible(row.operator or "", 100),
        **{f"{name} ": visible(field_text(members, name), 200) for name in row.fields or ()},
        "State": STATE_LABELS[row.state],
        "Human": row.human,
        "Findings": ", ".join(FINDING_LABELS[finding] for finding in row.findings),
        "Trail": row.trail[:12],
    }


def _counts(counts: Sequence[tuple[str, int]]) -> str:
    shown = [count for at, count in enumerate(counts) if count[1] or not at]
    return "<h2>Counts</h2>" + _table((), [_cells(name, f"{n:,}") for name, n in shown])


def _table(headings: Sequence[str], rows: Sequence[str]) -> str:
    if not rows:
        return "<p>There are none.</p>"
    head = f"<thead><tr>{''.join(_tag('th', one) for one in headings)}</thead>" if headings else ""
    return "\n".join([f"<table>{head}", *(f"<tr>{row}</tr>" for row in rows), "</table>"])


def _cells(*values: str) -> str:
    return "".join(_tag("td", value) for value in values)


def _pre(text: str) -> str:
    return "<pre>" + "\n".join(map(_text, text.split("\n"))) + "</pre>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{_text(text)}</{name}>"


def _text(text: str) -> str:
    return html.escape(visible(text, 20_000))
