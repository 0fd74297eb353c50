"""`NOTIFY` as a hint that something changed. Polling alone is correct; hints make it quick."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import asyncpg

from tpf.model.errors import Outage
from tpf.store.database import UNAVAILABLE, Database, Tx, connect

_CHANNEL = "tpf"
_CHECK_SECONDS = 10


async def hint(tx: Tx, *topics: str) -> None:
    """Topics include `arrived:<pipeline id>` for new executions and `work:<pipeline id>` for those
    that are queued again, `gate:<gate id>`, `poll:<name>`, `chores` and `cancel`."""
    if topics:
        await tx.execute(f"SELECT pg_notify('{_CHANNEL}', t) FROM unnest($1::text[]) t", topics)


class Hints:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._listeners: dict[str, list[Callable[[], None]]] = defaultdict(list)
        self.interval = 0.2 if database.pooled else 1.0
        """How often to look without a hint. None comes through a pooler."""

    def on(self, topic: str, callback: Callable[[], None]) -> None:
        self._listeners[topic].append(callback)

    def fire(self, topic: str) -> None:
        for callback in self._listeners.get(topic, ()):
            callback()

    async def listen(self) -> None:
        """Runs until cancelled, and reconnects by itself."""
        while not self._database.pooled:
            with suppress(Outage, asyncpg.InterfaceError, *UNAVAILABLE):
                await self._listen_once()
            await asyncio.sleep(0.5)

    async def _listen_once(self) -> None:
        connection = await connect(self._database.url)
        lost = asyncio.Event()
        try:
            connection.add_termination_listener(lambda _: lost.set())
            await connection.add_listener(_CHANNEL, lambda *note: self.fire(str(note[3])))
            while not await set_within(lost, _CHECK_SECONDS):
                await connection.execute("SELECT 1", timeout=_CHECK_SECONDS)
        finally:
            connection.terminate()


async def set_within(event: asyncio.Event, seconds: float) -> bool:
    """Waits for the event or for the time to pass, and clears the event."""
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
    was_set = event.is_set()
    event.clear()
    return was_set
