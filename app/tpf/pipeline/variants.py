"""One alternative of a shape, and its JSON form."""

import json
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, SchemaSerializer, SchemaValidator

from tpf.pipeline.annotations import field_types, is_typed_dict, runtime_class, type_name
from tpf.pipeline.storage_schema import JSON_CONFIG, rewrite


class Variant:
    """A type that is no union. Its codecs are built on first use, as most types are never stored.

    The methods that read raise ValueError for a value that does not fit.
    """

    def __init__(self, annotation: Any, tag: str | None = None) -> None:
        self.annotation = annotation
        self.cls = runtime_class(annotation)
        self.name = type_name(annotation)
        self.tag = tag or self.name.partition("[")[0]

    @cached_property
    def fields(self) -> dict[str, Any] | None:
        """Attributes and their annotations; None if the type declares none."""
        return field_types(self.annotation)

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        annotation = self.annotation
        if is_typed_dict(annotation):
            from typing_extensions import TypedDict

            # pydantic refuses typing.TypedDict on Python 3.11.
            make: Any = TypedDict
            annotation = make(self.name, self.fields)
            annotation.__required_keys__ = self.annotation.__required_keys__
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        adapter.rebuild()
        return adapter

    # A model's own prebuilt codecs would otherwise be used in place of the rewritten schema.
    @cached_property
    def _writer(self) -> SchemaSerializer:
        schema = rewrite(self._adapter.core_schema, stored=True)
        return SchemaSerializer(schema, JSON_CONFIG, _use_prebuilt=False)

    @cached_property
    def _stored(self) -> SchemaValidator:
        schema = rewrite(self._adapter.core_schema, stored=True)
        return SchemaValidator(schema, JSON_CONFIG, _use_prebuilt=False)

    @cached_property
    def _outside(self) -> SchemaValidator:
        schema = rewrite(self._adapter.core_schema, stored=False)
        return SchemaValidator(schema, JSON_CONFIG, _use_prebuilt=False)

    def is_a(self, other: "Variant") -> bool:
        return issubclass(self.cls, other.cls)

    def prepare(self) -> None:
        """Raises pydantic's error if the type has no JSON form."""
        self._adapter.json_schema(mode="serialization")

    def build(self, value: Any) -> Any:
        """An instance from what user code returned in its place."""
        return self._adapter.validate_python(value, by_name=True)

    def write(self, value: Any) -> bytes:
        try:
            return self._writer.to_json(value, by_alias=True, round_trip=True, warnings=False)
        except PydanticSerializationError:
            # Lone surrogates are no UTF-8, but JSON can escape them.
            plain = self._writer.to_python(
                value, mode="json", by_alias=True, round_trip=True, warnings=False
            )
            plain = json.loads(json.dumps(plain), parse_constant=str)  # JSON has no NaN.
            return json.dumps(plain, separators=(",", ":")).encode()

    def read(self, data: bytes) -> Any:
        """The inverse of `write`."""
        try:
            return self._stored.validate_json(data, strict=False, by_alias=True, by_name=False)
        except ValidationError as error:
            if error.errors()[0]["type"] != "json_invalid":
                raise
        return self.take(json.loads(data), stored=True)

    def take(self, value: Any, *, stored: bool) -> Any:
        """An instance from parsed JSON: ours if `stored`, else a stranger's."""
        if stored:
            return self._stored.validate_python(value, strict=False, by_alias=True, by_name=False)
        try:
            return self._outside.validate_python(value, by_name=True)
        except ValidationError:
            # A strict model takes a date as text only when it is told that the text is JSON.
            return self._outside.validate_json(json.dumps(value), by_name=True)

    def json_schema(self, definitions: dict[str, Any]) -> dict[str, Any]:
        """The schema of this variant. What it refers to is added to `definitions`."""
        schema = self._adapter.json_schema()
        definitions.update(schema.pop("$defs", {}))
        return schema
