"""Stands between the engine and Postgres or S3, and cuts, delays or refuses what passes."""

import asyncio
from contextlib import suppress

from bench.chaos.mischief import Mischief

_BODY = b"<Error><Code>SlowDown</Code><Message>Try again.</Message></Error>"
_BUSY = b"HTTP/1.1 503 Slow Down\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(_BODY)


class Relay:
    def __init__(self, connect, writes):
        """`writes` is how a message starts, or what it holds, if it changes something."""
        self.mischief = Mischief()
        self._connect = connect
        self._writes = writes
        self._ends = set()

    def cut(self):
        """Returns whether there was a connection to cut."""
        for end in self._ends:
            end.transport.abort()
        return bool(self._ends)

    async def serve(self, from_client, to_client):
        ends, doomed = {to_client}, False

        async def ask():
            nonlocal doomed
            while data := await from_client.read(1 << 18):
                if data.startswith((b"GET /", b"PUT /", b"POST /")) and self.mischief.now("error"):
                    to_client.write(_BUSY + _BODY)
                    return
                doomed = doomed or (self._writes(data) and self.mischief.now("lost"))
                to_server.write(data)
                await to_server.drain()

        async def answer():
            while data := await from_server.read(1 << 18):
                if doomed and not data.startswith(b"HTTP/1.1 100"):
                    return
                if self.mischief.now("late"):
                    await asyncio.sleep(0.5)
                to_client.write(data)
                await to_client.drain()

        async def quietly(direction):
            # uvloop raises RuntimeError for a write to what was cut.
            with suppress(OSError, RuntimeError):
                await direction()

        # Python 3.11 logs an error for a handler that ends by being cancelled.
        with suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await self._connect()
            ends.add(to_server)
            self._ends |= ends
            both = [asyncio.create_task(quietly(direction)) for direction in (ask, answer)]
            await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
            for task in both:
                task.cancel()
        self._ends -= ends
        for end in ends:
            end.close()
