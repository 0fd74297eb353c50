"""Finds where a value that was read back differs from the one that was written."""

import dataclasses
from typing import Any

from pydantic import BaseModel


def difference(written: Any, read: Any, path: str = "") -> str | None:
    """Says what changed, without the values. Unlike `==`, it takes NaN to equal itself."""
    before, after = _parts(written), _parts(read)
    where = f'"{path}"' if path else "it"
    if before is None or after is None:
        if written == read or (written != written and read != read):
            return None
    elif before.keys() == after.keys() and _same_kind(written, read):
        found = (difference(before[k], after[k], f"{path}.{k}".lstrip(".")) for k in before)
        return next(filter(None, found), None)
    if type(written) is type(read):
        return f"{where} would come back changed"
    return f"{where} would come back as {type(read).__name__}, not {type(written).__name__}"


def _same_kind(written: Any, read: Any) -> bool:
    """A tuple that comes back as a list has lost nothing; a record of another class has."""
    return type(written) is type(read) or (
        isinstance(written, list | tuple) and isinstance(read, list | tuple)
    )


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, BaseModel):
        return {**dict(value), **(value.__pydantic_private__ or {})}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return value
    return dict(enumerate(value)) if isinstance(value, list | tuple) else None
