"""Standard input as a source of one object, and standard output as a target."""

import fcntl
import os
import select
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import IO

from tpf.connectors.disk.root import Root
from tpf.connectors.disk.staging import Stager
from tpf.connectors.protocol import Entry, Staged, StagingGone, Store, Upload, Version
from tpf.connectors.stdio_settings import Config, Location
from tpf.connectors.upload_options import MIB, UploadOptions
from tpf.model.errors import PermanentError, TpfError, UsageError, VersionGone

KEY = "stdin"
LARGEST_INPUT = 256 * MIB
"""It is stored in the database, so that a retry can read it again."""

_reading = threading.Lock()
_writing = threading.Lock()


def open_store(location: Location, config: Config, *, base: Path, upload: UploadOptions) -> Store:
    return StdioStore()


def has_input() -> bool:
    """False where standard input is the null device, as under cron or in a container."""
    return not os.path.samestat(os.fstat(0), os.stat(os.devnull))


class _Input:
    """All of standard input, in a nameless file."""

    def __init__(self) -> None:
        self.failure: str | None = None
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        digest = sha256()
        try:
            while select.select([0], [], []) and (chunk := os.read(0, MIB)):
                digest.update(chunk)
                self.file.write(chunk)
                if self.file.tell() > LARGEST_INPUT:
                    self.failure = (
                        f"Standard input is over the limit of {LARGEST_INPUT // MIB} MiB. "
                        "Put it in a file, and use a filesystem source."
                    )
                    break
            self.file.flush()
        except OSError as error:
            # Remembered, since another attempt would take the rest of the stream for the whole.
            self.failure = f"Cannot take in standard input: {error.strerror}."
        etag = digest.hexdigest()
        self.entry = Entry(KEY, self.file.tell(), time.time(), etag, etag)


_input = cache(_Input)


@contextmanager
def _alone_on(output: int, folder: str) -> Iterator[None]:
    """Keeps other threads and processes from writing to `output`."""
    with _writing:
        try:
            fcntl.lockf(output, fcntl.LOCK_EX)
        except OSError:
            # Only Linux locks a pipe. Elsewhere all of the user's runs share one lock.
            shared = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(shared, fcntl.LOCK_EX)
                yield
            finally:
                os.close(shared)
        else:
            try:
                yield
            finally:
                fcntl.lockf(output, fcntl.LOCK_UN)


def _pour(spool: IO[bytes], output: int) -> None:
    while rest := memoryview(spool.read(MIB)):
        while rest:
            try:
                rest = rest[os.write(output, rest) :]
            except BlockingIOError:
                writable = select.poll()
                writable.register(output, select.POLLOUT)
                writable.poll()


class StdioStore:
    provider = "stdio"
    container = "stdio"
    prefix = ""
    hashes = False

    def __init__(self) -> None:
        self._spools = Root(tempfile.gettempdir())
        self._stager = Stager(self._spools, mode=0o600)

    def address(self, key: str) -> str:
        return f"stdio:{key}"

    def list(self) -> Iterator[Entry]:
        with _reading:
            taken = _input()
        if taken.failure:
            raise UsageError(taken.failure)
        yield taken.entry

    def stat(self, key: str) -> Entry | None:
        return None

    def identify(self, entry: Entry) -> Version:
        return Version(entry.key, entry.size, entry.modified, entry.fingerprint)

    def read(self, version: Version) -> Iterator[bytes]:
        if not _input.cache_info().currsize or _input().entry.etag != version.etag:
            raise VersionGone("That standard input belonged to another process.")
        for offset in range(0, version.size, MIB):
            yield os.pread(_input().file.fileno(), MIB, offset)

    def copy(self, version: Version, to: str) -> None:
        raise PermanentError("Standard input cannot be archived. Remove `after` from the source.")

    def delete(self, version: Version) -> None:
        """Reading consumed it."""

    def stage(
        self, key: str, tag: str, content_type: str | None, record: Callable[[str], None]
    ) -> Upload:
        return self._stager.stage(key, tag, content_type)

    def persist(self, staged: Sequence[Staged]) -> None:
        self._stager.persist(staged)

    def commit(self, writes: Sequence[tuple[Staged, Version | None]]) -> Sequence[Exception | None]:
        output = int(os.environ.get("TPF_STDOUT_FD", 1))
        with _alone_on(output, self._spools.folder):
            return [self._emit(staged, output) for staged, _ in writes]

    def _emit(self, staged: Staged, output: int) -> TpfError | None:
        path = f"{self._spools.slash}{staged.handle}"
        try:
            with open(path, "rb") as spool:
                os.unlink(path)  # Before the first byte, so that nobody can write them again.
                _pour(spool, output)
        except FileNotFoundError:
            return StagingGone("That output was written already, or discarded.")
        except OSError as error:
            return PermanentError(f"Cannot write to standard output: {error.strerror}.")
        return None

    def discard(self, staged: Staged) -> None:
        self._stager.discard(staged.handle)

    def sweep(self, tag: str, notes: Sequence[str], keep: Collection[str]) -> None:
        self._stager.sweep(tag, keep)

    def probe(self, *, write: bool) -> Sequence[str]:
        return []

    def close(self) -> None:
        """The process's streams are not ours to close."""
