"""Turns records into plain values, and values into exact text."""

import base64
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from json.encoder import encode_basestring
from typing import Any

from pydantic_core import to_jsonable_python

from tpf.formats.faults import listed, shown
from tpf.formats.fields import field_infos, is_record_class
from tpf.model.errors import InvalidData

_ONLY_TEXT = {str}
_PLAIN = {type(None), str, int, float, bool, Decimal, date, datetime, time, bytes}


def columns_of(classes: Sequence[type]) -> list[str]:
    """The columns of all these classes, in order of first appearance."""
    return list(dict.fromkeys(name for cls in classes for name in written_names(cls).values()))


@lru_cache(1024)
def written_names(cls: Any) -> dict[str, str]:
    """Each field that is written, and the name that it is written under."""
    if not is_record_class(cls):
        return {}
    infos = field_infos(cls).items()
    if not hasattr(cls, "__pydantic_serializer__"):
        return {name: name for name, _ in infos}
    names = {name: info.serialization_alias or name for name, info in infos if not info.exclude}
    computed = cls.__pydantic_decorators__.computed_fields
    return names | {name: field.info.alias or name for name, field in computed.items()}


def as_mapping(item: Any) -> Mapping[str, Any]:
    if isinstance(item, dict):
        if _ONLY_TEXT.issuperset(map(type, item)):
            return item
        named = {as_text(key): value for key, value in item.items()}
        if len(named) < len(item):
            raise InvalidData(f"Two of the keys {shown(list(item))} would be written alike.")
        return named
    if serializer := getattr(item, "__pydantic_serializer__", None):
        found = serializer.to_python(item, by_alias=True)
        if isinstance(found, dict):
            return found
    elif names := written_names(type(item)):  # type: ignore[arg-type]
        return {name: getattr(item, name) for name in names}
    elif isinstance(item, Mapping):
        return as_mapping(dict(item))
    raise InvalidData(
        f"A {type(item).__name__} cannot be written as a record. "
        "Return a model, a dataclass or a dict from the last step."
    )


def as_batches(item: Any) -> list[Any] | None:
    """None unless the item is an Arrow batch or table. It spares others the import of Arrow."""
    if type(item).__module__ != "pyarrow.lib":
        return None
    if len(set(item.schema.names)) < item.num_columns:
        raise InvalidData(f"A batch repeats a column's name: {listed(item.schema.names)}.")
    return item.to_batches() if hasattr(item, "to_batches") else [item]


def plain_record(record: Mapping[str, Any]) -> dict[str, Any]:
    if _PLAIN.issuperset(map(type, record.values())):
        return dict(record)
    return {name: plain(value) for name, value in record.items()}


def plain(value: Any) -> Any:
    """The value as scalars, lists and dicts alone."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=as_json)
    if isinstance(value, Mapping) or dataclasses.is_dataclass(value):
        return {key: plain(each) for key, each in as_mapping(value).items()}
    if serializer := getattr(value, "__pydantic_serializer__", None):
        return plain(serializer.to_python(value, by_alias=True))
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    try:
        # `item` is how a NumPy scalar becomes a Python one.
        return plain(value.item()) if hasattr(value, "dtype") else to_jsonable_python(value)
    except ValueError:
        raise InvalidData(
            f"{shown(value)}, a {type(value).__name__}, cannot be written. Convert it in a step."
        ) from None


def _decimal(value: Decimal) -> str:
    text = str(value)
    return f"{value:f}" if "E" in text and abs(value.adjusted()) < 100 else text


TEXT: dict[type, Callable[[Any], str]] = {
    type(None): lambda _: "",
    str: str,
    int: str,
    float: repr,
    bool: lambda value: "true" if value else "false",
    Decimal: _decimal,
    date: date.isoformat,
    datetime: datetime.isoformat,
    time: time.isoformat,
    bytes: lambda value: base64.b64encode(value).decode(),
}


def as_text(value: Any) -> str:
    value = plain(value)
    return TEXT.get(type(value), as_json)(value)


def as_json(value: Any) -> str:
    """Compact JSON in which a decimal is a number with all its digits."""
    return _JSON.get(type(value), _other_json)(value)


def json_object(record: Mapping[str, Any]) -> str:
    render = _JSON.get
    values = [render(type(value), _other_json)(value) for value in record.values()]
    return _object_template(tuple(record)) % tuple(values)


@lru_cache(64)
def _object_template(keys: tuple[str, ...]) -> str:
    return "{" + ",".join([encode_basestring(key).replace("%", "%%") + ":%s" for key in keys]) + "}"


def _other_json(value: Any) -> str:
    kind = type(value)
    return f'"{TEXT[kind](value)}"' if kind in TEXT else as_json(plain(value))


_JSON: dict[type, Callable[[Any], str]] = {
    type(None): lambda _: "null",
    str: encode_basestring,
    int: str,
    bool: TEXT[bool],
    # JSON has no NaN or infinity. As text they stay valid, and a float field reads them back.
    float: lambda value: repr(value) if math.isfinite(value) else f'"{value}"',
    Decimal: lambda value: _decimal(value) if value.is_finite() else f'"{value}"',
    date: lambda value: f'"{value.isoformat()}"',
    dict: lambda value: json_object(as_mapping(value)),
    list: lambda value: "[" + ",".join(map(as_json, value)) + "]",
}
