"""Holds a response on disk for a client that sends everything before it reads."""

import asyncio
from collections.abc import AsyncIterator
from typing import IO

IN_MEMORY = 1 << 20
LARGEST = 1 << 30
_CHUNK = 1 << 18


class Outbox:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._written = self._read = 0
        self._ended = False
        self._filled = asyncio.Event()
        self._emptied = asyncio.Event()

    async def put(self, data: bytes) -> None:
        """Past `LARGEST`, it waits until the reader has caught up."""
        while self._written >= LARGEST:
            self._emptied.clear()
            await self._emptied.wait()
        self._file.seek(self._written)
        self._written += self._file.write(data)
        self._filled.set()

    def end(self) -> None:
        self._ended = True
        self._filled.set()

    async def chunks(self) -> AsyncIterator[bytes]:
        while self._written or not self._ended:
            if not self._written:
                self._filled.clear()
                await self._filled.wait()
                continue
            self._file.seek(self._read)
            chunk = self._file.read(min(_CHUNK, self._written - self._read))
            self._read += len(chunk)
            if self._read == self._written:
                self._read = self._written = 0
                self._emptied.set()
            yield chunk
