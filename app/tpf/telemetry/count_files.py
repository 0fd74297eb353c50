"""Keeps a server's counts in memory-mapped files, which outlive the processes that write them.

A process locks the first free file of its server's folder and adds to what is there, so a folder
has as many files as the server ever had processes at once. A file is a block of doubles, then a
line of JSON for each series that says where its cells are.
"""

import fcntl
import json
import mmap
import os
import shutil
import stat
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

from tpf.model.errors import UsageError
from tpf.telemetry.catalog import BUCKETS

Series = tuple[str, tuple[tuple[str, str], ...]]
"""A metric's name and its sorted labels."""

_CELLS = 32768
_BLOCK = _CELLS * 8
_SPARE = len(BUCKETS) + 2
"""The first cells take the series that find no room, and are never read."""
_FORGOTTEN_AFTER = 7 * 86400


def claim_folder(server: str) -> Path:
    """The folder that this server had before its restart. Locked for as long as it runs."""
    home = Path(tempfile.gettempdir(), f"tpf-metrics-{os.getuid()}")
    home.mkdir(mode=0o700, exist_ok=True)
    status = home.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
        raise UsageError(f"{home} is not this user's folder. Remove it, or set TMPDIR.")
    for old in home.iterdir():
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _FORGOTTEN_AFTER:
                lock = _locked(old, os.O_RDONLY)
                shutil.rmtree(old, ignore_errors=True)
                os.close(lock)
    for twin in count():
        folder = home / sha256(repr((server, twin, BUCKETS)).encode()).hexdigest()[:24]
        folder.mkdir(exist_ok=True)
        with suppress(BlockingIOError):
            _locked(folder, os.O_RDONLY)
            break
    os.utime(folder)
    return folder


def _locked(path: Path, flags: int) -> int:
    descriptor = os.open(path, flags, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _index(content: bytes) -> Iterator[tuple[Series, int, int]]:
    for line in content[_BLOCK:].splitlines():
        with suppress(ValueError):  # A line may be half written.
            name, labels, start, width = json.loads(line)
            yield (name, tuple(map(tuple, labels))), start, width


class CountFile:
    """The file that this process alone writes."""

    def __init__(self, folder: Path) -> None:
        for number in count():
            path = folder / f"{number}.counts"
            with suppress(BlockingIOError):
                self._descriptor = _locked(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
                break
        content = path.read_bytes()
        # Written out and not sparse: touching a mapped hole on a full disk ends the process.
        os.write(self._descriptor, bytes(max(0, _BLOCK - len(content))))
        self.cells = memoryview(mmap.mmap(self._descriptor, _BLOCK)).cast("d")
        known = list(_index(content))
        self._starts = {series: start for series, start, _ in known}
        self._free = max((start + width for _, start, width in known), default=_SPARE)
        self._lock = threading.Lock()

    def place(self, series: Series, width: int) -> int:
        """The index of the series' first cell."""
        with self._lock:
            if series not in self._starts and self._free + width <= _CELLS:
                line = json.dumps([*series, self._free, width])
                os.write(self._descriptor, f"\n{line}".encode())
                self._starts[series] = self._free
                self._free += width
            return self._starts.get(series, 0)


def totals(folder: Path) -> dict[Series, list[float]]:
    """The cells of each series, summed over the folder's files."""
    found: dict[Series, list[float]] = {}
    for path in folder.glob("*.counts"):
        content = path.read_bytes()
        for series, start, width in _index(content):
            cells = memoryview(content)[start * 8 : (start + width) * 8].cast("d")
            so_far = found.get(series, [0.0] * width)
            found[series] = [a + b for a, b in zip(so_far, cells, strict=True)]
    return found
