"""Makes the identifiers that are stored."""

import hashlib
import os
import time
from collections.abc import Callable
from uuid import UUID

from asyncpg.pgproto import pgproto

# A subclass of UUID that is several times quicker to build, hash, print and send.
_uuid: Callable[[bytes], UUID] = pgproto.UUID


def new_id() -> UUID:
    """A version 7 UUID: these sort by time, so recent rows stay together in an index."""
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    high = milliseconds << 16 | 0x7000 | rest * 4096 // 1_000_000
    low = int.from_bytes(os.urandom(8)) >> 2 | 1 << 63
    return _uuid((high << 64 | low).to_bytes(16))


def derive_id(*parts: str) -> UUID:
    """A version 8 UUID that stands for these strings. Stored keys depend on every detail here."""
    text = "".join([f"{len(part)}:{part}" for part in parts])
    digest = bytearray(hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest()[:16])
    digest[6] = digest[6] & 0x0F | 0x80
    digest[8] = digest[8] & 0x3F | 0x80
    return _uuid(bytes(digest))
