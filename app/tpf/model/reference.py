"""A portable pointer to immutable bytes."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

_WIRE = ConfigDict(
    alias_generator=to_camel,
    populate_by_name=True,
    serialize_by_alias=True,
    frozen=True,
    defer_build=True,
)


class ConnectorOrigin(BaseModel):
    """The binding that a reference was made through. It holds no secret."""

    model_config = _WIRE

    binding_name: str = ""
    provider_id: str = ""
    operation_id: str = ""
    operation_kind: str = ""
    operation_major_version: int = Field(0, ge=0, lt=2**31)
    provider_major_version: int = Field(0, ge=0, lt=2**31)
    has_configuration: bool = False
    configuration_schema_id: str = ""
    configuration_schema_version: int = Field(0, ge=0, lt=2**31)
    configuration_digest: str = ""
    connection_references: tuple[str, ...] = ()


class PayloadRef(BaseModel):
    """Names one version of a stored object. With no origin, it is the repository's."""

    model_config = _WIRE

    provider: str | None = None
    container: str | None = None
    key: str = Field(min_length=1)
    content_type: str | None = None
    codec: str | None = None
    checksum: str | None = None
    size_bytes: int = Field(0, ge=0, lt=2**63)
    version: str | None = None
    metadata: dict[str, str] = {}
    connector_origin: ConnectorOrigin | None = None

    @field_validator("provider", "container", "content_type", "codec", "checksum", "version")
    @classmethod
    def _unset_if_empty(cls, text: str | None) -> str | None:
        """Protobuf cannot tell the two apart."""
        return text or None

    @field_validator("metadata", mode="before")
    @classmethod
    def _none_is_empty(cls, given: Any) -> Any:
        return {} if given is None else given

    @field_validator("metadata")
    @classmethod
    def _in_key_order(cls, metadata: dict[str, str]) -> dict[str, str]:
        return dict(sorted(metadata.items()))

    @model_validator(mode="after")
    def _has_an_owner(self) -> "PayloadRef":
        if self.provider is None and self.connector_origin is None:
            raise ValueError("a reference needs a provider or a connectorOrigin")
        return self

    def __hash__(self) -> int:
        return hash((self.container, self.key, self.checksum))

    def encode(self) -> bytes:
        """Protobuf bytes, the same for equal references."""
        from tpf.model.reference_codec import to_protobuf

        return to_protobuf(self.model_dump(exclude_defaults=True, by_alias=False))

    @classmethod
    def decode(cls, data: bytes) -> "PayloadRef":
        """Ignores unknown fields. Raises `ValueError` for bytes that are no reference."""
        from tpf.model.reference_codec import from_protobuf

        return cls.model_validate(from_protobuf(data))
