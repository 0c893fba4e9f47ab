"""The one definition of a secret: in text, in records and in file names."""

import codecs
import io
import json
import os
import re
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any
lazy import gzip
lazy import zlib

from pydantic import BaseModel
lazy import polars as pl

REDACTION_MARKER = "[redacted]"
_MIN_SECRET_LENGTH = 8  # a shorter value, such as `true`, also occurs in unrelated text
_SECRET_NAME = re.compile(
    r"(API|ACCESS|PRIVATE)_?KEY(?![A-Z])|TOKEN(?![A-Z])|SECRET|PASSW(OR)?D|CREDENTIAL|_PAT$|_DSN$",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?[\d.,_]+(e[-+]?\d+)?[a-z]{0,2}", re.IGNORECASE)
_KEYWORDS = ("true", "false", "none", "null")
_PLAIN_WORD = re.compile(r"[a-z]{1,15}")
# Published token formats, as {prefix: pattern of the rest}. A search for a prefix is much faster
# than one for the pattern, and most text contains none.
_TOKEN_FORMATS = {
    "sk-": r"(?=[a-z-]*[A-Z\d])[\w-]{20,}",
    "sk_live_": r"\w{16,}",
    "rk_live_": r"\w{16,}",
    **{f"gh{letter}_": r"\w{20,}" for letter in "pousr"},
    "github_pat_": r"\w{20,}",
    "glpat-": r"[\w-]{20,}",
    "xox": r"[abprs]-[\w-]{10,}",
    "AKIA": r"[A-Z0-9]{16}",
    "ASIA": r"[A-Z0-9]{16}",
    "AIza": r"[\w-]{35}",
    "hf_": r"[A-Za-z0-9]{30,}",
    "npm_": r"[A-Za-z0-9]{30,}",
    "pypi-AgE": r"[\w-]{50,}",
    "eyJ": r"[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",
}
# {literal that every match contains or follows: pattern}. A token also starts after an escaped
# line feed in JSON, and after a terminal colour code.
_SECRET_PATTERNS = {
    "PRIVATE KEY-----": (
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w\s+/=:,]|\\+[nr]|-(?!----))*"
        r"(-----END [A-Z ]*-----)?"
    ),
    "Bearer ": r"(?<=Bearer )[\w.~+/=-]{16,}",
    "ion: Basic ": r"(?<=ion: Basic )[\w+/=]{8,}",
    "://": r"(?<=[a-z\d]://)[^\s/:@\"\\]*:[^\s/@\"\\]+(?=@)",
} | {
    prefix: rf"(?:\b|(?<=\\[nrt])|(?<=\dm)){prefix}{rest}"
    for prefix, rest in _TOKEN_FORMATS.items()
}
# `NAME=value` as in an environment dump, a command-line option, a URL query or .npmrc. A value
# that is a path, a variable reference, a call or a subscript does not match.
_ASSIGNMENT = re.compile(
    r"(?P<name>(?<![A-Z_])[A-Z][A-Z\d_]{2,80}|(?:[?&]|--|:_)[\w-]{3,40})=(?P<quote>\\?[\"']?)"
    r"(?P<value>[\w+][\w+/=.~@!#%^*:-]{3,}+)(?![(\[])"
)
_NAME_FRAGMENTS = ("key", "token", "secret", "passw", "credential", "_pat=", "_dsn=")
_ANY_LITERAL = "|".join(_SECRET_PATTERNS)
_MAX_GZIP_BYTES = 256_000_000  # decompressed, as for result files
_LONG_TEXT_LENGTH = 16_000
_SEARCH_BLOCK_LENGTH = 4_000_000
_MAX_LITERAL_LENGTH = max(map(len, (*_SECRET_PATTERNS, *_NAME_FRAGMENTS)))
_CREDENTIAL_HINT = re.compile(
    rb"token|passw|secret|auth|key|credential|@[\w.-]+[:/.]|://\S*\?", re.IGNORECASE
)
_SECRET_FILE = re.compile(
    r"(^|/)(\.(aws|ssh|gnupg|kube)/.*|\.docker/config\.json|\.env(rc|[._-][^/]*)?|\.dev\.vars"
    r"|[._]netrc|\.(npmrc|pypirc|pgpass|htpasswd|git-credentials)|id_(rsa|dsa|ecdsa|ed25519)(_sk)?"
    r"|\.?(secrets?|credentials?)(\.(json|toml|ya?ml|ini|txt|xml))?|kubeconfig"
    r"|(service[_-]?account|client_secret)[^/]*\.json"
    r"|[^/]*\.(env|pem|key|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate(\.backup)?))$",
    re.IGNORECASE,
)
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")


