"""Chooses Arrow types that hold Python values unaltered, and moves values in and out of them.

While values are still being seen, `decimal256` carries the digits that they need. `settled` turns
that into the type that is written.
"""

from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import reduce
from typing import Any, get_args, get_origin

import pyarrow as pa
from pyarrow import types

from tpf.formats.fields import Field, fields_of, is_record_class, unwrap
from tpf.formats.rendering import as_text, written_names
from tpf.model.errors import InvalidData

PRECISION = 38
NAIVE, AWARE = pa.timestamp("us"), pa.timestamp("us", "UTC")
_SIMPLE = {str: pa.string(), bool: pa.bool_(), float: pa.float64(), bytes: pa.binary()}
_SIMPLE |= {date: pa.date32(), int: pa.int64()}
# An object with more keys than this is a lookup table, and is kept as JSON text.
_MAX_STRUCT_FIELDS = 1000


def declared_types(classes: Sequence[type]) -> dict[str, pa.DataType]:
    """The least type of each column. Values may widen it, and fill in what is `null`."""
    found: dict[str, pa.DataType] = {}
    for cls in classes:
        for name, kind in _class_types(cls, ()).items():
            found[name] = widen(found.get(name, pa.null()), kind)
    return found


def _class_types(cls: Any, within: tuple[Any, ...]) -> dict[str, pa.DataType]:
    if not is_record_class(cls):
        return {}
    fields = {field.name: field for field in fields_of(cls)}
    # A serializer may give a field any type.
    custom = getattr(getattr(cls, "__pydantic_decorators__", None), "field_serializers", {})
    free = {name for serializer in custom.values() for name in serializer.info.fields}
    return {
        written: _field_type(fields[name], (*within, cls))
        if name in fields and not {name, "*"} & free
        else pa.null()
        for name, written in written_names(cls).items()
    }


def _field_type(field: Field, within: tuple[Any, ...]) -> pa.DataType:
    annotation = field.annotation
    if annotation is Decimal:
        places = [getattr(each, "decimal_places", None) or 0 for each in field.constraints]
        return decimal_type(1, max(places, default=0))
    if field.kind == "datetime" and len(within) == 1:
        return NAIVE
    if get_origin(annotation) in (list, set, frozenset, Sequence) and get_args(annotation):
        inner, _, constraints = unwrap(get_args(annotation)[0])
        return pa.list_(
            _field_type(Field("", "", annotation=inner, constraints=constraints), within)
        )
    if is_record_class(annotation) and annotation not in within:
        return pa.struct(_class_types(annotation, within))
    return _SIMPLE.get(annotation, pa.null())


def decimal_type(whole_digits: int, scale: int) -> pa.DataType:
    digits = max(whole_digits, 1) + scale
    return pa.decimal256(digits, scale) if digits <= PRECISION else pa.string()


def type_of(values: Sequence[Any]) -> pa.DataType:
    """The narrowest type for these plain values."""
    kinds = set(map(type, values)) - {type(None)}
    found = (_type_of_all(kind, [v for v in values if type(v) is kind]) for kind in kinds)
    if kinds == {int, Decimal}:
        return _type_of_all(Decimal, [Decimal(v) for v in values if v is not None])
    return reduce(widen, found, pa.null())


def type_in(array: pa.Array) -> pa.DataType:
    """The array's type, with `null` wherever it has no value, as `type_of` would give it."""
    if array.null_count == len(array):
        return pa.null()
    if types.is_list(array.type):
        return pa.list_(type_in(array.flatten()))
    if types.is_struct(array.type):
        inner = zip(array.type, array.flatten(), strict=True)
        return pa.struct([(field.name, type_in(values)) for field, values in inner])
    return array.type


