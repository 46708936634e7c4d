"""What each kind of log shows, and the values that a public one refuses until they are allowed.

This catches mistakes, by the form of a value. It knows no name, address or secret of another form.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from capsuleverify.capsule.findings import Finding
from capsuleverify.present.card import Path, spell_path

from ..errors import CapsulelogError

WHAT_IS_PUBLIC = (
    "This log is public: anyone can read, copy and keep every field of every capsule, with its "
    "signers' keys and the time at which it was logged. A digest hides only a value that cannot be "
    "guessed. `capsulelog seal` blinds its own, but with other producers' anyone can test guesses "
    "at an amount, a name or an address. A log that is started with `init --private` shows no "
    "field."
)
WHAT_A_PRIVATE_LOG_SHOWS = (
    "This log is private: it shows no field of any capsule. Anyone can still read each capsule's "
    "id, which others it links to and how, its signers' keys, the time at which it was logged, and "
    "your notices. Whoever can guess a whole capsule can confirm that by its id. Back up your "
    "ledger, since the log has no copy of the texts."
)

_ADVICE = "to make that public for ever, name the field in allow_fields or --allow-field"
_MOST_FINDINGS = 20
_PRIVATE_KEY = "a private key"

_VERSION = r"v?\d+\.\d|v\d+\b|\dx\.|[\d-]{1,20}\.(?:alpha|beta|dev|final|post|pre|preview|rc)\b"
_DOMAIN = rf"(?!{_VERSION})(?:[\w-]{{1,63}}\.){{1,8}}[^\W\d_]{{2,63}}(?![^\W_])"

# Each form starts with a character that is rare in a capsule, and looks back for what precedes it.
# That lets a search skip all the others, digests above all.
_FORMS = {
    "a password in a URL": [r"//[^\s/:@\"]{0,200}:[^\s/@\"]{1,200}@"],
    "an email address": [
        rf"@(?<=[\w+'-]@)(?<!\bgit@){_DOMAIN}",
        rf"%(?<=\w%)40{_DOMAIN}",
    ],
    _PRIVATE_KEY: [
        r"PRIVATE KEY(?: BLOCK)?-----",
        r"PRIVATE\+KEY\+",
        r"PuTTY-User-Key-File-",
        r"AGE-SECRET-KEY-1",
    ],
    "an access token": [
        r"A(?<![A-Z0-9]A)[KS]IA[A-Z2-7]{16}\b",  # AWS
        r"AIza[\w-]{35}",  # Google
        r"\.(?<=\bya29\.)[\w-]{30}",
        r"_(?<=gh[opsur]_)[A-Za-z0-9]{36}",  # GitHub
        r"_(?<=github_)pat_\w{30}",
        r"-(?<=glpat-)[\w-]{20}",  # GitLab
        r"-(?<=xox[abeprs]-)\d[\w-]{9}",  # Slack
        r"/(?<=hooks\.slack\.com/)services/T\w{1,20}/B",
        r"_(?<=\b[rs]k_)(?:live|test)_[A-Za-z0-9]{20}",  # Stripe
        r"_(?<=whsec_)[A-Za-z0-9]{24}",
        r"-(?<=\bsk-)(?:(?:admin|ant|or|proj|svcacct)-[\w-]{32}|[A-Za-z0-9]{32})",  # Model APIs
        r"_(?<=\bhf_)[A-Za-z]{34}",  # Hugging Face
        r"_(?<=\bnpm_)[A-Za-z0-9]{36}",
        r"-(?<=pypi-)AgE[\w-]{40}",
        r"\.(?<=\bSG\.)[\w-]{22}\.[\w-]{43}",  # SendGrid
        r"\.(?<=[\w-]{8}\.)eyJ[\w-]{8,}\.[\w-]{16}",  # A signed JSON Web Token
        r" (?<=[Bb]earer )(?=[\w.~+/-]{0,40}\d)[\w.~+/-]{20}",
    ],
}
_KINDS = {kind: re.compile("|".join(forms)) for kind, forms in _FORMS.items()}
_ANY_FORM = re.compile("|".join([*(kind.pattern for kind in _KINDS.values()), "kty"]))
_ESCAPE = re.compile(r"\\(?:u....|.)")


def what_is_public(*, private: bool) -> str:
    """What an operator must know before the first capsule goes in."""
    return WHAT_A_PRIVATE_LOG_SHOWS if private else WHAT_IS_PUBLIC


def kind_of(text: str) -> str | None:
    """What the text holds that should not be public, such as "an email address"."""
    if not _ANY_FORM.search(text):
        return None
    found = (kind for kind, form in _KINDS.items() if form.search(text))
    return next(found, _PRIVATE_KEY if _is_private_jwk(text) else None)


def _is_private_jwk(text: str) -> bool:
    """Whether the text has the members of a JSON Web Key that is secret."""
    return '"kty"' in text and re.search(r'"[dk]"\s*:', text) is not None


def field_of(path: Path) -> str:
    """A member's path, with `*` for any name that must not be repeated."""
    names = ("*" if isinstance(name, str) and kind_of(name) else name for name in path)
    return spell_path(tuple(names), numbered=False)


def sensitive_values(text: bytes) -> list[tuple[str, str]]:
    """The field and the kind of each such value, or member name, in a capsule's canonical JSON."""
    # Few capsules have one, so a single search decides whether to parse it at all.
    if not _ANY_FORM.search(_ESCAPE.sub(" ", text.decode())):
        return []
    return [(field_of(path), kind) for path, kind in _walk(json.loads(text), ())]


def _walk(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        if kind := kind_of(value):
            yield path, kind
    elif isinstance(value, list):
        for number, item in enumerate(value):
            yield from _walk(item, (*path, number))
    elif isinstance(value, dict):
        for name, item in value.items():
            secret = name in ("d", "k") and "kty" in value
            if kind := _PRIVATE_KEY if secret else kind_of(name):
                yield (*path, name), kind
            yield from _walk(item, (*path, name))


class Screen:
    """Refuses such values in every field but the allowed ones, and those within them."""

    def __init__(self, allowed: str | Iterable[str] = ()) -> None:
        given = [allowed] if isinstance(allowed, str) else allowed
        self.allowed = sorted({field.strip().replace("[]", "") for field in given})
        if "" in self.allowed:
            raise CapsulelogError("an allowed field is a member's path, as `--dry-run` spells it")

    def findings(self, text: bytes) -> list[Finding]:
        """What is wrong with a capsule, given as canonical JSON. None of them quotes a value."""
        return [
            Finding("field_sensitive", None, f"its field {field} holds {kind}; {_ADVICE}")
            for field, kind in dict.fromkeys(sensitive_values(text))
            if not self._allows(field.replace("[]", ""))
        ][:_MOST_FINDINGS]

    def _allows(self, field: str) -> bool:
        return any(f"{field}.".startswith(f"{allowed}.") for allowed in self.allowed)
