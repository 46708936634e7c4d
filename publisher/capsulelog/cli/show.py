"""Results as text."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import filterfalse

from capsuleverify.capsule.class1 import is_routine
from capsuleverify.capsule.findings import Finding, errors
from capsuleverify.inputs.export_files import IdFacts
from capsuleverify.inputs.recognise import Parts
from capsuleverify.kernel.capsule import CapsuleFacts
from capsuleverify.kernel.report import Report
from capsuleverify.kernel.supplied import Supplied
from capsuleverify.kernel.vouchers import Witnesses
from capsuleverify.log.entry import LAST_TIME
from capsuleverify.present.card import cautions
from capsuleverify.present.panels import bundle_panels, notice_panels, receipt_rows
from capsuleverify.present.results import detail_of, title_of
from capsuleverify.present.trail_words import TrailView, permalink_trail
from capsuleverify.present.view_models import Panel
from capsuleverify.scan.audit import AuditFacts
from capsuleverify.scan.monitor import Monitored, NewEntry
from capsuleverify.scan.store import StoreFacts
from capsuleverify.scan.texts import Listed, TextFacts
from capsuleverify.text import counted, visible

from .. import system
from ..log.sensitive import what_is_public
from ..result import KeptFork, Result, report_of
from ..witness.outcome import Mirrored, Place
from .terminal import say, tell

_MARKS = {"passed": "passed     ", "failed": "FAILED     ", "not_checked": "not checked"}
_LISTED = 20


def utc(seconds: int) -> str:
    """A POSIX time, to the second."""
    return f"{system.utc(min(seconds, LAST_TIME)):%Y-%m-%d %H:%M:%S} UTC"


def _entries(size: int) -> str:
    return counted(size, "entry", "entries")


def _verdict(result: Result) -> None:
    say(f"{result.verdict}: {result.reason}" if result.reason else result.verdict)


def _some(heading: str, items: Sequence[Listed | NewEntry]) -> None:
    for item in items[:_LISTED]:
        say(f"{heading}: entry {item.entry:,}, {item.capsule_id}")
    if len(items) > _LISTED:
        say(f"{heading}: and more; --json lists up to 1,000")


def say_panels(panels: Iterable[Panel]) -> None:
    """Each panel under its title, with a blank line after it. Tables are left to `--json`."""
    for panel in panels:
        say(panel.title)
        for line in (*panel.text, *panel.cautions):
            say(f"  {line}")
        for label, value in panel.rows:
            say(f"  {label}: {value if isinstance(value, str) else value.text}")
        say()


def checks(result: Result) -> None:
    """Each check, then the witnesses, then the verdict."""
    report = report_of(result)
    for check in report.checks.values():
        detail = detail_of(check)
        say(f"{_MARKS[check.status]}  {title_of(check)}" + (detail and f": {detail}"))
    for witness in (report.learnt(Witnesses) or Witnesses([])).witnesses:
        if witness.size is not None and witness.time is not None:
            covered = f"{_entries(witness.size)} at {utc(witness.time)}"
            say(f"witness {witness.name} cosigned {covered}")
    for label, text in receipt_rows(report):
        say(f"{label}: {text}")
    if kept := report.learnt(KeptFork):
        say(f"The evidence of the fork is in {kept.fork_evidence}")
    elif report.fork:
        say(
            'Both signed checkpoints are in the member "fork" of --json, which is an evidence file.'
        )
    _verdict(result)


def checked(result: Result) -> None:
    """The findings of `check`, and its verdict."""
    capsules = (report_of(result).learnt(Supplied) or Supplied([])).capsules
    for capsule in capsules:
        for finding in filterfalse(is_routine, capsule.findings):
            say(f"{capsule.where}: {finding.severity}: {finding}")
    bad, unsigned = sum(not c.ok for c in capsules), sum(not c.signers for c in capsules)
    if capsules:
        say(f"{counted(len(capsules), 'capsule')}: {bad:,} with errors, {unsigned:,} unsigned")
    for check in report_of(result).checks.values():
        if check.problems and not (check.name == "input" and check.status == "failed"):
            say(f"{_MARKS[check.status].strip()}: {detail_of(check)}")
    say(f"{result.verdict} (format and signatures only; no log was consulted)")


def published(result: Result) -> None:
    """What `publish` added or would add, and why it refused the rest."""
    facts = result.details
    for capsule in facts["refused"]:
        for finding in errors([Finding(**finding) for finding in capsule["findings"]]):
            tell(f"{capsule['where']}: error: {finding}")
    if "public_fields" in facts:
        private = facts.get("private", False)
        say(
            "No field would become public."
            if private
            else "These fields would become public; ! marks those that the draft does not define."
        )
        for row in facts["public_fields"]:
            mark, used = " " if row["defined"] else "!", counted(row["capsules"], "capsule")
            notes = [f"{kind} in {count:,}" for kind, count in row["sensitive"].items()]
            notes += [f"for example {visible(row['example'], 70)}"] if row["example"] else []
            say(f"{mark} {row['field']}  ({'; '.join([used, *notes])})")
        say(what_is_public(private=private))
    verb = "would add" if "public_fields" in facts else "added"
    parts = [f"{verb} {counted(facts['added'], 'capsule')}"]
    for name, label in (
        ("further_entries", "gained signatures"),
        ("already_logged", "already logged"),
    ):
        if facts[name]:
            parts.append(f"{facts[name]:,} {label}")
    if facts["refused"]:
        parts.append(f"refused {len(facts['refused']):,}")
    say(f"{', '.join(parts)}; the log's size is {facts['size']}")
    if facts["permalink"]:
        say(facts["permalink"])
        if facts.get("private"):
            tell("That link shows no text. For one that does, use --links, or `link --texts`.")


def _trail(trail: TrailView) -> None:
    say(trail.summary)
    say(f"Outcome: {trail.label}. {trail.human}.")
    for finding in trail.findings:
        say(f"Finding: {finding}")
    for step in trail.steps if len(trail.steps) > 1 else ():
        notes = [*step.notes, *([f"({step.verdict}: {step.reason})"] if step.reason else [])]
        start = f"{'>' if step.here else ' '} entry {step.entry:,}  {step.time}"
        signed = [f"{step.signed}."] if step.signed else []
        say(" ".join([f"{start}  {step.label}: {step.phrase}.", *signed, *notes, *step.asides]))
    for value in trail.values:
        entries = " and ".join(f"entry {entry:,}" for entry in value.entries)
        say(f"{value.title}, checked against its digest in {entries}:")
        for label, text in value.fields:
            say(f"  {label}: {text}" if label else f"  {text}")
        for note in value.notes:
            say(note)
    for other in trail.related:
        say(f"Related: entry {other.entry:,} {other.how}. {other.says}")
    say(" ".join(trail.cannot_tell))
    here = next(step.capsule_id for step in trail.steps if step.here)
    say(trail.as_of or f"For that, use: capsulelog query LOG --log-key VKEY --capsule {here}")
    say()


def verified(result: Result) -> None:
    """What a capsule says, or what a store lacks, and then the checks."""
    report = report_of(result)
    if trail := permalink_trail(report):
        _trail(trail)
    if (facts := report.learnt(CapsuleFacts)) and (capsule := facts.capsule) and report.log:
        for line in cautions(capsule):
            say(line)
        say(f"Capsule {capsule['capsule_id']}, logged at {utc(facts.logged_at)}")
        for key, accepted in facts.signers:
            say(f"Signed by the key {key.hex()}" + (", which you accept" if accepted else ""))
        if not facts.signers:
            say("Nobody signed this capsule.")
        for child in facts.children:
            relation = child.relation or "is chained to"
            trouble = f" ({child.verdict}: {child.reason})" if child.reason else ""
            say(f"Entry {child.entry:,} {relation} it: {child.capsule_id}{trouble}")
        if result:
            say(f"The capsule is anchored in the log {report.log.origin}")
        if facts.chain_continues:
            say("The chain goes on; --full-chain walks to its root.")
        say()
    say_panels(notice_panels(report))
    if logged := report.learnt(IdFacts):
        say(f"Capsule {logged.capsule_id}, logged at {utc(logged.logged_at)}")
        say(f"The log {visible(logged.issuer)} took that id. The capsule itself is not shown.")
        say()
    say_panels(bundle_panels(report))
    if store := report.learnt(StoreFacts):
        _some("not in the store", store.lacks)
    for part in (report.learnt(Parts) or Parts([])).parts:
        say(f"{part.where}: {part.verdict}" + (part.reason and f": {part.reason}"))
    checks(result)


def unmatched(report: Report) -> None:
    """The entries that the reader's texts lack, and the texts that the log lacks."""
    if not (facts := report.learnt(TextFacts)) or not facts.texts.given:
        return
    counts = facts.texts
    _some("no text", counts.entries_without_text)
    for text in counts.texts_without_entry[:_LISTED]:
        say(f"not in the log: {text.where}, {text.capsule_id}")
    if counts.without_text or counts.without_entry:
        texts = counted(counts.without_entry, "text")
        say(f"{_entries(counts.without_text)} with no text, and {texts} with no entry")


