"""Reads what an annotation says: its alternatives, their classes and their fields."""

import dataclasses
import inspect
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from tpf.pipeline.findings import loose


def unwrap(annotation: Any) -> Any:
    """The annotation less `Annotated`, `NewType` and `type` aliases."""
    while True:
        if get_origin(annotation) is Annotated:
            annotation = annotation.__origin__
        elif hasattr(annotation, "__supertype__"):
            annotation = annotation.__supertype__
        elif type(annotation).__name__ == "TypeAliasType":
            annotation = annotation.__value__
        elif isinstance(annotation, TypeVar):
            annotation = annotation.__bound__ or Any
        else:
            return NoneType if annotation is None else annotation


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union, None included; or else the annotation alone."""
    bare = unwrap(annotation)
    if get_origin(bare) in (Union, UnionType):
        return [found for member in get_args(bare) for found in alternatives(member)]
    return [bare]


def runtime_class(annotation: Any) -> type:
    """The class to test values against. `object` where none would do."""
    origin = get_origin(annotation) or annotation
    if origin is Literal:
        kinds = {type(value) for value in get_args(annotation)}
        return kinds.pop() if len(kinds) == 1 else object
    if origin is Any or not isinstance(origin, type) or getattr(origin, "_is_protocol", False):
        return object
    return dict if is_typed_dict(origin) else origin


def is_typed_dict(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "__required_keys__")


def field_types(annotation: Any) -> dict[str, Any] | None:
    """A record's attributes and their annotations, `Annotated` kept. None if it is no record."""
    record = get_origin(annotation) or annotation
    if not isinstance(record, type):
        return None
    if issubclass(record, BaseModel):
        return {name: info.rebuild_annotation() for name, info in record.model_fields.items()}
    if dataclasses.is_dataclass(record):
        names = [field.name for field in dataclasses.fields(record)]
    elif is_typed_dict(record) or (issubclass(record, tuple) and hasattr(record, "_fields")):
        names = list(getattr(record, "_fields", record.__annotations__))
    else:
        return None
    try:
        hints = get_type_hints(record, include_extras=True)
    except NameError:
        hints = {}
    return {name: hints.get(name, Any) for name in names}


def type_name(annotation: Any) -> str:
    members = alternatives(annotation)
    if len(members) > 1:
        return " | ".join(map(type_name, members))
    bare = members[0]
    if bare is NoneType:
        return "None"
    name = str(getattr(get_origin(bare) or bare, "__name__", bare))
    arguments = get_args(bare)
    return f"{name}[{', '.join(map(type_name, arguments))}]" if arguments else name


def attribute(record: Any, name: str) -> str | None:
    """The attribute that a name in YAML stands for, whatever its case, or by its alias."""
    fields = field_types(record) or {}
    if name in fields:
        return name
    aliases = {info.alias: own for own, info in getattr(record, "model_fields", {}).items()}
    alike = [own for own in fields if loose(own) == loose(name)]
    return aliases.get(name) or (alike[0] if len(alike) == 1 else None)


def mentioned(
    annotation: Any, path: str = "", seen: set[type] | None = None
) -> Iterator[tuple[str, type]]:
    """Every class in an annotation and in its fields, once, with the field that leads to it."""
    seen = set() if seen is None else seen
    for member in alternatives(annotation):
        cls = get_origin(member) or member
        if isinstance(cls, type) and cls not in seen:
            seen.add(cls)
            yield path, cls
            for name, field in (field_types(cls) or {}).items():
                yield from mentioned(field, f"{path}.{name}".lstrip("."), seen)
        for argument in get_args(member):
            yield from mentioned(argument, path, seen)


def required_fields(record: type) -> set[str]:
    """The attributes that have no default."""
    if issubclass(record, BaseModel):
        return {name for name, info in record.model_fields.items() if info.is_required()}
    parameters = inspect.signature(record).parameters.values()
    return {each.name for each in parameters if each.default is each.empty}