class Redactor:
    """Masks known token formats, secret assignments and the values of secret variables.

    The environment is read once, on construction.
    """

    def __init__(self) -> None:
        values = {
            value
            for name, value in os.environ.items()
            if len(value) >= _MIN_SECRET_LENGTH
            and _is_secret_assignment(name, value)
            and not os.path.lexists(value)
        }
        self._words = {value for value in values if _PLAIN_WORD.fullmatch(value)}
        values -= self._words
        values |= {json.dumps(value)[1:-1] for value in values}
        self._values = sorted(values, key=len, reverse=True)

    def redact_text(self, text: str) -> str:
        text = self.redact_identifier(text)
        for word in self._words:
            if word in text:
                text = re.sub(rf"(?:\b|(?<=\\n)){word}\b", REDACTION_MARKER, text)
        return text

    def redact_identifier(self, text: str) -> str:
        """Like `redact_text`, but a password that is a plain word, such as `postgres`, stays.

        Masking it in a metric's name would split the metric's history and disclose the password.
        """
        for value in self._values:
            text = text.replace(value, REDACTION_MARKER)
        if len(text) > _LONG_TEXT_LENGTH and not _contains_secret_literal(text):
            return text
        for literal, pattern in _SECRET_PATTERNS.items():
            if literal in text:
                text = re.sub(pattern, REDACTION_MARKER, text)
        if "=" in text:
            lowercase = text.lower()
            if any(fragment in lowercase for fragment in _NAME_FRAGMENTS):
                text = _ASSIGNMENT.sub(_mask_assignment, text)
        return text

    def redact_bytes(self, content: bytes) -> bytes:
        """Content without a secret is returned unchanged. It may be gzip data or UTF-16 text."""
        with suppress(OSError, EOFError, zlib.error, UnicodeError):
            if content.startswith(b"\x1f\x8b"):
                original = gzip.GzipFile(fileobj=io.BytesIO(content)).read(_MAX_GZIP_BYTES)
                redacted = self.redact_bytes(original)
                return content if redacted == original else gzip.compress(redacted, mtime=0)
            if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                return self._redact_encoded(content, "utf-16", "strict")
        return self._redact_encoded(content, "utf-8", "surrogateescape")

    def redact_value(self, value: Any) -> Any:
        """Redact every string in a record or a JSON value, and escape lone surrogates."""
        if isinstance(value, str):
            text = self.redact_text(value) if " " in value else self.redact_identifier(value)
            return text.encode(errors="backslashreplace").decode()
        if isinstance(value, BaseModel):
            return self.redact_record(value)
        if isinstance(value, dict):
            return {self.redact_value(key): self.redact_value(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(self.redact_value, value))
        return value

    def redact_record[T: BaseModel](self, record: T) -> T:
        """`record` itself if it holds no secret, otherwise a redacted copy."""
        if self.serialize_if_clean(record):
            return record
        redacted = {name: self.redact_value(value) for name, value in record}
        changes = {
            name: value for name, value in redacted.items() if value != getattr(record, name)
        }
        return record.model_copy(update=changes)

    def serialize_if_clean(self, record: BaseModel) -> str | None:
        """The JSON of `record`, or None if it needs redaction.

        One search of the JSON is far cheaper than one for each field.
        """
        try:
            text = record.model_dump_json()
        except ValueError:  # a lone surrogate, from a name that the system could not decode
            return None
        return text if self.redact_text(text) == text else None

    def _redact_encoded(self, content: bytes, encoding: str, errors: str) -> bytes:
        text = content.decode(encoding, errors)
        redacted = self.redact_text(text)
        return content if redacted == text else redacted.encode(encoding, errors)


def redact(text: str) -> str:
    return Redactor().redact_text(text)


def redact_bytes(content: bytes) -> bytes:
    return Redactor().redact_bytes(content)


def redact_json(value: Any) -> Any:
    return Redactor().redact_value(value)


def redact_home_directory(text: str) -> str:
    """Replace the user's home directory with `~`. Other paths under /home may be URL paths."""
    home = Path.home()
    return re.sub(rf"(?<![\w.-]){re.escape(str(home))}(?![\w-])", "~", text) if home.name else text


def may_contain_credentials(content: bytes) -> bool:
    """Whether to withhold a tool's settings file. Unlike `redact`, it prefers false positives."""
    return bool(_CREDENTIAL_HINT.search(content)) or redact_bytes(content) != content


def is_secret_file(path: str | PurePath) -> bool:
    """Whether a relative path is one where secrets are conventionally kept, such as `.env`."""
    name = PurePath(path).as_posix()
    return bool(_SECRET_FILE.search(name)) and not name.lower().endswith(_TEMPLATE_SUFFIXES)


def _is_secret_assignment(name: str, value: str) -> bool:
    name = name.upper().replace("-", "_")
    if value.lower() in _KEYWORDS or (_NUMBER.fullmatch(value) and "PASSW" not in name):
        return False
    if name.endswith("_KEY") and len(value) >= 16 and re.search(r"\d", value):
        return True  # unlike SORT_KEY=timestamp
    return bool(_SECRET_NAME.search(name))


def _contains_secret_literal(text: str) -> bool:
    """One pass of Rust's regex engine, which is faster than one search for each literal."""
    pattern = _ANY_LITERAL + (f"|(?i-u:{'|'.join(_NAME_FRAGMENTS)})" if "=" in text else "")
    for start in range(0, len(text), _SEARCH_BLOCK_LENGTH):  # polars copies what it searches
        block = text[start : start + _SEARCH_BLOCK_LENGTH + _MAX_LITERAL_LENGTH]
        series = pl.Series([block if block.isascii() else block.encode(errors="replace").decode()])
        if series.str.contains(pattern).item():
            return True
    return False


def _mask_assignment(match: re.Match[str]) -> str:
    name, quote, value = match.group("name", "quote", "value")
    if _is_secret_assignment(name, value):
        return f"{name}={quote}{REDACTION_MARKER}"
    return f"{name}={quote}{_ASSIGNMENT.sub(_mask_assignment, value)}"