def audited(result: Result) -> None:
    """An audit's counts and lists, and then its checks."""
    if facts := report_of(result).learnt(AuditFacts):
        counts = asdict(facts.counts).items()
        say(", ".join(f"{name.replace('_', ' ')}: {n:,}" for name, n in counts if n is not None))
        if facts.verdict_classes:
            say(", ".join(f"{name}: {n:,}" for name, n in facts.verdict_classes.items()))
        _some("withheld", facts.withheld)
        _some("open", facts.open_items)
        unmatched(report_of(result))
        say()
    say_panels(notice_panels(report_of(result)))
    checks(result)


def exported(result: Result) -> None:
    """The files that `export` wrote, and its verdict."""
    for line in result.details["disclosed"]:
        tell(f"disclosed {line}")
    say(f"wrote {', '.join(result.details['files']) or 'nothing'}")
    if page := result.details["open_at"]:
        say(f"To read it, drop it on {page}, or give it to `capsulelog verify`.")
    _verdict(result)


def mirrored(result: Result) -> None:
    """What was new to a mirror, and then the checks."""
    report = report_of(result)
    if new := report.learnt(Monitored):
        _some("new", new.new_capsules)
        _some("withheld", new.withheld)
        _some("not signed by your producer keys alone", new.flagged)
        for notice in new.new_notices:
            say(f"notice: entry {notice.entry:,}, {utc(notice.time)}: {notice.says}")
    if (place := report.learnt(Place)) and (run := report.learnt(Mirrored)):
        for capsule_id in run.honoured:
            say(f"taken off the copy: {capsule_id}")
        state = f"{_entries(place.size)}, {run.new_entries:,} new"
        say(f"{place.path}: {state}{', cosigned' if run.cosigned else ''}")
    checks(result)
