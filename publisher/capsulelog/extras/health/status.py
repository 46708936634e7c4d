"""Answering "is all well?" for an operator, or for a monitor."""

from collections.abc import Iterable

from capsuleverify.log.site import Site
from capsuleverify.ports import Progress, quiet
from capsuleverify.tlog.note import parse_vkey
from capsuleverify.tlog.policy import Party, Policy
from capsuleverify.verify.report import Report
from capsuleverify.verify.trust import Trust
from capsuleverify.verify.view import View

from ...errors import CapsulelogError, about
from ...files import StrPath
from ...intake.inputs import Inputs, as_list
from ...log.state import own_settings
from ...reader.remote import Given, fetching, read_policy
from ...result import Result
from ...settings import Settings
from ...signatures import verify_here
from ...storage.locate import open_storage
from .backlog import backlog_of
from .checkup import Checkup
from .room import room_of

_TITLES = {
    "site": "The site is sound, and is the latest copy that this machine knows",
    "journal": "No job is left unfinished",
    "ledger": "What the ledger holds has been logged",
    "live": "The live site is current, and of the same history",
    "witnesses": "The witnesses saw this history",
    "room": "The host has room",
}


def status(
    site: StrPath,
    *,
    ledger: Inputs = (),
    producer_keys: Iterable[StrPath] = (),
    live: StrPath | None = None,
    policy: Given | None = None,
    grace: float = 0,
    offline: bool = False,
    progress: Progress = quiet,
) -> Result:
    """`verified` if all is well, `failed` on damage or a fork, `incomplete` if something lags.

    What has lagged for less than `grace` seconds is told, and is well.
    """
    if offline and (live or policy):
        raise CapsulelogError("--offline does not go with --live or --policy")
    settings, storage, report = own_settings(site), open_storage(site), Report()
    rules = _named_witnesses(settings) if policy is None else read_policy(policy)
    checkup, address = Checkup(report, grace), str(live or settings.home)
    with fetching(site) as ours, fetching(address) as theirs, checkup.refusals("site"):
        # Read before the site is, so that an append in between does not look like a lost one.
        shown = None if offline else checkup.read_live(address, theirs)
        state = checkup.site(storage, settings.key)
        source = Site(ours, theirs, state.tree)
        view = View(source, Trust(rules), verify_here, report, state.notices)
        if shown:
            checkup.live(state, view, shown)
        if rules.witnesses and not offline:
            checkup.witnesses(state, view, rules)
        if inputs := as_list(ledger):
            checkup.ledger(backlog_of(site, state, inputs, producer_keys, checkup.now, progress))
    checkup.room(room_of(storage))
    report.checks = {name: report.checks[name] for name in _TITLES if name in report.checks}
    for check in report.checks.values():
        check.heading = _TITLES[check.name]
    return Result.of(report)


def _named_witnesses(settings: Settings) -> Policy:
    """Those that `cosign` last noted in the site. Nothing says how many of them are needed."""
    policy = Policy()
    for witness in settings.witnesses:
        with about("a witness in log.json"):
            key = parse_vkey(str(witness.get("vkey")))
        policy.witnesses[key.name] = Party(key, str(witness.get("url") or "") or None)
    return policy
