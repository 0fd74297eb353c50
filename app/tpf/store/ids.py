"""Makes the identifiers that are stored."""

import hashlib
import os
import random
import time
from collections.abc import Callable
from uuid import UUID

from asyncpg.pgproto import pgproto

# A subclass of UUID that is several times quicker to build, hash, print and send.
_uuid: Callable[[bytes], UUID] = pgproto.UUID
_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)
_FREE_BITS = 0xFFFFFFFF_FFFF_0FFF_3FFF_FFFFFFFFFFFF
_VERSION_8 = 0x00000000_0000_8000_8000_000000000000


def new_id() -> UUID:
    """A version 7 UUID: these sort by time, so recent rows stay together in an index."""
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    high = milliseconds << 16 | 0x7000 | rest * 4096 // 1_000_000
    low = _random.getrandbits(62) | 1 << 63
    return _uuid((high << 64 | low).to_bytes(16))


def derive_id(*parts: str) -> UUID:
    """A version 8 UUID that stands for these strings. Stored keys depend on every detail here."""
    text = "".join([f"{len(part)}:{part}" for part in parts])
    digest = int.from_bytes(hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest()) >> 128
    return _uuid((digest & _FREE_BITS | _VERSION_8).to_bytes(16))
