"""What GCS and Azure share: having no upload that can be both held back and cancelled, they stage
each part as an object of its own, in a folder at the top of the container."""

import logging
import random
import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import suppress
from typing import NamedTuple, TypeVar

from tpf.connectors.multipart import Loader
from tpf.connectors.protocol import (
    STAGING_PREFIX,
    Entry,
    KeyTaken,
    Skipped,
    Staged,
    StagingGone,
    Version,
)
from tpf.connectors.upload_options import UploadOptions
from tpf.model.errors import NotReady, Outage, TpfError, VersionGone

T = TypeVar("T")

STAGING_FOLDER = f"{STAGING_PREFIX}staging/"
WRITE_ID = "tpf_write"
"""Metadata by which a write whose reply was lost recognises its own object."""
FOLDER_MARKER = "It is a folder marker."
RANGE_BYTES = 8 << 20
CONNECTIONS = 64
CONNECT_SECONDS = 5
RETRIED_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
_PAUSES = (0.1, 0.3, 0.9)
_SECRET_IN_URL = re.compile(r"""\b(sig=|upload_id=)[^&\s"']+""")


class Transient(Outage):
    """The same request may succeed in a moment."""


class Denied(Outage):
    """The credentials are wrong, or lack a right."""


class Missing(TpfError):
    """The request named an object that is not there."""


class Unmet(TpfError):
    """The request's precondition did not hold."""


class Found(NamedTuple):
    entry: Entry
    write_id: str | None


