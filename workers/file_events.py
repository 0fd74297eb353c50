"""Says when a file may have arrived in a folder. A missed event only delays it to the next poll.

On Linux this reads inotify itself: watchfiles omits the closing of a file, and answers within
milliseconds only by waking a thousand times a second.
"""

import asyncio
import os
import struct
from collections.abc import AsyncIterator
from contextlib import suppress

from tpf.connectors.disk.syscalls import LINUX, last_error, libc
from tpf.flow.bridges import in_thread

_ATTRIBUTES, _CLOSE_WRITE, _MOVED_TO, _CREATE = 0x4, 0x8, 0x80, 0x100
_DELETE_SELF, _MOVE_SELF, _OVERFLOW, _IS_FOLDER = 0x400, 0x800, 0x4000, 0x40000000
_ARRIVED = _ATTRIBUTES | _CLOSE_WRITE | _MOVED_TO | _CREATE
_LEFT = _DELETE_SELF | _MOVE_SELF
_EVENT = struct.Struct("iIII")


async def arrivals(root: str, retry: float) -> AsyncIterator[None]:
    """Also yields whenever a watch begins, since a file may have come just before."""
    while True:
        with suppress(OSError, RuntimeError):
            async for _ in _from_inotify(root) if LINUX else _from_watchfiles(root):
                yield
        await asyncio.sleep(retry)


async def _from_inotify(root: str) -> AsyncIterator[None]:
    """Ends when the root is moved or deleted."""
    events = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if events < 0:
        raise last_error()
    folders: dict[int, str] = {}

    def watch(top: str) -> None:
        for folder, below, _ in os.walk(top):
            below[:] = [name for name in below if not name.startswith(".")]
            number = libc.inotify_add_watch(events, os.fsencode(folder), _ARRIVED | _LEFT)
            if number >= 0:
                folders[number] = folder

    try:
        await in_thread(watch, root)
        yield
        while root in folders.values():
            data, arrived, end = await _read(events), False, 0
            while end < len(data):
                number, mask, _, size = _EVENT.unpack_from(data, end)
                end += _EVENT.size + size
                name = os.fsdecode(data[end - size : end].rstrip(b"\0"))
                if mask & _OVERFLOW:
                    await in_thread(watch, root)
                    arrived = True
                elif mask & _DELETE_SELF or (mask & _MOVE_SELF and folders.get(number) == root):
                    folders.pop(number, None)
                elif mask & _ARRIVED and not name.startswith(".") and number in folders:
                    if mask & _IS_FOLDER:
                        await in_thread(watch, os.path.join(folders[number], name))
                    arrived = True
            if arrived:
                yield
    finally:
        os.close(events)


async def _read(descriptor: int) -> bytes:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)
    return os.read(descriptor, 1 << 16)


async def _from_watchfiles(root: str) -> AsyncIterator[None]:
    from watchfiles import Change, awatch

    def matters(change: Change, path: str) -> bool:
        return change is not Change.deleted and not os.path.basename(path).startswith(".")

    first = True
    async for changes in awatch(
        root, watch_filter=matters, step=10, debounce=200, rust_timeout=250, yield_on_timeout=True
    ):
        if changes or first:
            yield
        first = False
