"""The target half of a store that takes objects in parts, over the few calls that differ."""

import json
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from tpf.connectors.budget import PROCESS, Buffer, limit_for
from tpf.connectors.protocol import Staged, StagingGone, Upload, Version
from tpf.connectors.upload_options import UploadOptions
from tpf.model.errors import PermanentError

_LONGEST_BEGIN = 300
"""Seconds within which a request to begin an upload has landed, allowing for clock skew."""


class Multipart(Protocol):
    """A provider's requests. Each raises `Outage` and the like, never its client's errors."""

    max_parts: int

    def put(self, staged: Staged, data: bytes, expected: Version | None) -> None:
        """Writes a whole object in one request. Raises `KeyTaken`."""

    def begin(self, key: str, content_type: str | None) -> str:
        """Starts an upload that is not visible, and returns its id."""

    def put_part(self, key: str, upload_id: str, number: int, data: bytes) -> str:
        """Sends part `number`, counted from 1, and returns what `complete` needs of it."""

    def complete(
        self, staged: Staged, upload_id: str, parts: Sequence[str], expected: Version | None
    ) -> None:
        """Makes the upload visible. Raises `StagingGone` (checked first) or `KeyTaken`."""

    def abort(self, key: str, upload_id: str) -> None:
        """Destroys an upload, if it is still there."""

    def empty_uploads(self, key: str) -> Mapping[str, float]:
        """When each open upload to this key that has no part began, by its id.
        Empty where `begin` leaves nothing in the store."""


@dataclass(slots=True)
class _Small(Staged):
    """An object below the size of a part, which only this process has."""

    buffer: Buffer | None = None


class Loader:
    """`stage`, `persist`, `commit`, `discard`, `sweep` and `close` of a `Store`.

    A store inherits them, or passes its calls on.
    """

    def __init__(self, requests: Multipart, options: UploadOptions) -> None:
        self._requests = requests
        self._part_size = options.part_size_bytes
        self._limit = limit_for(options.max_memory_ratio_reserved_for_parts)
        self._senders = ThreadPoolExecutor(options.num_upload_workers, "tpf-upload")
        self._completers = ThreadPoolExecutor(options.num_upload_completers, "tpf-complete")

    def stage(
        self, key: str, tag: str, content_type: str | None, record: Callable[[str], None]
    ) -> Upload:
        return _PartedUpload(self, key, content_type, record)

    def persist(self, staged: Sequence[Staged]) -> None:
        """A part is durable once the store has answered for it."""

    def commit(self, writes: Sequence[tuple[Staged, Version | None]]) -> Sequence[Exception | None]:
        outcomes = [
            (self._completers if staged.handle else self._senders).submit(
                self._commit_one, staged, expected
            )
            for staged, expected in writes
        ]
        return [outcome.result() for outcome in outcomes]

    def _commit_one(self, staged: Staged, expected: Version | None) -> Exception | None:
        try:
            if staged.handle:
                upload_id, *parts = json.loads(staged.handle)
                self._requests.complete(staged, upload_id, parts, expected)
            elif isinstance(staged, _Small) and staged.buffer is not None:
                self._requests.put(staged, staged.buffer.read(), expected)
                self.discard(staged)
            else:
                raise StagingGone(f'The output staged for "{staged.key}" is gone.')
        except Exception as error:
            return error
        return None

    def discard(self, staged: Staged) -> None:
        if staged.handle:
            self._requests.abort(staged.key, json.loads(staged.handle)[0])
        elif isinstance(staged, _Small) and staged.buffer is not None:
            staged.buffer.clear()
            staged.buffer = None

    def sweep(self, tag: str, notes: Sequence[str], keep: Collection[str]) -> None:
        kept = {json.loads(handle)[0] for handle in keep if handle.startswith('["')}
        read = [json.loads(note) for note in notes]
        begun = {(note["key"], note["at"]): note["id"] for note in read if "id" in note}
        for (key, _), upload_id in begun.items():
            if upload_id not in kept:
                self._requests.abort(key, upload_id)
        for note in read:
            if (note["key"], note["at"]) not in begun:
                self._abort_unrecorded(note["key"], note["at"], note["others"])

    def _abort_unrecorded(self, key: str, at: float, others: Collection[str]) -> None:
        # No part is sent before the id is recorded, so ours is the first empty one since the note.
        candidates = [
            (began, upload_id)
            for upload_id, began in self._requests.empty_uploads(key).items()
            if upload_id not in others and began < at + _LONGEST_BEGIN
        ]
        if candidates:
            self._requests.abort(key, min(candidates)[1])

    def close(self) -> None:
        self._senders.shutdown()
        self._completers.shutdown()


class _PartedUpload:
    """Cuts what is written into equal parts, which leave while the caller goes on."""

    def __init__(
        self, loader: Loader, key: str, content_type: str | None, record: Callable[[str], None]
    ) -> None:
        self._loader = loader
        self._requests = loader._requests
        self._key = key
        self._content_type = content_type
        self._record = record
        self._buffer = Buffer(loader._limit)
        self._id: str | None = None
        self._parts: list[Future[str]] = []
        self._failure: BaseException | None = None

    def write(self, data: bytes) -> None:
        part_size, most = self._loader._part_size, self._requests.max_parts
        if len(self._parts) * part_size + self._buffer.size + len(data) > most * part_size:
            raise PermanentError(
                f'"{self._key}" needs more than {most:,} parts of {part_size:,} bytes. Raise '
                "upload.partSizeBytes, or set upload.objectSizeBytes to write several objects."
            )
        start = 0
        while start < len(data):
            stop = start + part_size - self._buffer.size
            self._buffer.append(bytes(data[start:stop]))
            start = stop
            if self._buffer.size == part_size:
                self._send()

    def finish(self, metadata: Mapping[str, str]) -> Staged:
        if self._id is None:
            self._buffer.account()
            return _Small(self._key, None, None, self._content_type, metadata, buffer=self._buffer)
        if self._buffer.size:
            self._send()
        handle = json.dumps([self._id, *(part.result() for part in self._parts)])
        return Staged(self._key, handle, None, self._content_type, metadata, key_is_fixed=True)

    def abort(self) -> None:
        self._buffer.clear()
        # A part that landed after the abort would stay in the store, and be billed.
        wait([part for part in self._parts if not part.cancel()])
        if self._id is not None:
            with suppress(Exception):
                self._requests.abort(self._key, self._id)

    def _begin(self) -> str:
        others = list(self._requests.empty_uploads(self._key))
        note = {"key": self._key, "at": time.time()}
        self._record(json.dumps(note | {"others": others}))
        self._id = self._requests.begin(self._key, self._content_type)
        self._record(json.dumps(note | {"id": self._id}))
        return self._id

    def _send(self) -> None:
        if self._failure is not None:
            raise self._failure
        upload_id = self._id or self._begin()
        size, number = self._buffer.size, len(self._parts) + 1

        def sent(part: Future[str]) -> None:
            PROCESS.end_sending(size)
            if not part.cancelled():
                self._failure = self._failure or part.exception()

        PROCESS.start_sending(size, self._loader._limit)
        try:
            part = self._loader._senders.submit(
                self._requests.put_part, self._key, upload_id, number, self._buffer.read()
            )
        except BaseException:
            PROCESS.end_sending(size)
            raise
        part.add_done_callback(sent)
        self._parts.append(part)
        self._buffer.clear()
