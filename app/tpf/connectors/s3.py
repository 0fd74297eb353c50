"""A bucket of Amazon S3, or of a compatible server, as a store."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from botocore.exceptions import BotoCoreError
from urllib3.exceptions import HTTPError

from tpf.connectors.multipart import Loader
from tpf.connectors.protocol import STAGING_PREFIX, Entry, KeyTaken, Skipped, Staged, Store, Version
from tpf.connectors.s3_client import MISMATCH, Answer, Bucket, Refused
from tpf.connectors.s3_settings import Config, Location
from tpf.connectors.s3_writes import S3Writes, etag_of
from tpf.connectors.upload_options import MIB, UploadOptions
from tpf.model.errors import NotReady, Outage, VersionGone

_COLD = ("GLACIER", "DEEP_ARCHIVE")
_READER_CONNECTIONS = 64


def open_store(location: Location, config: Config, *, base: Path, upload: UploadOptions) -> Store:
    return S3Store(location, config, upload)


class _ColdEntry(Entry):
    """Readable only while it is restored. Its fingerprint is that of the object before it
    went cold, so a finished object does not start to wait."""

    __slots__ = ()


def _entry(key: str, size: int, answer: Answer) -> Entry:
    # HEAD gives whole seconds and a listing has no version id. Both must show one identity.
    modified, etag = int(answer["LastModified"].timestamp()), etag_of(answer)
    kind = _ColdEntry if answer.get("StorageClass") in _COLD else Entry
    return kind(key, size, float(modified), f"{size}:{modified}:{etag}", etag)


def _is(version: Version, answer: Answer, size: int) -> bool:
    return (etag_of(answer), answer["ContentLength"]) == (version.etag, size)


class S3Store(Loader):
    provider = "s3"
    hashes = False

    def __init__(self, location: Location, config: Config, upload: UploadOptions) -> None:
        self.container = location.bucket
        self.prefix = location.prefix
        self._bucket = Bucket(location, config, upload.num_upload_workers + _READER_CONNECTIONS)
        self._writes = S3Writes(self._bucket)
        super().__init__(self._writes, upload)

    def address(self, key: str) -> str:
        return self._bucket.address(key)

    def list(self) -> Iterator[Entry | Skipped]:
        for page in self._bucket.pages("list_objects_v2", Prefix=self.prefix):
            for found in page.get("Contents", ()):
                key, size = found["Key"], found["Size"]
                if not size and key.endswith(("/", "_$folder$")):
                    yield Skipped(key, "It is a folder marker.")
                else:
                    yield _entry(key, size, found)

    def stat(self, key: str) -> Entry | None:
        found = self._bucket.head(key)
        return None if found is None else _entry(key, found["ContentLength"], found)

    def identify(self, entry: Entry) -> Version:
        version = Version(entry.key, entry.size, entry.modified, entry.etag or "")
        if isinstance(entry, _ColdEntry):
            restore = self._current(version).get("Restore", "")
            if 'ongoing-request="false"' not in restore:
                raise self._cold(entry.key)
        return version

    def read(self, version: Version) -> Iterator[bytes]:
        offset = yield from self._read_from(version, 0)
        # S3 drops a connection that a slow reader leaves idle, so go on while there is progress.
        while offset < version.size:
            offset = yield from self._read_from(version, offset)

    def _read_from(self, version: Version, start: int) -> Generator[bytes, None, int]:
        key, offset = version.key, start
        request = {"Key": key, "IfMatch": f'"{version.etag}"'}
        if version.version:
            request["VersionId"] = version.version
        if start:
            request["Range"] = f"bytes={start}-"
        try:
            answer = self._bucket.call(
                "get_object", *MISMATCH, "InvalidObjectState", "AccessDenied", **request
            )
        except Refused as refusal:
            if refusal.code == "AccessDenied":
                raise NotReady(f"S3 denies reading {self.address(key)}.") from None
            raise (self._gone if refusal.code in MISMATCH else self._cold)(key) from None
        with closing(answer["Body"]) as body, suppress(BotoCoreError, HTTPError):
            if not _is(version, answer, version.size - start):
                raise self._gone(key)
            while chunk := body.read(MIB):
                offset += len(chunk)
                yield chunk
        if offset == start < version.size:
            raise Outage(f"The connection broke while reading {self.address(key)}.")
        return offset

    def copy(self, version: Version, to: str) -> None:
        self._writes.copy(version, self._current(version), to)

    def delete(self, version: Version) -> None:
        self._current(version)  # Deleting nothing succeeds, and some stores ignore the condition.
        try:
            self._bucket.call(
                "delete_object", *MISMATCH, Key=version.key, IfMatch=f'"{version.etag}"'
            )
        except Refused:
            raise self._gone(version.key) from None

    def probe(self, *, write: bool) -> Sequence[str]:
        if not write:
            self._bucket.call("list_objects_v2", Prefix=self.prefix, MaxKeys=1)
            return []
        key = f"{self.prefix}{STAGING_PREFIX}probe-{os.urandom(8).hex()}"
        self._writes.put(Staged(key, None), b"probe", None)
        warnings = []
        try:
            for header, wrong in (("If-None-Match", None), ("If-Match", Version(key, 0, 0, "0"))):
                with suppress(KeyTaken):
                    self._writes.put_on_condition(Staged(key, None), b"probe", wrong)
                    warnings.append(
                        f"{self.address('')} ignores conditional writes ({header}), so an output "
                        "can replace an object that another program wrote."
                    )
        finally:
            try:
                self._bucket.call("delete_object", "AccessDenied", Key=key)
            except Refused:
                warnings.append(f"Deleting is denied, so {self.address(key)} was left behind.")
        return warnings

    def close(self) -> None:
        super().close()
        self._bucket.close()

    def _current(self, version: Version) -> Answer:
        found = self._bucket.head(version.key)
        if found is None or not _is(version, found, version.size):
            raise self._gone(version.key)
        return found

    def _gone(self, key: str) -> VersionGone:
        return VersionGone(f"{self.address(key)} was removed or replaced.")

    def _cold(self, key: str) -> NotReady:
        return NotReady(f"{self.address(key)} is in cold storage. Restore it.")
