"""Renders output keys from a template, and refuses those that would leave the target."""

import re
from datetime import UTC
from string import Formatter
from typing import Any

from tpf.connectors.protocol import STAGING_PREFIX
from tpf.formats.unpacking import SUFFIXES
from tpf.model.claim import Claim
from tpf.model.errors import PermanentError

REPLACED = ".replaced/"
LONGEST_KEY = 1024

_BAD_CHARACTER = re.compile(r"[\x00-\x1f\\\ud800-\udfff]")
_BAD_PART = re.compile(rf"/(\.{{0,2}}/|{re.escape(STAGING_PREFIX)}|{re.escape(REPLACED)})")


def stem(key: str) -> str:
    """The key less its last extension."""
    dot = key.rfind(".")
    return key[:dot] if dot > key.rfind("/") + 1 else key


def with_extension(key: str, extension: str) -> str:
    """`a.csv` and `a.csv.gz` both lose their whole extension."""
    if key.lower().endswith(tuple(SUFFIXES.values())):
        key = stem(key)
    return stem(key) + extension


class Template:
    def __init__(self, text: str) -> None:
        self.text = text
        self._parts = list(Formatter().parse(text))
        self.fields = {field for _, field, _, _ in self._parts if field}
        self._periods = [
            (field, spec or "")
            for _, field, spec, _ in self._parts
            if field == "date" or field == "executionId"
        ]

    def render(self, claim: Claim, source: str, **values: Any) -> str:
        """`source` is the source key below its prefix."""
        key = ""
        for literal, field, spec, _ in self._parts:
            key += literal + _fill(field, spec or "", claim, source, values) if field else literal
        if (
            _BAD_CHARACTER.search(key)
            or _BAD_PART.search(f"/{key}/")
            or len(key.encode()) > LONGEST_KEY
        ):
            raise PermanentError(
                f"{key[:200]!a} cannot be an output key. A key is a relative path of at most "
                f"{LONGEST_KEY} bytes, with no empty part, '..', backslash or control character.",
                code="INVALID_KEY",
            )
        return key

    def period(self, claim: Claim) -> str:
        """Outputs named by date or by execution pile up: only those alike replace one another."""
        if not self._periods:
            return ""
        return "/".join([_fill(field, spec, claim, "", {}) for field, spec in self._periods])


def _fill(field: str, spec: str, claim: Claim, source: str, values: dict[str, Any]) -> str:
    if field in values:
        return format(values[field], spec or ("05d" if field == "part" else ""))
    if field == "date":
        return format(claim.created_at.astimezone(UTC), spec or "%Y-%m-%d")
    if field == "executionId":
        return format(str(claim.id), spec)
    return format(stem(source) if field == "sourceStem" else source, spec)
