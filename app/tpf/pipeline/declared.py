"""The types that a pipeline file can name: those it declares, and those its code mentions."""

import operator
import warnings
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from types import NoneType
from typing import Annotated, Any, get_args, get_origin
from uuid import UUID

from pydantic import Field, create_model

from tpf.model.context import TimedOut
from tpf.model.reference import PayloadRef
from tpf.model.referenceable import Referenceable
from tpf.pipeline.annotations import (
    alternatives,
    attribute,
    field_types,
    mentioned,
    runtime_class,
    type_name,
)
from tpf.pipeline.config.document import PipelineConfig
from tpf.pipeline.config.types import FieldConfig, TypeConfig
from tpf.pipeline.findings import Findings, Place, suggest
from tpf.pipeline.storage_schema import DeclaredRecord
from tpf.pipeline.user_code import Folder, Unusable

SCALARS: dict[str, Any] = {
    "string": str,
    "bool": bool,
    "int32": Annotated[int, Field(ge=-(2**31), lt=2**31)],
    "int64": Annotated[int, Field(ge=-(2**63), lt=2**63)],
    "float32": float,
    "float64": float,
    "decimal": Decimal,
    "uuid": UUID,
    "date": date,
    "time": time,
    "timestamp": datetime,
    "duration": timedelta,
    "bytes": bytes,
    "json": Any,
    "payload_ref": PayloadRef,
}
_OTHER_NAMES = {"str": str, "int": int, "float": float, "dict": dict, "TimedOut": TimedOut}


class TypeBook:
    """A declared type is the class of that name, if code mentions one, or else a new model."""

    def __init__(self, config: PipelineConfig, findings: Findings, folder: Folder) -> None:
        self._findings = findings
        self._folder = folder
        self.declared = config.messages | config.types
        self._sections = dict.fromkeys(config.messages, "messages")
        self._sections |= dict.fromkeys(config.types, "types")
        self._classes: dict[str, list[type]] = {}
        self._building: list[str] = []
        self.built: dict[str, Any] = {}
        self.tags: dict[type, str] = {}
        for name in config.messages.keys() & config.types.keys():
            findings.error(self.place(name), f'"{name}" is under both types and messages.')

    def place(self, name: str) -> Place:
        return self._sections[name], name

    def learn(self, annotation: Any) -> None:
        """Lets the pipeline file name the classes in this annotation."""
        for _, cls in mentioned(annotation):
            same_name = self._classes.setdefault(cls.__name__, [])
            if cls not in same_name:
                same_name.append(cls)

    def build(self) -> None:
        for name in self.declared:
            self._declared_type(name)

    def resolve(self, text: str) -> Any:
        """The annotation for a name, an import path, or several joined by `|`."""
        if "|" in text:
            return reduce(operator.or_, (self.resolve(part.strip()) for part in text.split("|")))
        if text in self.declared:
            return self._declared_type(text)
        if "." in text or ":" in text:
            found = self._folder.load(text)
            if not all(isinstance(get_origin(m) or m, type) for m in alternatives(found)):
                raise Unusable(f"{text} is not a type.", "Name a class or a union of classes.")
            return found
        classes = self._classes.get(text, [])
        if len(classes) > 1:
            raise Unusable(f'several classes are called "{text}".', "Give its import path.")
        known = {**SCALARS, **_OTHER_NAMES}
        if classes or text in known:
            return known.get(text) or classes[0]
        if any(self._findings.is_damaged((section, text)) for section in ("types", "messages")):
            return Any
        if unions := self._folder.unions(text):
            return unions[0]
        for failure in self._folder.failed.values():
            raise failure  # The name may well be in the module that did not load.
        raise Unusable(
            f'there is no type "{text}".', suggest(text, [*self.declared, *self._classes, *known])
        )

    def _declared_type(self, name: str) -> Any:
        if name in self._building:
            raise Unusable(f'"{name}" contains itself.', "Write a recursive type as a class.")
        if name not in self.built:
            self._building.append(name)
            declared = self.declared[name]
            make = self._union if declared.variants else self._record
            self.built[name] = make(name, declared)
            self._building.pop()
        return self.built[name]

    def _part(self, place: Place, text: str) -> Any:
        try:
            return self.resolve(text)
        except Unusable as problem:
            self._findings.error(place, *problem.args)
            return Any

    def _union(self, name: str, declared: TypeConfig) -> Any:
        members = []
        for tag, text in declared.variants.items():
            place = (*self.place(name), "variants", tag)
            members.append(member := self._part(place, text))
            if member is not Any and self.tags.setdefault(member, tag) != tag:
                message = f'{text} already has the tag "{self.tags[member]}".'
                self._findings.error(place, message, "Give each variant one tag and its own type.")
        return reduce(operator.or_, members)

    def _record(self, name: str, declared: TypeConfig) -> Any:
        fields: dict[str, Any] = {}
        numbers = [field.number for field in declared.fields]
        for index, field in enumerate(declared.fields):
            place = (*self.place(name), "fields", index)
            if field.name in fields or (field.number and field.number in numbers[:index]):
                self._findings.error(place, f'"{field.name}" repeats a name or number in {name}.')
            elif field.name.startswith(("_", "model_")) or not field.name:
                self._findings.error(place, "a field's name cannot start with _ or model_.")
            else:
                fields[field.name] = self._field(place, field)
        if name in self._classes:
            for cls in self._classes[name]:
                for message in _disagreements(cls, {k: v[0] for k, v in fields.items()}):
                    hint = "Change the class or the declaration, so that they agree."
                    self._findings.error(self.place(name), f"{name} {message}.", hint)
            return self._classes[name][0]
        with warnings.catch_warnings(action="ignore"):  # A field may be called "json" or "copy".
            return create_model(name, __base__=DeclaredRecord, **fields)

    def _field(self, place: Place, field: FieldConfig) -> tuple[Any, Any]:
        annotation = self._part(place, field.element)
        if field.repeated:
            annotation = list[annotation]  # type: ignore[valid-type]
        if field.optional:
            annotation = annotation | None
        if field.referenceable:
            annotation = Annotated[annotation, Referenceable(field.referenceable.ref_field)]
        return annotation, None if field.optional else [] if field.repeated else ...


def _disagreements(cls: type, declared: dict[str, Any]) -> Iterator[str]:
    actual = field_types(cls) or {}
    names = {name: attribute(cls, name) for name in declared}
    for name, own in names.items():
        if own is None:
            yield f'is declared with a field "{name}", which its class lacks'
        elif not _alike(declared[name], actual[own]):
            kinds = f"{type_name(declared[name])} here, but {type_name(actual[own])}"
            yield f'has "{name}" as {kinds} in its class'
    for extra in actual.keys() - names.values():
        yield f'has a field "{extra}" in its class, which is not declared here'


def _alike(declared: Any, actual: Any) -> bool:
    ours, theirs = alternatives(declared), alternatives(actual)
    if Any in ours or Any in theirs:
        return True
    if (NoneType in ours) != (NoneType in theirs):
        return False
    if get_origin(ours[0]) is list:
        elements = get_args(theirs[0]) or (Any,)
        is_list = (get_origin(theirs[0]) or theirs[0]) in (list, tuple)
        return is_list and _alike(get_args(ours[0])[0], elements[0])
    classes = tuple(map(runtime_class, ours))
    return all(issubclass(runtime_class(member), classes) for member in theirs)
