"""The one redactor. Redact before cutting a text short, or half a secret slips through.

No pattern takes in a double quote or ends inside an escape, so JSON stays JSON.
"""

import base64
import codecs
import json
import os
import re
from collections.abc import Iterable
from urllib.parse import quote

REDACTED = "[redacted]"
SHORTEST_SECRET = 8
"""Anything shorter would match ordinary words."""

_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSW(OR)?D|(PRIVATE|ENCRYPT|ACCESS|SECRET)_KEY)$")
_PEM_BODY = r"(?:[A-Za-z0-9+/=:,\s]|-(?!-)|\\[rn])"

# Each is tried only on texts that hold its literal start, which is many times faster than
# one alternation over them all.
_PATTERNS = [
    (start, re.compile(pattern))
    for start, pattern in [
        ("gh", r"gh[pousr]_[A-Za-z0-9_]{20,}(?:\.[A-Za-z0-9_-]{8,}){0,2}"),
        ("ghs_", r"ghs_[0-9]+_[A-Za-z0-9_.-]{20,}"),
        ("github_pat_", r"github_pat_[A-Za-z0-9_]{20,}"),
        ("glpat-", r"glpat-[A-Za-z0-9_-]{20,}"),
        ("sk-", r"sk-(?:(?<![A-Za-z0-9-]...)|(?<=\\[nt]...))(?=[\w-]{0,200}[0-9])[\w-]{24,}"),
        ("k_live_", r"[sr]k_live_[A-Za-z0-9]{16,}"),
        ("whsec_", r"whsec_[A-Za-z0-9+/=]{24,}"),
        ("xox", r"xox[abprs]-[A-Za-z0-9-]{16,}"),
        ("IA", r"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9+/])(?<!EXAMPLE)"),
        ("AIza", r"AIza[A-Za-z0-9_-]{35}(?![A-Za-z0-9+/])"),
        ("npm_", r"npm_[A-Za-z0-9]{36}"),
        ("pypi-", r"pypi-AgE[A-Za-z0-9_-]{50,}"),
        (".eyJ", r"eyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{16,}"),
        (
            "PRIVATE KEY",
            rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY-----{_PEM_BODY}{{32,}}(-----END [A-Z ]+-----)?",
        ),
    ]
]
# Without control characters and undecodable bytes, or it would match now and then in a picture.
_URL_PASSWORD = re.compile(
    r"(://[^\s/:@\"\\]{0,100}:)(?![$<{\[%])[^\s/@\"\\\x00-\x1f\udc80-\udcff]{12,500}(?=@)"
)

_known: list[str] = []


def remember(*secrets: str) -> None:
    """Redacts these from now on, in this process, also as JSON, URLs and Basic auth spell them."""
    forms = set(_known)
    for secret in (each.strip() for each in secrets):
        if len(secret) >= SHORTEST_SECRET:
            forms |= {secret, json.dumps(secret)[1:-1], quote(secret, safe="")}
            for spelled in (secret, f"x-access-token:{secret}"):
                forms.add(base64.b64encode(spelled.encode()).decode().rstrip("="))
    _known[:] = sorted(forms, key=len, reverse=True)


def remember_environment(also: Iterable[str] = ()) -> None:
    """Every variable that is named like a secret, and those that the settings name."""
    remember(*(os.environ.get(name, "") for name in also))
    for name, value in os.environ.items():
        # A development password such as "postgres" is also a word that code needs.
        if name.endswith("_API_KEY") or (_SECRET_NAME.search(name) and len(value) >= 16):
            remember(value)


def redact_keys(text: str) -> str:
    """Only what is a credential beyond doubt, which is what may hold up a push."""
    if len(text) < SHORTEST_SECRET:
        return text
    for secret in _known:
        if secret in text:
            text = text.replace(secret, REDACTED)
    for start, pattern in _PATTERNS:
        if start in text:
            text = pattern.sub(REDACTED, text)
    return text


def keys_in(text: str) -> set[str]:
    """What `redact_keys` would remove."""
    found = {secret for secret in _known if secret in text}
    patterns = (pattern for start, pattern in _PATTERNS if start in text)
    return found | {match[0] for pattern in patterns for match in pattern.finditer(text)}


def redact(text: str) -> str:
    text = redact_keys(text)
    return _URL_PASSWORD.sub(rf"\1{REDACTED}", text) if "@" in text else text


def redact_file(data: bytes) -> bytes:
    """Of any type. A file that holds no secret stays as it is."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell saves logs.
        encoding, errors = "utf-16", "replace"
    else:
        encoding, errors = "utf-8", "surrogateescape"
    text = data.decode(encoding, errors)
    redacted = redact(text)
    return data if redacted == text else redacted.encode(encoding, errors)
