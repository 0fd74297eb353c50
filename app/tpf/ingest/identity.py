"""What makes two objects the same input, and how an admitted input is stored."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from uuid import UUID

from pydantic_core import from_json, to_json

from tpf.connectors.protocol import Store, Version
from tpf.store.ids import derive_id


class Identity:
    def __init__(self, pipeline: str, source: str, store: Store, fields: Sequence[str]) -> None:
        # A folder enters by its source's name, so that moving or remounting it changes nothing.
        container = source if store.provider == "filesystem" else store.container
        parts: dict[str, Callable[[Version], str]] = {
            "provider": lambda _: store.provider,
            "container": lambda _: container,
            "key": attrgetter("key"),
            "etag": attrgetter("etag"),
            "versionId": lambda version: version.version or version.etag,
            "lastModified": lambda version: repr(version.modified),
            "sizeBytes": lambda version: str(version.size),
        }
        self._pipeline = pipeline
        self._parts = [parts[name] for name in sorted(set(fields))]
        self.container = container

    def of(self, *versions: Version) -> UUID:
        return derive_id(self._pipeline, *[part(v) for v in versions for part in self._parts])


def encode_objects(versions: Sequence[Version]) -> bytes:
    return to_json([tuple(version) for version in versions])


def decode_objects(data: bytes) -> list[Version]:
    return list(map(Version._make, from_json(data)))
