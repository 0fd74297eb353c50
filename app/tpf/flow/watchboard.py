"""Shared memory in which a worker shows its supervisor what it is running, and until when.

The supervisor can read it while a step holds the interpreter, and after the worker has died.
"""

import math
import mmap
import struct
from typing import NamedTuple
from uuid import UUID

_SLOT = struct.Struct("d16sq")
_SLOTS = 8192
_WATCHES = _SLOT.size * _SLOTS
SIZE = _WATCHES + (64 << 10)


class Watch(NamedTuple):
    deadline: float
    """On the machine's monotonic clock."""
    execution_id: UUID
    step: int


class Watchboard:
    def __init__(self, descriptor: int = -1) -> None:
        self._memory = mmap.mmap(descriptor, SIZE)
        self._free = list(range(_WATCHES - _SLOT.size, -1, -_SLOT.size))
        self._deadlines = memoryview(self._memory).cast("d")

    def post(self, execution_id: UUID, step: int = -1, deadline: float = math.inf) -> int | None:
        try:
            slot = self._free.pop()
        except IndexError:
            return None
        # The deadline goes last, in one store, so a reader never sees half an entry.
        _SLOT.pack_into(self._memory, slot, 0.0, execution_id.bytes, step)
        self._deadlines[slot // 8] = deadline
        return slot

    def clear(self, slot: int | None) -> None:
        if slot is not None:
            self._deadlines[slot // 8] = 0.0
            self._free.append(slot)

    def watches(self) -> list[Watch]:
        return [
            Watch(deadline, UUID(bytes=execution_id), step)
            for deadline, execution_id, step in _SLOT.iter_unpack(self._memory[:_WATCHES])
            if deadline
        ]

    def complain(self, message: str) -> None:
        """Says why the worker cannot start. The supervisor shows that once for all of them."""
        data = message.encode(errors="backslashreplace")[: SIZE - _WATCHES]
        self._memory[_WATCHES : _WATCHES + len(data)] = data

    def complaint(self) -> str:
        return self._memory[_WATCHES:].rstrip(b"\0").decode(errors="replace")
