"""Pins a file by the hash of its content, and reads exactly that content."""

import errno
import os
import stat
from collections.abc import Iterator
from hashlib import sha256

from tpf.connectors.disk.root import Root
from tpf.connectors.disk.writers import Writers, drop_lease, take_lease
from tpf.connectors.protocol import Entry, Version
from tpf.model.errors import NotReady

_CHUNK = 1 << 20
_READ = os.O_RDONLY | os.O_NONBLOCK  # A pipe that took a file's place must not hang us.


def fingerprint(file: os.stat_result) -> str:
    """Numbers hash alike in every process. Spelling all four out would be a fifth of a listing."""
    return hex(hash((file.st_size, file.st_mtime_ns, file.st_ctime_ns, file.st_ino)))


class Reader:
    def __init__(self, root: Root, writers: Writers) -> None:
        self._root = root
        self._writers = writers
        self._quietly = getattr(os, "O_NOATIME", 0)
        """Spares a write to each file's inode, where the files are ours."""

    def stat(self, key: str) -> Entry | None:
        path = self._root.path(key)
        try:
            file = os.lstat(path)
            if stat.S_ISLNK(file.st_mode) and self._root.holds(path):
                file = os.stat(path)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG):
                return None
            raise self._root.read_error(key, error) from None
        if not stat.S_ISREG(file.st_mode):
            return None
        return Entry(key, file.st_size, file.st_mtime, fingerprint(file))

    def identify(self, entry: Entry) -> Version:
        path = self._root.path(entry.key)
        try:
            digest, file = self.digest(path)
        except OSError as error:
            raise self._root.read_error(entry.key, error) from None
        if fingerprint(file) != entry.fingerprint:
            raise NotReady("It is still changing.")
        return Version(entry.key, entry.size, entry.modified, digest)

    def digest(self, path: str) -> tuple[str, os.stat_result]:
        """The hash of a file that nobody is writing, and its state once that was taken."""
        descriptor = self._open(path)
        try:
            leased = self._require_no_writer(path, descriptor)
            chunk = os.read(descriptor, 1 << 16)
            digest, file = sha256(chunk), os.fstat(descriptor)
            if len(chunk) < file.st_size:
                if leased:
                    drop_lease(descriptor)  # Held for long, it would stall the sender.
                size = len(chunk)
                while size < file.st_size and (chunk := os.read(descriptor, _CHUNK)):
                    digest.update(chunk)
                    size += len(chunk)
                self._require_no_writer(path, descriptor)
                file = os.fstat(descriptor)
            return digest.hexdigest(), file
        finally:
            os.close(descriptor)

    def read(self, version: Version) -> Iterator[bytes]:
        try:
            descriptor = self._open(self._root.path(version.key))
            try:
                left, digest = version.size, sha256()
                if left > _CHUNK and os.fstat(descriptor).st_size != left:
                    raise self._root.gone(version.key)
                while True:
                    # Asking for one byte too many shows a file that grew, with no further call.
                    chunk = os.read(descriptor, min(left + 1, _CHUNK + (left <= _CHUNK)))
                    digest.update(chunk)
                    left -= len(chunk)
                    if left <= 0 or not chunk:
                        break
                    yield chunk
            finally:
                os.close(descriptor)
        except OSError as error:
            raise self._root.read_error(version.key, error) from None
        if left or digest.hexdigest() != version.etag:
            raise self._root.gone(version.key)
        if chunk:
            yield chunk

    def _open(self, path: str) -> int:
        try:
            return os.open(path, _READ | os.O_NOFOLLOW | self._quietly)
        except OSError as error:
            if error.errno == errno.EPERM and self._quietly:
                self._quietly = 0
                return self._open(path)
            if error.errno != errno.ELOOP or not self._root.holds(path):
                raise
        return os.open(path, _READ)

    def _require_no_writer(self, path: str, descriptor: int) -> bool:
        """Returns whether we now hold a lease."""
        leased = take_lease(descriptor)
        if leased or (leased is None and not self._writers.has_open(path, os.fstat(descriptor))):
            return bool(leased)
        raise NotReady("Another process has it open for writing.")
