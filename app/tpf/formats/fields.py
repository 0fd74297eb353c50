"""Describes a record class as columns, and finds those columns among a file's."""

import dataclasses
import re
import types
import typing
import unicodedata
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args, get_origin

import pydantic
from pydantic.fields import FieldInfo

from tpf.formats.faults import Faults, listed, shown

_KINDS: dict[Any, str] = {bool: "bool", int: "int", Decimal: "decimal", float: "float"}
_KINDS |= {datetime: "datetime", date: "date", str: "text", bytes: "bytes"}
_KINDS |= dict.fromkeys((pydantic.AwareDatetime, pydantic.NaiveDatetime), "datetime")
_KINDS |= dict.fromkeys((pydantic.PastDatetime, pydantic.FutureDatetime), "datetime")
_KINDS |= dict.fromkeys((pydantic.PastDate, pydantic.FutureDate), "date")
_OWN_PARSERS = (pydantic.BeforeValidator, pydantic.PlainValidator, pydantic.WrapValidator)


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    kind: str
    """text, int, decimal, float, bool, date, datetime, bytes or json; `other` is left as text."""
    nullable: bool = True
    required: bool = False
    aliases: tuple[str, ...] = ()
    annotation: Any = None
    """The declared type, less None and `Annotated`."""
    constraints: tuple[Any, ...] = ()

    @property
    def key(self) -> str:
        """What the class's validator calls it."""
        return self.aliases[0] if self.aliases else self.name


def is_record_class(cls: Any) -> bool:
    return isinstance(cls, type) and (
        issubclass(cls, pydantic.BaseModel) or dataclasses.is_dataclass(cls)
    )


def config_of(cls: Any) -> dict[str, Any]:
    config = dict(getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {}))
    # A type declared in YAML refuses a step's mistyped key, but a file may bring other columns.
    if config.get("extra") == "ignore" or any(c.__module__.startswith("tpf.") for c in cls.__mro__):
        config.pop("extra", None)
    return config


@lru_cache(1024)
def field_infos(cls: Any) -> dict[str, FieldInfo]:
    if issubclass(cls, pydantic.BaseModel):
        cls.model_rebuild(raise_errors=False)
    if (known := getattr(cls, "__pydantic_fields__", None)) is not None:
        return dict(known)
    hints = typing.get_type_hints(cls, include_extras=True)
    return {
        field.name: FieldInfo.from_annotated_attribute(hints[field.name], field)
        for field in dataclasses.fields(cls)
    }


@lru_cache(1024)
def fields_of(cls: Any) -> tuple[Field, ...]:
    decorators = getattr(cls, "__pydantic_decorators__", None)
    validators = decorators.field_validators.values() if decorators else ()
    self_parsed = {name for v in validators if v.info.mode != "after" for name in v.info.fields}
    fields = []
    for name, info in field_infos(cls).items():
        annotation, nullable, constraints = unwrap(info.annotation)
        constraints = (*info.metadata, *constraints)
        own = {name, "*"} & self_parsed or any(isinstance(c, _OWN_PARSERS) for c in constraints)
        alias = info.validation_alias or info.alias
        aliases = tuple(a for a in getattr(alias, "choices", [alias]) if isinstance(a, str))
        kind = "other" if own else _kind(annotation)
        fields.append(
            Field(name, kind, nullable, info.is_required(), aliases, annotation, constraints)
        )
    return tuple(fields)


def unwrap(annotation: Any) -> tuple[Any, bool, tuple[Any, ...]]:
    """The bare type, whether it takes None, and what `Annotated` adds to it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        bare, nullable, more = unwrap(arguments[0])
        added = [each for extra in arguments[1:] for each in getattr(extra, "metadata", [extra])]
        return bare, nullable, (*more, *added)
    if origin in (typing.Union, types.UnionType) and type(None) in arguments:
        others = tuple(each for each in arguments if each is not type(None))
        bare, _, more = unwrap(typing.Union[others])  # noqa: UP007
        return bare, True, more
    if inner := getattr(annotation, "__supertype__", getattr(annotation, "__value__", None)):
        return unwrap(inner)
    return annotation, annotation is Any, ()


def _kind(annotation: Any) -> str:
    origin = get_origin(annotation) or annotation
    if origin is Literal or (isinstance(origin, type) and issubclass(origin, Enum)):
        values = get_args(annotation) or [member.value for member in annotation]
        return "int" if all(type(value) is int for value in values) else "other"
    if origin in (typing.Union, types.UnionType):
        kinds = {_kind(unwrap(each)[0]) for each in get_args(annotation)}
        if kinds <= {"int", "decimal", "float"}:
            return "decimal" if "decimal" in kinds else "float"
        return "datetime" if kinds == {"date", "datetime"} else "other"
    if origin in _KINDS:
        return _KINDS[origin]
    nested = isinstance(origin, type) and issubclass(origin, (Mapping, Sequence, AbstractSet))
    return (
        "json" if is_record_class(origin) or (nested and not issubclass(origin, str)) else "other"
    )


@lru_cache(4096)
def folded(name: str) -> str:
    """A column's name less its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", name).casefold())


def wanted_columns(fields: Sequence[Field], expected: Sequence[str]) -> list[Field]:
    return [*fields, *(Field(name, "text", required=True) for name in expected)]


def positions_of(fields: Sequence[Field], names: Sequence[str]) -> list[list[int]]:
    """For each field, the positions of the names that could mean it."""
    by_fold: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        by_fold.setdefault(folded(name), []).append(position)
    found = []
    for field in fields:
        spellings = dict.fromkeys(map(folded, (*field.aliases, field.name)))
        found.append(next((by_fold[each] for each in spellings if each in by_fold), []))
    # Fields such as `a_b` and `ab` differ only in what folding drops: exact names tell them apart.
    claims: dict[int, set[str]] = {}
    for field, positions in zip(fields, found, strict=True):
        if positions and field.annotation is not None:
            claims.setdefault(positions[0], set()).add(field.name)
    return [
        [p for p in positions if names[p] in (field.name, *field.aliases)]
        if positions and len(claims.get(positions[0], ())) > 1
        else positions
        for field, positions in zip(fields, found, strict=True)
    ]


def column_problem(fields: Sequence[Field], names: Sequence[str]) -> str | None:
    """What keeps these columns from supplying the fields."""
    missing: dict[str, str] = {}
    for field, positions in zip(fields, positions_of(fields, names), strict=True):
        if len(positions) > 1:
            return f"the column {shown(field.key)} appears {len(positions)} times. Keep one."
        if field.required and not positions:
            missing.setdefault(folded(field.key), field.key)
    if not missing:
        return None
    absent = listed(list(missing.values()))
    what = f"the column {absent} is" if len(missing) == 1 else f"the columns {absent} are"
    return f"{what} missing. Found {listed(list(names)) or 'none'}."


def check_columns(fields: Sequence[Field], names: list[str], faults: Faults, line: int = 0) -> None:
    if len(names) > faults.limits.max_columns:
        raise faults.past("max_columns", "the number of columns", line)
    if problem := column_problem(fields, names):
        raise faults.error(problem, line)
