"""Arguments that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

Site = Annotated[str, Argument(metavar="SITE", help="A directory, or s3://bucket/prefix.")]
Log = Annotated[str, Argument(metavar="LOG", help="The log's URL or directory.")]
Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT...", help="Ledgers, files, folders, or - for standard input."),
]
Key = Annotated[
    str | None,
    Option(
        "--key",
        metavar="KEY",
        help="The log's key: a file, or ssh-agent:FINGERPRINT. Default: CAPSULELOG_KEY, then the "
        "configuration folder.",
    ),
]
Envelopes = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="Envelopes that are kept apart from their capsules."),
]
ProducerKeys = Annotated[
    list[str] | None,
    Option(
        "--producer-key",
        metavar="K",
        help="Accept only this signer: hex, or a PEM or JWK file. Repeats.",
    ),
]
AllowFields = Annotated[
    list[str] | None,
    Option(
        "--allow-field",
        metavar="FIELD",
        help="Publish email addresses, keys and tokens in this field. Repeats.",
    ),
]
ServiceKeys = Annotated[
    list[Path] | None,
    Option(
        "--service-key",
        metavar="FILE",
        help="Check receipts under these keys of another transparency service. Repeats.",
    ),
]
LogKey = Annotated[
    str | None,
    Option(metavar="VKEY", help="The log key that you trust. For a bundle: hex, PEM or JWK."),
]
Policy = Annotated[
    Path | None, Option(metavar="FILE", help="The logs and witnesses that you trust.")
]
Origin = Annotated[
    str | None,
    Option(metavar="TEXT", help="The checkpoint's first line, if it is not the key's name."),
]
Since = Annotated[
    Path | None,
    Option(
        metavar="CHECKPOINT", help="An earlier checkpoint or report, which the log must extend."
    ),
]
ReportFile = Annotated[
    Path | None, Option(metavar="FILE", help="Also write the result as one printable HTML file.")
]
WholeLog = Annotated[
    str | None,
    Argument(metavar="[LOG]", help="A URL, permalink or directory. Default: the policy's."),
]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Check on the workers of this Dask scheduler.")
]
AcceptWithheld = Annotated[
    bool, Option("--accept-withheld", help="Accept takedowns that have a notice, and no others.")
]
Texts = Annotated[
    list[str] | None,
    Option(metavar="INPUT", help="A ledger with the texts that the log does not show. Repeats."),
]
Disclose = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=FILE", help="NAME is input, output, request, response, reason or envelope."
    ),
]
ShownValues = Annotated[
    list[Path] | None,
    Option("--values", metavar="DIR", help="Show those of these raw values that are the action's."),
]
OtherActions = Annotated[
    bool, Option("--other-actions", help="Also show other actions that links join to this one.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Push = Annotated[
    bool, Option("--push/--no-push", help="SITE is in a git checkout: commit and push the change.")
]
PushOrNot = Annotated[
    bool | None,
    Option(
        "--push/--no-push",
        help="Whether to commit and push. One is needed if the checkout's upstream holds the log.",
    ),
]
Against = Annotated[
    list[str] | None,
    Option(metavar="LOG", help="Sign only if SITE extends this copy too. Repeats."),
]
FirstDeployment = Annotated[
    bool,
    Option("--first-deployment", help="The log has never been served, so its address is empty."),
]
Title = Annotated[str | None, Option(help="The site's title.")]
Github = Annotated[
    Path | None,
    Option(metavar="REPO_DIR", help="Also write a GitHub Pages workflow in this repository."),
]
Source = Annotated[
    str | None,
    Option(
        metavar="REQUIREMENT",
        help="With --github: the pinned capsulelog, for a workflow that installs it.",
    ),
]
Folder = Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to write.")]

Signing = dict[str, Any]
"""The options that every command which signs shares, as keywords for its function."""


def disclosed_files(given: list[str] | None) -> dict[str, str]:
    """Each `--disclose`, by its name. A file with no name is a Disclosure Envelope."""
    pairs = [item.split("=", 1) if "=" in item else ["envelope", item] for item in given or ()]
    if len(files := dict(pairs)) != len(pairs):
        raise BadParameter("each NAME can be disclosed once", param_hint="--disclose")
    return files


def _signing(
    *,
    key: Key = None,
    push: PushOrNot = None,
    against: Against = None,
    first_deployment: FirstDeployment = False,
) -> Signing:
    return {
        "key": key,
        "push": push,
        "against": against or (),
        "first_deployment": first_deployment,
    }


Command = Callable[..., None]


def sharing(name: str, options: Callable[..., object]) -> Callable[[Command], Command]:
    """Give a command the parameters of `options`. Its argument `name` is what that returns."""
    shared = inspect.signature(options).parameters

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.name != name]

        @wraps(command)
        def run(**given: Any) -> None:
            gathered = options(**{one: given.pop(one) for one in shared})
            command(**given, **{name: gathered})

        # Typer reads a command's options from these two.
        vars(run)["__signature__"] = inspect.Signature([*own, *shared.values()])
        run.__annotations__ = command.__annotations__ | options.__annotations__
        return run

    return decorate


signs = sharing("signing", _signing)
