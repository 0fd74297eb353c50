"""Binds Arrow columns to a record class, where that gives what validating each row would."""

import operator
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from tpf.formats.arrow_values import AWARE, NAIVE, PRECISION, declared_types, settled, widen
from tpf.formats.fields import Field, config_of, field_infos, fields_of, positions_of
from tpf.formats.rendering import written_names

_TAKES: dict[Any, Callable[[pa.DataType], bool]] = {
    str: lambda kind: kind in (pa.string(), pa.large_string()),
    int: types.is_signed_integer,
    Decimal: lambda kind: types.is_signed_integer(kind) or types.is_decimal128(kind),
    float: types.is_floating,
    bool: types.is_boolean,
    date: types.is_date32,
    datetime: lambda kind: kind in (NAIVE, AWARE),
}
_HARMLESS_CONFIG = {"title", "frozen", "alias_generator", "populate_by_name", "defer_build"}
_HARMLESS_CONFIG |= {"validate_by_name", "validate_by_alias", "use_attribute_docstrings"}
_HARMLESS_CONFIG |= {"protected_namespaces", "serialize_by_alias"}
_HOOKS = ("validators", "field_validators", "root_validators", "model_validators")
_HOOKS_OUT = ("field_serializers", "model_serializers", "computed_fields")


_BOUNDS = {"Ge": operator.ge, "Gt": operator.gt, "Le": operator.le, "Lt": operator.lt}


class Seen(NamedTuple):
    """What is known of a whole column."""

    kind: Any
    """Its Arrow type: `null` if it has no values, None if Arrow cannot read them."""
    has_nulls: bool
    extremes: Sequence[int]
    """The least and the greatest, of integers."""


def runs_no_code(model: Any) -> bool:
    """Whether the class is only a list of plainly typed fields."""
    decorators = getattr(model, "__pydantic_decorators__", None)
    return not (
        set(config_of(model)) - _HARMLESS_CONFIG
        or any(getattr(decorators, hook, None) for hook in (*_HOOKS, *_HOOKS_OUT))
        or hasattr(model, "__post_init__")
        or getattr(model, "__pydantic_post_init__", None)
        or getattr(model, "__pydantic_custom_init__", None)
        or len(written_names(model)) != len(fields_of(model))
        or not all(map(_is_plain, fields_of(model)))
    )


def _is_plain(field: Field) -> bool:
    bounds = _BOUNDS if field.annotation is int else ()
    return field.annotation in _TAKES and all(type(c).__name__ in bounds for c in field.constraints)


def _in_bounds(field: Field, values: Sequence[int]) -> bool:
    return all(
        _BOUNDS[type(bound).__name__](value, getattr(bound, type(bound).__name__.lower()))
        for bound in field.constraints
        for value in values
    )


class ArrowBinding:
    def __init__(self, model: Any, names: Sequence[str]) -> None:
        self._model, self._declared = model, declared_types([model])
        fields = fields_of(model)
        found = positions_of(fields, names)
        self._bound = [(f, at[0] if at else None) for f, at in zip(fields, found, strict=True)]

    def typed_positions(self) -> list[int]:
        return [at for field, at in self._bound if at is not None and field.kind != "text"]

    def fits(self, columns: Sequence[Seen], *, from_text: bool) -> bool:
        for field, at in self._bound:
            if at is None:
                if not field.nullable or field_infos(self._model)[field.name].default is not None:
                    return False
                continue
            kind, has_nulls, extremes = columns[at]
            is_text = from_text and field.kind == "text"
            if has_nulls and not field.nullable and not (is_text and field.required):
                return False
            if is_text or kind == pa.null():
                continue
            takes = _TAKES[Decimal if from_text and field.kind == "float" else field.annotation]
            if kind is None or not takes(kind) or not _in_bounds(field, extremes):
                return False
        return True

    def batch(
        self, columns: Sequence[pa.Array], kinds: Sequence[Any], *, from_text: bool
    ) -> pa.RecordBatch:
        arrays = []
        for (field, at), declared in zip(self._bound, self._declared.values(), strict=True):
            if at is None or columns[at].type == pa.null():
                arrays.append(pa.nulls(len(columns[0]), settled(declared)))
                continue
            kind = settled(declared)
            if field.kind == "datetime" and kinds[at] != pa.null():
                kind = kinds[at]
            elif field.kind == "decimal":
                kind = pa.decimal128(PRECISION, widen(declared, kinds[at]).scale)
            array = columns[at]
            # By way of text, since Arrow refuses to round a long integer.
            array = (array.cast(pa.string()) if from_text and kind == pa.float64() else array).cast(
                kind
            )
            empty_is_text = from_text and field.kind == "text" and not field.nullable
            arrays.append(array.fill_null("") if empty_is_text else array)
        return pa.RecordBatch.from_arrays(arrays, list(self._declared))
