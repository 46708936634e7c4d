"""Publishing once: check the input, then append what is new."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

from capsuleverify.ports import Progress, quiet

from ..files import StrPath
from ..intake.inputs import Inputs
from ..keys import KeySource
from ..result import Result
from ..storage.locate import open_storage
from .appended import Appended
from .dry_run import PublicField, public_fields
from .publisher import Publisher
from .state import load_state


def publish(
    site: StrPath,
    inputs: Inputs,
    *,
    key: KeySource | None = None,
    envelopes: Inputs = (),
    producer_keys: Iterable[StrPath | bytes] = (),
    dry_run: bool = False,
    keep_going: bool = False,
    allow_missing_parent: bool = False,
    push: bool = False,
    against: StrPath | Iterable[StrPath] = (),
    first_deployment: bool = False,
    links: StrPath | None = None,
    progress: Progress = quiet,
) -> Result:
    """Append capsules to a site's log. The verdict is `failed` if any capsule was refused."""
    publisher = Publisher(
        site,
        key=key,
        producer_keys=producer_keys,
        allow_missing_parent=allow_missing_parent,
        push=push,
        against=against,
        first_deployment=first_deployment,
        links=None if dry_run else links,
        progress=progress,
    )
    with closing(publisher):
        if not dry_run:
            return result_of(publisher.append(inputs, envelopes, keep_going=keep_going))
        with publisher.admission(
            keep_going=keep_going, allow_orphans=allow_missing_parent
        ) as admission:
            warnings = publisher.load(admission, inputs, envelopes)
            state = load_state(open_storage(site))
            fields = public_fields(admission.preview(state), warnings)
            return result_of(replace(admission.outcome(state, warnings), permalink=None), fields)


def result_of(appended: Appended, fields: list[PublicField] | None = None) -> Result:
    """With the members that `publish --json` has."""
    counts = ("size", "added", "further_entries", "already_logged", "unsigned", "skipped")
    details = {name: getattr(appended, name) for name in counts}
    details["refused"] = [
        one._asdict() | {"ok": False, "findings": [finding._asdict() for finding in one.findings]}
        for one in appended.refused
    ]
    details |= {"vkey": appended.vkey, "permalink": appended.permalink}
    if fields is not None:
        details["public_fields"] = [field._asdict() for field in fields]
    return Result(appended.verdict, appended.reason, appended.warnings, details)
