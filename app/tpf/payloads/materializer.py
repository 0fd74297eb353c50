"""Turns references into verified bytes."""

from collections.abc import Callable

from tpf.connectors.protocol import Store, Version
from tpf.model.errors import PermanentError
from tpf.model.reference import PayloadRef
from tpf.pipeline.plan import Plan


class Materializer:
    def __init__(self, plan: Plan, source: Callable[[str], Store]) -> None:
        self._plan = plan
        self._source = source

    def reference(self, source_name: str, version: Version, content_type: str | None) -> PayloadRef:
        """The reference to an admitted object."""
        store = self._source(source_name)
        return PayloadRef(
            provider=store.provider,
            container=source_name if store.provider == "filesystem" else store.container,
            key=version.key,
            content_type=content_type,
            checksum=version.etag,
            size_bytes=version.size,
            version=version.version,
        )

    def read(self, reference: PayloadRef, max_bytes: int) -> bytes:
        if reference.size_bytes > max_bytes:
            raise PermanentError(
                f"{reference.key} is {reference.size_bytes:,} bytes, over the limit of "
                f"{max_bytes:,}.",
                code="TOO_LARGE",
            )
        version = Version(
            reference.key, reference.size_bytes, 0, reference.checksum or "", reference.version
        )
        return b"".join(self._source(self._plan.input.source_name or "").read(version))
