"""Starts what `tpf run` and `tpf serve` both need: plans, database and worker processes."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from tpf.pipeline.plan import Plan
from tpf.runtime.intake import bind_ingest
from tpf.runtime.registration import Registered, register
from tpf.settings import Settings
from tpf.store import secrets
from tpf.store.database import Database
from tpf.store.migrate import migrate
from tpf.telemetry import logs
from tpf.workers.child import Child
from tpf.workers.janitor import Janitor
from tpf.workers.poller import Poller
from tpf.workers.supervisor import Supervisor

_HAND_BACK_SECONDS = 4


@dataclass(frozen=True, slots=True)
class Node:
    """One `tpf` command's hold on its pipelines."""

    settings: Settings
    database: Database
    pipelines: Sequence[Registered]

    @classmethod
    @asynccontextmanager
    async def open(
        cls, settings: Settings, plans: Sequence[Plan], *, accept_changes: bool = False
    ) -> AsyncIterator["Node"]:
        """`settings.database_url` must be set. Migrates, and registers the pipelines."""
        assert settings.database_url is not None
        await migrate(settings.database_url)
        patience = max(settings.lease_seconds, 2)
        async with Database.open(settings.database_url, size=8, patience=patience) as database:
            registered = [await register(database, p, accept_changes=accept_changes) for p in plans]
            signing_key = await database.run(secrets.secret, secrets.SIGNING_KEY)
            yield cls(replace(settings, signing_key=signing_key), database, registered)

    def janitor(self) -> Janitor:
        return Janitor(self.database, self.pipelines, self.settings.retention)

    def pollers(self) -> dict[str, Poller]:
        return {
            pipeline.plan.name: Poller(self.database, pipeline, ingest)
            for pipeline in self.pipelines
            if (ingest := bind_ingest(self.database, pipeline))
        }

    @asynccontextmanager
    async def working(
        self, first: Sequence[Child], spawn: Callable[[], Child], stop: "Stop", log_level: str
    ) -> AsyncIterator[Supervisor]:
        """Workers run inside the block. Leaving drains them, until a deadline or a signal."""
        supervisor = Supervisor(
            self.database, self.settings, self.pipelines, first, spawn, log_level
        )
        await supervisor.rescue_others()
        running = asyncio.create_task(supervisor.run())
        running.add_done_callback(lambda _: stop.asked.set())
        try:
            yield supervisor
        finally:
            supervisor.drain()
            urged = asyncio.create_task(stop.urged.wait())
            await asyncio.wait(
                [running, urged],
                timeout=self.settings.drain_seconds,
                return_when=asyncio.FIRST_COMPLETED,
            )
            urged.cancel()
            supervisor.halt()
            # With the database away, the leases are left to run out.
            with suppress(TimeoutError):
                await asyncio.wait_for(running, _HAND_BACK_SECONDS)


class Stop:
    """The first SIGTERM or SIGINT asks to drain, and the second to end now."""

    def __init__(self) -> None:
        self.asked = asyncio.Event()
        self.urged = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._signalled)

    def _signalled(self) -> None:
        logs.info("server.halting" if self.asked.is_set() else "server.draining")
        (self.urged if self.asked.is_set() else self.asked).set()
