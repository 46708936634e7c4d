"""A result that can be kept: one printable HTML file, with no script and nothing to fetch."""

import html
import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from .. import strictjson
from ..gather.files import fork_evidence, read_fork
from ..kernel.report import Report
from ..kernel.trust import Trust, TrustState
from ..scan.audit import AuditFacts
from ..scan.producers import names_in
from ..text import counted, quoted, visible
from ..tlog.checkpoint import parse_checkpoint
from ..tlog.policy import Policy
from ..trails.trail import Filter, Trail
from .outcome import time_in_words
from .results import detail_of, title_of
from .rows import Tally, row_of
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


def query_report(
    asked: Asked,
    report: Report,
    wanted: Filter,
    trails: Iterable[Trail],
    link: Callable[[str], str],
    *,
    new: bool = False,
) -> str:
    """All the trails are counted, and the first `MAX_ROWS` are listed."""
    tally, rows, names = Tally(), [], names_in(report)
    for trail in map(tally.add, trails):
        if tally.trails <= MAX_ROWS:
            rows.append(_trail_row(trail, link, names))
    counts = [("Trails", tally.trails), ("Capsules in them", tally.capsules)]
    counts += [(name, tally.states[state]) for state, name in STATE_LABELS.items()]
    counts += [(name, tally.humans[human]) for human, name in HUMAN_LABELS.items()]
    counts += [(name, tally.findings[finding]) for finding, name in FINDING_LABELS.items()]
    headings = ("Began", "Action", "Agent", "Operator", "State", "Human", "Findings", "Trail")
    body = [_counts(counts), "<h2>Trails</h2>", _table(headings, rows)]
    if tally.trails > MAX_ROWS:
        body.append(_tag("p", f"These are the first {MAX_ROWS:,}. The command gives them all."))

    terms = "; ".join(
        f"{term} {' or '.join(quoted(value, 200) for value in values)}"
        for term, values in wanted.conditions.items()
    )
    question = f"Which trails match: {terms}?" if terms else "Which trails does the log hold?"
    question += " Only those that changed since the last run are given." if new else ""
    command = query_command(asked, wanted)
    answered = report.log and report.verdict != "failed"
    return "\n".join(_document("Query", command, question, asked, report, body if answered else []))


def audit_report(asked: Asked, report: Report) -> str:
    """The audit's counts, and its lists of open and withheld capsules."""
    body = []
    if facts := report.learnt(AuditFacts):
        counts = asdict(facts.counts).items()
        body.append(_counts([(name.replace("_", " ").capitalize(), n) for name, n in counts]))
        for title, items, total in (
            ("Open trails, by the capsule that waits", facts.open_items, facts.counts.open),
            ("Withheld capsules", facts.withheld, facts.counts.withheld),
        ):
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
    return shlex.join([*words, *options])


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


def _trail_row(trail: Trail, link: Callable[[str], str], names: dict[str, str]) -> str:
    row = row_of(trail, link, names)
    signed = f" (signed by {', '.join(row.producers)}, says the log)" if row.producers else ""
    cells = _cells(
        time_in_words(row.first) if row.first else "",
        visible(", ".join(row.action_ids[:3]), 200) + (", …" if row.action_ids[3:] else ""),
        visible(row.agent or "", 100) + visible(signed, 300),
        visible(row.operator or "", 100),
        STATE_LABELS[row.state],
        row.human,
        ", ".join(FINDING_LABELS[finding] for finding in row.findings),
    )
    return f'{cells}<td><a href="{_text(row.permalink)}">{row.trail[:12]}</a></td>'


def _counts(counts: list[tuple[str, int]]) -> str:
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
