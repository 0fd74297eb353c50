"""The type of the items at one point of a pipeline, and their lossless JSON form."""

import hashlib
import json
import operator
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, reduce
from types import GenericAlias, NoneType
from typing import Any, Self, get_args, get_origin

from pydantic import PydanticUserError, ValidationError

from tpf.model.context import TimedOut
from tpf.model.errors import InvalidData, PermanentError
from tpf.pipeline.annotations import alternatives
from tpf.pipeline.differences import difference
from tpf.pipeline.variants import Variant

_PROSE = ("title", "description", "examples")


class Shape:
    """One type, or a union of several. A union's JSON is tagged: `{"Approved": {...}}`."""

    def __init__(self, variants: Iterable[Variant]) -> None:
        distinct: dict[str, Variant] = {}
        for variant in variants:
            distinct.setdefault(f"{id(variant.cls)} {variant.name}", variant)
        self.variants = tuple(distinct.values())
        self.name = " | ".join(variant.name for variant in self.variants) or "nothing"
        self.classes = tuple(dict.fromkeys(variant.cls for variant in self.variants))
        self._only = self.variants[0] if len(self.variants) == 1 else None
        self._ready = tuple(v.cls for v in self.variants if not isinstance(v, ListOf))

    @classmethod
    def of(cls, annotation: Any, tags: Mapping[type, str] | None = None) -> Self:
        """The shape of an annotation, less None. `tags` renames variants in JSON."""
        return cls(
            _variant(member, tags or {})
            for member in alternatives(annotation)
            if member is not NoneType
        )

    @property
    def annotation(self) -> Any:
        return reduce(operator.or_, [v.annotation for v in self.variants] or [NoneType])

    def listed(self) -> "Shape":
        """The shape of a list of these items."""
        return Shape([ListOf(self)])

    def __or__(self, other: "Shape") -> "Shape":
        return Shape((*self.variants, *other.variants))

    def outside(self, other: "Shape") -> "Shape":
        """The variants whose items need not be instances of `other`."""
        return Shape(v for v in self.variants if not any(map(v.is_a, other.variants)))

    def leaves(self) -> Iterator[Variant]:
        """The variants, with lists and timeouts opened up."""
        for variant in self.variants:
            if isinstance(variant, ListOf | TimedOutOf):
                yield from variant.item.leaves()
            else:
                yield variant

    def __repr__(self) -> str:
        return f"Shape({self.name})"

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The attributes that every variant has, in the first one's order."""
        each = [variant.fields or {} for variant in self.variants]
        return tuple(name for name in (each[0] if each else ()) if all(name in f for f in each))

    def coerce(self, value: Any) -> Any:
        """What user code returned, as an item: an instance as it is, a dict as the model."""
        if isinstance(value, self._ready):
            return value
        try:
            if isinstance(value, dict) and any(variant.fields for variant in self.variants):
                return self._choose(value, lambda variant, inner: variant.build(inner))
            for variant in self.variants:
                if isinstance(variant, ListOf) and isinstance(value, list | tuple | Iterator):
                    return [variant.item.coerce(item) for item in value]
                if variant.cls is float and type(value) is int:
                    return float(value)
        except ValueError as error:
            found = f"a dict that does not fit: {_brief(error)}"
            raise PermanentError(f"Expected {self.name}, but got {found}.") from None
        found = "None" if value is None else type(value).__name__
        raise PermanentError(f"Expected {self.name}, but got {found}.")

    def dump(self, value: Any) -> bytes:
        """JSON for showing: as `encode`, with no promise that it reads back the same."""
        head, variant = self._writers.get(type(value)) or self._writer_for(value)
        data = variant.write(value)
        return b"%s%s}" % (head, data) if head else data

    def encode(self, value: Any) -> bytes:
        """JSON that `decode` turns into an equal value, or else a `PermanentError`."""
        try:
            data = self.dump(value)
            read = self._read(data)
            change = None if read == value else difference(value, read)
        except (ValueError, TypeError, AttributeError, ArithmeticError, PydanticUserError) as error:
            change = _brief(error)
        if change:
            raise PermanentError(
                f"This {type(value).__name__} cannot be stored as JSON: {change}. "
                "Give every field an exact type that JSON can carry.",
                code="NOT_STORABLE",
            )
        return data

    def encode_for(self, value: Any, *, tagged: bool) -> bytes:
        """As `encode`, for a receiver whose own type is, or is not, a union."""
        self.encode(value)
        variant = next(each for each in self.variants if isinstance(value, each.cls))
        data = variant.write(value)
        return b"{%s:%s}" % (json.dumps(variant.tag).encode(), data) if tagged else data

    def decode(self, data: bytes) -> Any:
        """The inverse of `encode`. It skips the type's validators, which have run already."""
        try:
            return self._read(data)
        except (ValueError, RecursionError) as error:
            raise InvalidData(f"Not a valid {self.name}: {_brief(error)}.") from None

    def parse(self, data: bytes | str) -> Any:
        """An item from a stranger's JSON text, fully validated, its decimals exact."""
        return self.decode_value(load_json(data))

    def decode_value(self, value: Any) -> Any:
        """An item from a stranger's parsed JSON, fully validated."""
        try:
            return self.take(value, stored=False)
        except (ValueError, RecursionError) as error:
            raise InvalidData(f"Not a valid {self.name}: {_brief(error)}.") from None

    def take(self, value: Any, *, stored: bool) -> Any:
        return self._choose(value, lambda variant, inner: variant.take(inner, stored=stored))

    def json_schema(self) -> dict[str, Any]:
        definitions: dict[str, Any] = {}
        schema = self.schema_within(definitions)
        return {**schema, "$defs": definitions} if definitions else schema

    def schema_within(self, definitions: dict[str, Any]) -> dict[str, Any]:
        if self._only:
            return self._only.json_schema(definitions)
        tagged = [_holder(v.tag, v.json_schema(definitions)) for v in self.variants]
        return {"oneOf": tagged} if tagged else {"not": {}}

    @cached_property
    def schema_id(self) -> str:
        """Changes with the JSON form, and not with docstrings or the order of fields."""
        text = json.dumps(_essence(self.json_schema()), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @cached_property
    def _tagged(self) -> dict[str, Variant]:
        """The variants that carry a tag: a union's, and any subclass of a record."""
        found = {} if self._only else {variant.tag: variant for variant in self.variants}
        pending: list[Any] = [variant.cls for variant in self.variants if variant.fields]
        while pending:
            parent = pending.pop()
            for child in parent.__subclasses__() if parent is not dict else ():
                if child not in self.classes and child.__name__ not in self.fields:
                    found.setdefault(child.__name__, Variant(child))
                    pending.append(child)
        return found

    @cached_property
    def _writers(self) -> dict[type, tuple[bytes, Variant]]:
        found = {v.cls: (b"{%s:" % json.dumps(tag).encode(), v) for tag, v in self._tagged.items()}
        return {**found, self._only.cls: (b"", self._only)} if self._only else found

    @cached_property
    def _readers(self) -> dict[bytes, Variant]:
        return {head: variant for head, variant in self._writers.values() if head}

    def _writer_for(self, value: Any) -> tuple[bytes, Variant]:
        for cls in self.classes:
            if isinstance(value, cls) and cls in self._writers:
                return self._writers[cls]
        raise PermanentError(f"Expected {self.name}, but got {type(value).__name__}.")

    def _read(self, data: bytes) -> Any:
        if self._readers:
            start = data.find(b":") + 1
            if (variant := self._readers.get(data[:start])) and data.endswith(b"}"):
                return variant.read(data[start:-1])
        return self._only.read(data) if self._only else self.take(json.loads(data), stored=True)

    def _choose(self, value: Any, make: Any) -> Any:
        if isinstance(value, dict) and len(value) == 1:
            [(tag, inner)] = value.items()
            if tag in self._tagged:
                return make(self._tagged[tag], inner)
        if self._only:
            return make(self._only, value)
        fits, misfits = {}, []
        for variant in self.variants:
            try:
                fits[variant.tag] = make(variant, value)
            except ValueError as error:
                misfits.append(f"as {variant.tag}, {_brief(error)}")
        if len(fits) == 1:
            return fits.popitem()[1]
        if fits:
            example = f'{{"{next(iter(fits))}": {{...}}}}'
            raise ValueError(f"it fits {' and '.join(fits)}; say which, as in {example}")
        raise ValueError("; ".join(misfits) or "no value is expected")


class ListOf(Variant):
    """A list whose items are tagged like any others of their shape."""

    def __init__(self, item: Shape) -> None:
        super().__init__(list)
        self.item = item
        self.name = f"list[{item.name}]"
        self.annotation = GenericAlias(list, item.annotation)

    def is_a(self, other: Variant) -> bool:
        if isinstance(other, ListOf):
            return not self.item.outside(other.item).variants
        return super().is_a(other)

    def write(self, value: Any) -> bytes:
        return b"[%s]" % b",".join(map(self.item.dump, value))

    def read(self, data: bytes) -> Any:
        return self.take(json.loads(data), stored=True)

    def take(self, value: Any, *, stored: bool) -> Any:
        if not isinstance(value, list):
            raise ValueError("expected an array")
        return [self.item.take(item, stored=stored) for item in value]

    def json_schema(self, definitions: dict[str, Any]) -> dict[str, Any]:
        return {"type": "array", "items": self.item.schema_within(definitions)}


class TimedOutOf(Variant):
    """A `TimedOut` that holds a request of a known shape."""

    def __init__(self, request: Shape) -> None:
        super().__init__(TimedOut)
        self.item = request
        self.name = f"TimedOut[{request.name}]"

    def write(self, value: Any) -> bytes:
        return b'{"request":%s}' % self.item.dump(value.request)

    def read(self, data: bytes) -> Any:
        return self.take(json.loads(data), stored=True)

    def take(self, value: Any, *, stored: bool) -> Any:
        if not isinstance(value, dict) or value.keys() != {"request"}:
            raise ValueError('expected {"request": ...}')
        return TimedOut(self.item.take(value["request"], stored=stored))

    def json_schema(self, definitions: dict[str, Any]) -> dict[str, Any]:
        return _holder("request", self.item.schema_within(definitions))


class _Number(float):
    """A JSON number that gives a Decimal field its digits as they were written."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def load_json(data: bytes | str) -> Any:
    """Parses a stranger's JSON for `Shape.decode_value`, with no digit of a decimal lost."""
    try:
        return json.loads(data, parse_float=_Number)
    except (ValueError, RecursionError) as error:
        raise InvalidData(f"Not valid JSON: {_brief(error)}.") from None


def _variant(annotation: Any, tags: Mapping[type, str]) -> Variant:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is list and arguments and NoneType not in alternatives(arguments[0]):
        return ListOf(Shape.of(arguments[0], tags))
    if origin is TimedOut:
        return TimedOutOf(Shape.of(arguments[0], tags))
    return Variant(annotation, tags.get(annotation) if isinstance(annotation, type) else None)


def _holder(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    properties = {name: schema}
    return {
        "type": "object",
        "properties": properties,
        "required": [name],
        "additionalProperties": False,
    }


def _essence(schema: Any, *, names: bool = False) -> Any:
    if isinstance(schema, list):
        return sorted((_essence(part) for part in schema), key=repr)
    if not isinstance(schema, dict):
        return schema
    return {
        key: part
        if key in ("prefixItems", "default") and not names
        else _essence(part, names=not names and key in ("properties", "$defs"))
        for key, part in sorted(schema.items())
        if names or key not in _PROSE
    }


def _brief(error: Exception) -> str:
    """One line with no value in it, since payloads stay out of logs."""
    if not isinstance(error, ValidationError):
        return str(error).partition("\n")[0][:300].rstrip(".")
    found = [
        f'"{".".join(map(str, each["loc"]))[:80]}": {each["msg"]}' if each["loc"] else each["msg"]
        for each in error.errors(include_url=False, include_input=False)[:3]
    ]
    more = error.error_count() - len(found)
    return "; ".join(found)[:600] + (f"; and {more} more" if more else "")
