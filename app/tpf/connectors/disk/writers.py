"""Tells whether a process on this machine has a file open for writing.

A read lease answers that exactly, but Linux grants one only on a local disk, to the file's owner or
with CAP_LEASE. Otherwise two partial answers are joined: the descriptors of the processes that we
may inspect, and writes by anyone that no close has followed since the folder was first listed.
"""

import fcntl
import os
import signal
import stat
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from tpf.connectors.disk.syscalls import LINUX, is_local, libc

_MODIFY, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 2, 8, 0x40, 0x80, 0x100, 0x200
_WATCHED = _MODIFY | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_OVERFLOW, _IS_FOLDER = 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")
_CAP_LEASE = 1 << 28
_CLOCK_TICK = 0.02


def take_lease(descriptor: int) -> bool | None:
    """True: nobody writes, and nobody can until `drop_lease` or close. False: somebody does.
    None: there is no telling this way."""
    if not LINUX:
        return None
    try:
        # A writer who arrives meanwhile signals us. SIGIO would kill; SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        # Network file systems also answer so when they merely hold no delegation.
        return False if is_local(descriptor) else None
    except OSError:
        return None
    return True


def drop_lease(descriptor: int) -> None:
    with suppress(BlockingIOError):  # The kernel took it back already.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)


@cache
def may_lease_any_file() -> bool:
    with suppress(OSError), open("/proc/self/status") as status:
        return any(
            line.startswith("CapEff:") and int(line.split()[1], 16) & _CAP_LEASE for line in status
        )
    return False


def _open_for_writing() -> Iterator[tuple[int, int]]:
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), os.scandir(f"/proc/{process}/fd") as links:
            for link in links:
                with suppress(OSError):
                    if link.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                        file = link.stat()
                        yield file.st_dev, file.st_ino


class Writers:
    """The answer where no lease is to be had."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._events = -1
        self._folders: dict[int, str] = {}
        self._unclosed: dict[str, int] = {}
        self._open: set[tuple[int, int]] = set()
        self._scanned = 0.0

    def watch(self, folder: str) -> None:
        if not LINUX or may_lease_any_file():
            return
        with self._lock:
            if self._events < 0:
                self._events = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            watch = libc.inotify_add_watch(self._events, os.fsencode(folder), _WATCHED)
            if watch >= 0:
                self._folders[watch] = os.path.realpath(folder)
            self._read_events()

    def has_open(self, path: str, file: os.stat_result) -> bool:
        if not LINUX:
            return False
        with self._lock:
            self._read_events()
            event = self._unclosed.get(os.path.realpath(path)) if self._unclosed else None
            # Setting a time and making a link raise these events too, and no close follows them.
            written = event == _MODIFY or (event == _CREATE and not file.st_size)
            if written and file.st_mtime_ns == file.st_ctime_ns:
                return True
            # One scan serves every file that was last changed before it, and was not open then.
            identity = file.st_dev, file.st_ino
            if identity in self._open or self._scanned < file.st_ctime + _CLOCK_TICK:
                self._scanned = time.time()
                self._open = set(_open_for_writing())
            return identity in self._open

    def _read_events(self) -> None:
        while self._events >= 0:
            try:
                events = os.read(self._events, 1 << 16)
            except BlockingIOError:
                return
            end = 0
            while end < len(events):
                watch, mask, _, size = _EVENT.unpack_from(events, end)
                end += _EVENT.size + size
                name = os.fsdecode(events[end - size : end].rstrip(b"\0"))
                path = os.path.join(self._folders.get(watch, ""), name)
                if mask & _OVERFLOW:
                    self._unclosed.clear()  # Their closes may be among the lost events.
                elif mask & (_MODIFY | _CREATE) and not mask & _IS_FOLDER:
                    self._unclosed[path] = mask
                else:
                    self._unclosed.pop(path, None)

    def close(self) -> None:
        with self._lock:
            if self._events >= 0:
                os.close(self._events)
            self._events = -1