def _type_of_all(kind: type, values: list[Any]) -> pa.DataType:
    if kind is int and not -(2**63) <= min(values) <= max(values) < 2**63:
        return _type_of_all(Decimal, list(map(Decimal, values)))
    if kind is Decimal:
        if not all(map(Decimal.is_finite, values)):
            return pa.string()
        scale = max(0, -min(value.as_tuple().exponent for value in values))
        return decimal_type(max(map(Decimal.adjusted, values)) + 1, scale)
    if kind is datetime:
        return reduce(widen, {AWARE if value.tzinfo else NAIVE for value in values})
    if kind is time:
        return pa.string() if any(value.tzinfo for value in values) else pa.time64("us")
    if kind is list:
        return pa.list_(type_of([each for value in values for each in value]))
    if kind is dict:
        keys = dict.fromkeys(key for value in values for key in value)
        if len(keys) > _MAX_STRUCT_FIELDS:
            return pa.string()
        return pa.struct({key: type_of([value.get(key) for value in values]) for key in keys})
    return _SIMPLE.get(kind, pa.string())


def widen(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """A type that holds the values of both. Text holds anything."""
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    both = one, other
    if all(map(types.is_integer, both)) and pa.uint64() not in both:
        return pa.int64()
    if all(types.is_integer(each) or types.is_floating(each) for each in both) and any(
        map(types.is_floating, both)
    ):
        return pa.float64()
    if all(types.is_integer(each) or types.is_decimal(each) for each in both):
        scale = max(getattr(each, "scale", 0) for each in both)
        return decimal_type(max(map(_whole_digits, both)), scale)
    if all(map(types.is_timestamp, both)) and bool(one.tz) == bool(other.tz):
        return pa.timestamp("ns" if "ns" in (one.unit, other.unit) else "us", one.tz and "UTC")
    if all(types.is_list(each) or types.is_large_list(each) for each in both):
        return pa.list_(widen(one.value_type, other.value_type))
    if all(map(types.is_struct, both)):
        fields = {field.name: field.type for field in one}
        for field in other:
            fields[field.name] = widen(fields.get(field.name, pa.null()), field.type)
        return pa.struct(fields) if len(fields) <= _MAX_STRUCT_FIELDS else pa.string()
    return pa.string()


def _whole_digits(kind: pa.DataType) -> int:
    if types.is_integer(kind):
        return 20
    # A settled decimal has spare digits. If it turns out to use them, the cast says so.
    digits: int = kind.precision - kind.scale
    return digits if types.is_decimal256(kind) else min(digits, 20)


def settled(kind: pa.DataType) -> pa.DataType:
    if types.is_decimal256(kind):
        return pa.decimal128(PRECISION, kind.scale) if kind.precision <= PRECISION else pa.string()
    if types.is_list(kind):
        return pa.list_(settled(kind.value_type))
    if types.is_struct(kind) and kind.num_fields:
        return pa.struct({field.name: settled(field.type) for field in kind})
    return pa.string() if types.is_null(kind) or types.is_struct(kind) else kind


def as_array(name: str, values: Any, kind: pa.DataType) -> pa.Array:
    """A list or an array as `kind`, which was widened to hold it."""
    try:
        if isinstance(values, pa.Array):
            if values.type == kind:
                return values
            if not types.is_nested(values.type) and not types.is_string(kind):
                return values.cast(kind)
            values = values.to_pylist()
        return pa.array([_fit(value, kind) for value in values] if _refits(kind) else values, kind)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InvalidData(
            f'The column "{name}" has a value that {kind} cannot hold: {error}'
        ) from None


def _refits(kind: pa.DataType) -> bool:
    return bool(types.is_string(kind) or types.is_nested(kind))


def _fit(value: Any, kind: pa.DataType) -> Any:
    if value is None or type(value) is str:
        return value
    if types.is_string(kind):
        return as_text(value)
    if types.is_list(kind):
        inner = kind.value_type
        return [_fit(each, inner) for each in value]
    if types.is_struct(kind):
        return {key: _fit(each, kind.field(key).type) for key, each in value.items()}
    return value


def python_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    names, columns = batch.schema.names, []
    for name, column in zip(names, batch.columns, strict=True):
        try:
            maps = {"maps_as_pydicts": "strict"} if "map<" in str(column.type) else {}
            columns.append(column.to_pylist(**maps))
        except (ValueError, OverflowError, KeyError) as error:
            raise InvalidData(
                f'The column "{name}" ({column.type}) has a value that Python cannot hold '
                f"exactly: {error}"
            ) from None
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
