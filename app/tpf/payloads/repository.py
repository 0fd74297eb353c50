"""The pipeline's own store of payloads, each under the SHA-256 of its bytes."""

import json
import re
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from hashlib import sha256

from tpf.connectors.protocol import KeyTaken, Store, Version
from tpf.connectors.registry import open_store
from tpf.model.errors import NotReady, VersionGone
from tpf.model.reference import PayloadRef
from tpf.payloads import workspace
from tpf.payloads.errors import PayloadChanged
from tpf.payloads.verified import read_verified
from tpf.pipeline.plan import Plan

_DAY = 86400
_SWEPT_DAYS = range(2, 60)


class Repository:
    """Needs no database. Calls block, and may come from many threads and processes."""

    def __init__(self, plan: Plan) -> None:
        assert plan.config.repository is not None
        self.config = plan.config.repository
        self._base = plan.file.parent
        self._swept_on = 0

    @cached_property
    def store(self) -> Store:
        if (s3 := self.config.s3) is not None:
            location = {"bucket": s3.bucket, "prefix": s3.prefix, "region": s3.region}
            config = {"endpoint": s3.endpoint_override, "path_style": s3.path_style or None}
            return open_store("s3", location, config, base=self._base)
        assert self.config.filesystem is not None
        return open_store("filesystem", {"root": self.config.filesystem.root}, {}, base=self._base)

    def put(self, data: bytes, content_type: str, codec: str) -> PayloadRef:
        checksum = sha256(data).hexdigest()
        key = self._key("sha256", checksum)
        self._write(key, len(data), [data])
        return PayloadRef(
            provider=self.config.provider,
            container=self.config.s3.bucket if self.config.s3 else None,
            key=key,
            content_type=content_type,
            codec=codec,
            checksum=checksum,
            size_bytes=len(data),
        )

    def retain(self, source: Store, version: Version) -> None:
        """Copies an object in, durably. Raises what `source.read` raises."""
        if source.hashes:
            self._write(self._key("sha256", version.etag), version.size, source.read(version))
            return
        # The key is known only once the last byte is, so the bytes wait in a file.
        digest = sha256()
        with workspace.needing_space(version.key), tempfile.TemporaryFile() as file:
            for chunk in source.read(version):
                digest.update(chunk)
                file.write(chunk)
            file.seek(0)
            checksum, chunks = digest.hexdigest(), iter(partial(file.read, 1 << 20), b"")
            self._write(self._key("sha256", checksum), version.size, chunks)
        self._write(self._pointer(source, version), len(checksum), [checksum.encode()])

    def retained(self, source: Store, version: Version) -> Iterator[bytes]:
        """As `source.read`: from the retained copy, or from the source if there is none."""
        checksum = version.etag if source.hashes else self._pointed_at(source, version)
        key = self._key("sha256", checksum)
        if not re.fullmatch("[0-9a-f]{64}", checksum) or self.store.stat(key) is None:
            yield from source.read(version)
            return
        try:
            verified = checksum if self.config.verify_checksum else None
            yield from read_verified(self.store, key, verified, version.size)
        except VersionGone:
            raise PayloadChanged(
                f"The retained copy of {version.key}, {self.store.address(key)}, was changed. "
                "Delete it and retry, to read the source instead."
            ) from None

    def _key(self, kind: str, digest: str) -> str:
        return f"{self.store.prefix}{kind}/{digest[:2]}/{digest}"

    def _pointer(self, source: Store, version: Version) -> str:
        """Holds the checksum of a version whose etag is not one."""
        name = [source.provider, source.container, version.key, version.etag, version.size]
        return self._key("versions", sha256(json.dumps(name).encode()).hexdigest())

    def _pointed_at(self, source: Store, version: Version) -> str:
        with suppress(VersionGone):
            pointer = self._pointer(source, version)
            return b"".join(read_verified(self.store, pointer, None, 64)).decode()
        return ""

    def _write(self, key: str, size: int, chunks: Iterable[bytes]) -> None:
        """An old copy is written anew, so that its age tells when it was last needed."""
        store, expected = self.store, None
        if (entry := store.stat(key)) is not None:
            if entry.size == size and time.time() - entry.modified < _DAY:
                return
            with suppress(VersionGone, NotReady):
                expected = store.identify(entry)
        upload = store.stage(key, self._tag(), None, lambda note: None)
        try:
            for chunk in chunks:
                upload.write(chunk)
            staged = upload.finish({})
        except BaseException:
            upload.abort()
            raise
        try:
            store.persist([staged])
            (error,) = store.commit([(staged, expected)])
            if error is not None:
                raise error
        except KeyTaken:  # Another writer was quicker, with the same bytes.
            store.discard(staged)
        except BaseException:
            with suppress(Exception):
                store.discard(staged)
            raise

    def _tag(self) -> str:
        """Staging is named by its day, so any writer can tell what a killed one left."""
        today = int(time.time() // _DAY)
        if self._swept_on != today and self.config.filesystem:
            self._swept_on = today
            for age in _SWEPT_DAYS:
                self.store.sweep(f"day{today - age}", (), ())
        return f"day{today}"