class BlobStore(Loader, ABC):
    """A `Store`, and the `Multipart` of its own loader."""

    hashes = False
    max_parts = 10_000

    def __init__(self, container: str, prefix: str, timeout: float, upload: UploadOptions) -> None:
        super().__init__(self, upload)
        self.container = container
        self.prefix = prefix
        self._timeout = timeout
        for name in ("urllib3.connectionpool", "urllib3.connection"):
            logging.getLogger(name).addFilter(_redact)

    @abstractmethod
    def address(self, key: str) -> str: ...

    @abstractmethod
    def complete(
        self, staged: Staged, upload_id: str, parts: Sequence[str], expected: Version | None
    ) -> None: ...

    @abstractmethod
    def _translate(self, error: Exception) -> Exception:
        """Our error for one of the client's, free of secrets; any other error as it is."""

    @abstractmethod
    def _page(
        self, prefix: str, token: str | None, size: int
    ) -> tuple[Sequence[Entry | Skipped], str | None]:
        """One page of a listing, and the token of the next."""

    @abstractmethod
    def _find(self, key: str) -> Found | None: ...

    @abstractmethod
    def _range(self, version: Version, offset: int, length: int) -> bytes:
        """Raw bytes of exactly this version. Raises `Missing`, `Unmet` or `VersionGone`."""

    @abstractmethod
    def _write(self, staged: Staged, data: bytes, expected: Version | None, write_id: str) -> None:
        """One conditional upload. Raises `Unmet` or `KeyTaken`."""

    @abstractmethod
    def _remove(self, key: str, only: Entry | None = None) -> None:
        """Raises `Missing`, or `Unmet` if the object is no longer `only`."""

    def _request(self, send: Callable[[], T]) -> T:
        """Sends a request that is safe to repeat. Longer outages are the engine's to wait out."""
        pauses, deadline = iter(_PAUSES), time.monotonic() + self._timeout
        while True:
            try:
                return send()
            except Exception as error:
                failure = self._translate(error)
            # Raised outside the handler: the client's error holds the URL, which may be signed.
            pause = next(pauses, None)
            if not isinstance(failure, Transient) or pause is None or time.monotonic() > deadline:
                raise failure
            time.sleep(pause * random.uniform(1, 1.5))

    def _walk(self, prefix: str) -> Iterator[Entry | Skipped]:
        token = None
        while True:
            found, token = self._page(prefix, token, 1000)
            yield from found
            if not token:
                return

    def list(self) -> Iterator[Entry | Skipped]:
        for found in self._walk(self.prefix):
            if not found.key.startswith(STAGING_FOLDER):
                empty = isinstance(found, Entry) and not found.size
                is_marker = empty and found.key.endswith(("/", "_$folder$"))
                yield Skipped(found.key, FOLDER_MARKER) if is_marker else found

    def stat(self, key: str) -> Entry | None:
        found = self._find(key)
        return found.entry if found else None

    def identify(self, entry: Entry) -> Version:
        assert entry.etag is not None
        return Version(entry.key, entry.size, entry.modified, entry.etag, entry.version)

    def read(self, version: Version) -> Iterator[bytes]:
        if not version.size:
            self._current(version)
        for offset in range(0, version.size, RANGE_BYTES):
            length = min(RANGE_BYTES, version.size - offset)
            try:
                data = self._range(version, offset, length)
            except (Missing, Unmet):
                raise self._gone(version) from None
            except Denied:
                self._page(self.prefix, None, 1)  # An outage, unless only this object is denied.
                raise NotReady(f"Reading {self.address(version.key)} is denied.") from None
            if len(data) != length:
                self._current(version)
                raise Outage(f"{self.address(version.key)} sent {len(data)} bytes for {length}.")
            yield data

    def delete(self, version: Version) -> None:
        try:
            self._remove(version.key, self._current(version))
        except (Missing, Unmet):
            raise self._gone(version) from None

    def probe(self, *, write: bool) -> Sequence[str]:
        self._page(self.prefix, None, 1)
        if not write:
            return []
        upload_id = self.begin("", None)
        staged = Staged(part_key(upload_id, 1), None)
        self.put(staged, b"", None)
        try:
            self.put(staged, b"", None)
        except KeyTaken:
            return []
        finally:
            self._remove(staged.key)
        return [f"{self.address('')} ignores conditional writes: outputs may overwrite each other."]

    def put(self, staged: Staged, data: bytes, expected: Version | None) -> None:
        write_id = uuid.uuid4().hex
        try:
            self._write(staged, data, expected, write_id)
        except Unmet:
            if not self._is_ours(staged.key, write_id):
                raise self._taken(staged.key) from None

    def begin(self, key: str, content_type: str | None) -> str:
        return uuid.uuid4().hex

    def empty_uploads(self, key: str) -> Mapping[str, float]:
        return {}

    def put_part(self, key: str, upload_id: str, number: int, data: bytes) -> str:
        self.put(Staged(part_key(upload_id, number), None), data, None)
        return str(len(data))

    def abort(self, key: str, upload_id: str) -> None:
        def remove(part: str) -> None:
            with suppress(Missing):
                self._remove(part)

        remove(part_key(upload_id, 1))  # It stands for the whole upload, so it goes first.
        self._for_each(remove, [found.key for found in self._walk(part_key(upload_id, ""))])

    def _for_each(self, send: Callable[[T], None], items: Iterable[T]) -> None:
        """Side by side. No request is still under way when it returns or raises."""
        sent = [self._senders.submit(send, item) for item in items]
        wait(sent, return_when=FIRST_EXCEPTION)
        wait(begun := [each for each in sent if not each.cancel()])
        for each in begun:
            each.result()

    def _first_part(self, key: str, upload_id: str) -> Found:
        """Part 1 of an upload that is still to be committed."""
        first, there = self._find(part_key(upload_id, 1)), self._find(key)
        if first is None or (there is not None and there.write_id == upload_id):
            self.abort(key, upload_id)
            raise self._staging_gone(key)
        return first

    def _current(self, version: Version) -> Entry:
        entry = self.stat(version.key)
        if entry is None or (entry.etag, entry.size) != (version.etag, version.size):
            raise self._gone(version)
        return entry

    def _expect(self, key: str, expected: Version | None) -> Entry | None:
        entry = self.stat(key)
        if (entry and entry.etag) != (expected and expected.etag):
            raise self._taken(key)
        return entry

    def _is_ours(self, key: str, write_id: str) -> bool:
        found = self._find(key)
        return found is not None and found.write_id == write_id

    def _require_copied(self, key: str, write_id: str) -> None:
        """For a refused copy. `KeyTaken` would tell the caller that the original may go."""
        if (found := self._find(key)) is None:
            raise Outage(
                f"A copy to {self.address(key)} was refused. Check its policies."
            ) from None
        if found.write_id != write_id:
            raise self._taken(key) from None

    def _taken(self, key: str) -> KeyTaken:
        return KeyTaken(f"{self.address(key)} does not hold what was expected.")

    def _gone(self, version: Version) -> VersionGone:
        return VersionGone(f"{self.address(version.key)} was removed or replaced.")

    def _staging_gone(self, key: str) -> StagingGone:
        return StagingGone(f"The output staged for {self.address(key)} is gone.")


def _redact(record: logging.LogRecord) -> bool:
    """urllib3 logs whole URLs, whose query can hold a SAS token or the key to an upload session."""
    record.msg, record.args = _SECRET_IN_URL.sub(r"\1REDACTED", record.getMessage()), None
    return True


def part_key(upload_id: str, part: int | str) -> str:
    return f"{STAGING_FOLDER}{upload_id}/{part}"
