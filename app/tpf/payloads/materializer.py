"""Makes references to stored objects, and turns any reference into verified bytes."""

import re
from collections.abc import Callable, Generator
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING

from tpf.connectors.protocol import Store, Version
from tpf.connectors.registry import open_store
from tpf.model.errors import PermanentError, VersionGone
from tpf.model.reference import PayloadRef
from tpf.payloads.errors import BindingChanged, PayloadChanged, ReferenceRefused, check_size
from tpf.payloads.provenance import Place, confine, outside
from tpf.payloads.verified import read_verified
from tpf.pipeline.config.sources import SourceConfig
from tpf.pipeline.plan import Plan

if TYPE_CHECKING:
    from tpf.payloads.repository import Repository

_SHA256 = re.compile(r"(?:sha256:)?([0-9a-f]{64})", re.IGNORECASE)


class Materializer:
    def __init__(self, plan: Plan, source: Callable[[str], Store]) -> None:
        self._plan = plan
        self._sources = {
            name: Place(plan, name, section, source)
            for name, section in plan.config.sources.items()
        }
        self._targets = {
            name: Place(plan, name, section, self._open_target)
            for name, section in plan.config.publish.items()
            if section.kind == "object"
        }

    @cached_property
    def repository(self) -> "Repository":
        from tpf.payloads.repository import Repository

        return Repository(self._plan)

    def reference(self, source_name: str, version: Version, content_type: str | None) -> PayloadRef:
        """The reference to an admitted object."""
        return _reference(self._sources[source_name], version, content_type)

    def published(
        self, target_name: str, key: str, checksum: str, size: int, content_type: str | None
    ) -> PayloadRef:
        return _reference(self._targets[target_name], Version(key, size, 0, checksum), content_type)

    def read(self, reference: PayloadRef, max_bytes: int) -> bytes:
        return b"".join(self.stream(reference, max_bytes))

    def stream(self, reference: PayloadRef, max_bytes: int | None) -> Generator[bytes, None, None]:
        """The bytes are verified only once the stream has ended."""
        check_size(reference.key[:200], reference.size_bytes, max_bytes)
        place = self._place(reference) if reference.connector_origin else None
        store = place.store if place else self._repository_store(reference)
        confine(store, reference.key, hidden=place is None or place.role == "target")
        try:
            with closing(self._chunks(place, store, reference, max_bytes)) as chunks:
                yield from chunks
        except VersionGone:
            entry, address = store.stat(reference.key), store.address(reference.key)
            is_source = place is not None and place.role == "source"
            if entry is not None and not is_source:
                check_size(address, entry.size, max_bytes)
            error = PayloadChanged(
                f"{address} was {'changed' if entry else 'removed'} after its reference was made"
                f"{': its size or checksum differs' if entry else ''}. Restore it, then retry."
            )
            if is_source:
                error.input = (reference.key, reference.checksum)
            raise error from None

    def _chunks(
        self, place: Place | None, store: Store, reference: PayloadRef, max_bytes: int | None
    ) -> Generator[bytes, None, None]:
        key, size, checksum = reference.key, reference.size_bytes, reference.checksum
        if place is None and not self.repository.config.verify_checksum:
            checksum = None
        digest = found[1].lower() if (found := _SHA256.fullmatch(checksum or "")) else None
        if checksum is None:
            if (entry := store.stat(key)) is None:
                raise VersionGone
            check_size(key, entry.size, max_bytes)
            yield from read_verified(store, key, None, size or entry.size)
            return
        version = Version(key, size, 0, digest or checksum, reference.version)
        if place and isinstance(place.section, SourceConfig) and place.section.payload.retain:
            yield from self.repository.retained(store, version)
        elif digest:
            yield from read_verified(store, key, digest, size)
        else:
            yield from store.read(version)

    def _place(self, reference: PayloadRef) -> Place:
        """Decided from the configuration alone, before any store is touched."""
        origin = reference.connector_origin
        assert origin is not None
        places = [*self._sources.values(), *self._targets.values()]
        bound = [place for place in places if place.binding == origin.binding_name]
        same = [p for p in bound if p.origin == origin and p.container == reference.container]
        if not same:
            change = "now leads to another store" if bound else "is not in this pipeline"
            raise BindingChanged(
                f"{reference.key[:200]!a} was referenced in {str(reference.container)[:100]!a} "
                f"through the binding {origin.binding_name[:100]!a}, which {change}. Restore its "
                "name, bucket, endpoint and account, then retry."
            )
        if same[0].section.provider == "stdio":
            raise PermanentError(
                "Standard input can be read only once, so its reference cannot be materialized. "
                "Take str, bytes or a Path."
            )
        holding = [place for place in same if reference.key.startswith(place.store.prefix)]
        if not holding:
            raise outside(reference.key)
        role = reference.metadata.get("role", "source")
        return max(holding, key=lambda place: (place.role == role, len(place.store.prefix)))

    def _repository_store(self, reference: PayloadRef) -> Store:
        config, key = self._plan.config.repository, reference.key[:200]
        if config is None:
            raise ReferenceRefused(
                f"The reference to {key!a} has no connectorOrigin, so it is a repository's, "
                "and the pipeline has none. Add the repository section."
            )
        moved = config.s3 is not None and reference.container not in (None, config.s3.bucket)
        if moved or reference.provider != config.provider:
            raise BindingChanged(
                f"{key!a} is in a repository with another provider or bucket than this "
                "pipeline's. Restore the repository section, then retry."
            )
        return self.repository.store

    def _open_target(self, name: str) -> Store:
        config, section = self._plan.config, self._plan.config.publish[name]
        base = self._plan.file.parent
        return open_store(section.provider, section.location, config.connection(section), base=base)


def _reference(place: Place, version: Version, content_type: str | None) -> PayloadRef:
    return PayloadRef(
        provider=place.section.provider,
        container=place.container,
        key=version.key,
        content_type=content_type,
        checksum=version.etag,
        size_bytes=version.size,
        version=version.version,
        # A source and a target may share a name.
        metadata={"role": "target"} if place.role == "target" else {},
        connector_origin=place.origin,
    )
