"""Bounds the memory that unsent output takes in one process.

Parts on their way out free their memory by themselves, so a writer can wait for them. Half-filled
parts and finished small objects do not, so they never wait: past half the budget they go to disk.
"""

import errno
import os
import tempfile
import threading
import weakref
from contextlib import suppress
from typing import NamedTuple

from tpf.connectors.upload_options import MIB
from tpf.model.errors import Outage

_DEFAULT_LIMIT = 64 * MIB
_SPILL_FILE_BYTES = 64 * MIB
_SMALLEST_SPILL = 64 * 1024
_SMALLEST_PIECE = 1024
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def limit_for(ratio: float | None) -> int:
    if ratio is None:
        return _DEFAULT_LIMIT
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError), open(path) as file:
            memory = min(memory, int(file.read()))
    return int(memory * ratio)


class _SpillFile:
    """A nameless file that is shared by many buffers, and is gone with the last of them."""

    def __init__(self) -> None:
        with tempfile.TemporaryFile() as file:
            self.descriptor = os.dup(file.fileno())
        self.size = 0
        weakref.finalize(self, os.close, self.descriptor)


class _Extent(NamedTuple):
    file: _SpillFile
    offset: int
    size: int


class Budget:
    """Counts bytes for every target of the process; each caller brings its own limit."""

    def __init__(self) -> None:
        self.held = 0
        self.sending = 0
        self._changed = threading.Condition()
        self._spilling = threading.Lock()
        self._file: _SpillFile | None = None

    def hold(self, size: int, limit: int) -> bool:
        with self._changed:
            if self.held + size > limit // 2:
                return False
            self.held += size
            return True

    def unhold(self, size: int) -> None:
        with self._changed:
            self.held -= size
            self._changed.notify_all()

    def start_sending(self, size: int, limit: int) -> None:
        """Waits for room. One part may always go, however large."""
        with self._changed:
            self._changed.wait_for(
                lambda: not self.sending or self.held + self.sending + size <= limit
            )
            self.sending += size

    def end_sending(self, size: int) -> None:
        with self._changed:
            self.sending -= size
            self._changed.notify_all()

    def spill(self, data: bytes) -> _Extent:
        with self._spilling:
            try:
                if self._file is None or self._file.size >= _SPILL_FILE_BYTES:
                    self._file = _SpillFile()
                file = self._file
                if os.pwrite(file.descriptor, data, file.size) < len(data):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            except OSError as error:
                raise Outage(
                    f"Cannot keep output in the temporary folder: {error.strerror}. "
                    "Free some space there, or set TMPDIR."
                ) from None
            file.size += len(data)
            return _Extent(file, file.size - len(data), len(data))


PROCESS = Budget()


class Buffer:
    """Bytes that are in memory while the budget allows it, and else on disk."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._limit = limit
        self._held = 0
        self._extents: list[_Extent] = []
        self._tail: list[bytes] = []
        """In pieces: joining them copies once, and lets other threads run meanwhile."""
        self._in_memory = 0

    def append(self, data: bytes) -> None:
        if self._tail and len(self._tail[-1]) + len(data) < _SMALLEST_PIECE:
            self._tail[-1] += data
        else:
            self._tail.append(data)
        self.size += len(data)
        self._in_memory += len(data)
        if self._in_memory - self._held >= _SMALLEST_SPILL:
            self.account()

    def account(self) -> None:
        """Charges the budget for all that is in memory, or moves it to disk."""
        if PROCESS.hold(self._in_memory - self._held, self._limit):
            self._held = self._in_memory
        elif self._tail:
            self._extents.append(PROCESS.spill(b"".join(self._tail)))
            self._forget_tail()

    def read(self) -> bytes:
        spilled = [os.pread(file.descriptor, size, offset) for file, offset, size in self._extents]
        return b"".join(spilled + self._tail)

    def clear(self) -> None:
        self.size = 0
        self._extents = []
        self._forget_tail()

    def _forget_tail(self) -> None:
        self._tail, self._in_memory = [], 0
        held, self._held = self._held, 0
        if held:
            PROCESS.unhold(held)

    def __del__(self) -> None:
        self._forget_tail()
