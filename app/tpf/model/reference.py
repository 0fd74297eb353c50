"""A portable pointer to immutable bytes."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

_WIRE = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True, defer_build=True)


class PayloadRef(BaseModel):
    """Names one version of a stored object."""

    model_config = _WIRE

    provider: str | None = None
    container: str | None = None
    key: str
    content_type: str | None = None
    codec: str | None = None
    checksum: str | None = None
    size_bytes: int = 0
    version: str | None = None
    metadata: dict[str, str] = {}
