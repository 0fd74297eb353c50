"""Keeps worker processes alive: renews their leases, and replaces those that die or overrun."""

import asyncio
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from uuid import UUID

import psutil

from tpf.flow.bridges import in_thread
from tpf.flow.watchboard import Watch
from tpf.model.backoff import backoff
from tpf.model.claim import Claim
from tpf.model.errors import Outage
from tpf.payloads import workspace
from tpf.runtime.registration import Registered, key_shape
from tpf.runtime.reporting import report_ending
from tpf.settings import Settings
from tpf.store import leases
from tpf.store.claims import Ending
from tpf.store.database import Database
from tpf.store.hints import set_within
from tpf.store.ids import new_id
from tpf.store.leases import Lease
from tpf.telemetry import logs
from tpf.workers import rescue
from tpf.workers.child import Child
from tpf.workers.orders import LITTERED, UNFIT, Orders


@dataclass(slots=True)
class _Worker:
    child: Child
    lease: Lease
    overdue: Watch | None = None
    killed: bool = False

    def kill(self) -> None:
        self.killed = True
        self.child.process.kill()

    def is_paused(self) -> bool:
        with suppress(psutil.Error):
            return psutil.Process(self.lease.pid).status() == psutil.STATUS_STOPPED
        return False


class Supervisor:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        pipelines: Sequence[Registered],
        first: Sequence[Child],
        spawn: Callable[[], Child],
        log_level: str,
    ) -> None:
        self.unfit: str | None = None
        """Why a worker could not load the pipelines."""
        self._database = database
        self._settings = settings
        self._plans = {pipeline.id: pipeline.plan for pipeline in pipelines}
        self._shapes = {p.plan.name: (p.id, p.gates, p.only, key_shape(p.plan)) for p in pipelines}
        self._first = first
        self._spawn = spawn
        self._log_level = log_level
        self._workers: dict[UUID, _Worker] = {}
        self._draining = asyncio.Event()
        self._timed = any(s.service and s.config.timeout for p in pipelines for s in p.plan.steps)

    async def run(self) -> None:
        """Returns after `drain`, once every worker has ended and its work is disposed of."""
        await in_thread(workspace.remove_abandoned)
        async with asyncio.TaskGroup() as tasks:
            renewing = tasks.create_task(self._keep_leases())
            await asyncio.wait([tasks.create_task(self._keep_one(c)) for c in self._first])
            renewing.cancel()

    def drain(self) -> None:
        """Workers finish what they have started, and take nothing new."""
        self._draining.set()
        for worker in self._workers.values():
            worker.child.process.terminate()

    def halt(self) -> None:
        """Workers end now, and their work is handed back at no cost in attempts."""
        self._draining.set()
        for worker in self._workers.values():
            worker.kill()

    async def rescue_others(self, *, expired: bool = True) -> None:
        for lease, has_expired in await self._database.run(leases.leases, list(self._plans)):
            dead = lease.worker_id not in self._workers and rescue.is_known_dead(lease)
            if dead or (expired and has_expired):
                ended = await self._database.run(rescue.rescue, lease, if_expired=not dead)
                if ended is not None:
                    logs.info("worker.rescued", worker_id=str(lease.worker_id), pid=lease.pid)
                    self._report(ended)

    async def _keep_one(self, child: Child) -> None:
        quick_deaths = 0
        while True:
            started = monotonic()
            try:
                was_idle = await self._watch(child)
            finally:
                child.close()
            quick_deaths = quick_deaths + 1 if was_idle and monotonic() - started < 10 else 0
            if quick_deaths > 4:
                self.unfit = self.unfit or "The workers could not load the pipelines."
            if quick_deaths > 3:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._draining.wait(), backoff(0.1, quick_deaths - 4, 5))
            if self._draining.is_set():
                return
            child = self._spawn()

    async def _watch(self, child: Child) -> bool:
        """Until it has ended. Returns whether it crashed with no work to blame."""
        seconds, process = self._settings.lease_seconds, child.process
        lease = Lease(new_id(), rescue.host(), os.getpid(), process.pid, list(self._plans))
        await self._database.insist(leases.enrol, lease, seconds)
        worker = self._workers[lease.worker_id] = _Worker(child, lease)
        options = (self._database.pooled, max(seconds, 2), self._log_level, self._shapes)
        child.instruct(Orders(lease.worker_id, self._settings, *options))
        if self._draining.is_set():
            process.terminate()
        ended = asyncio.Event()
        waiting = asyncio.ensure_future(in_thread(process.wait))
        waiting.add_done_callback(lambda _: ended.set())
        while not await set_within(ended, 0.1 if self._timed else 3600):
            now = monotonic()
            late = [watch for watch in child.board.watches() if watch.deadline < now]
            if late and not worker.killed and not worker.is_paused():
                worker.overdue = min(late)
                worker.kill()
        del self._workers[lease.worker_id]
        status, running = waiting.result(), child.board.watches()
        if status == UNFIT and (reason := child.board.complaint()) != self.unfit:
            self.unfit = reason
            if logs.enabled("info"):  # A command ends with it.
                logs.error("worker.unfit", reason=reason)
        cause = None
        if not worker.killed and (running or status not in (0, LITTERED, UNFIT)):
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            logs.error("worker.died", worker_id=str(lease.worker_id), pid=lease.pid, cause=cause)
        death = rescue.Death(running, worker.overdue, cause, status == 0 and not running)
        self._report(await self._database.insist(rescue.bury, lease, death, self._plans))
        if not death.clean:
            await in_thread(workspace.remove_abandoned)
        return status in (1, UNFIT) and not running

    async def _keep_leases(self) -> None:
        seconds = self._settings.lease_seconds
        trusted_from = 0.0
        while True:
            try:
                workers = [w for w in self._workers.values() if not w.is_paused()]
                ids = [worker.lease.worker_id for worker in workers]
                renewed = await self._database.run(leases.renew, ids, seconds)
                for worker in workers:
                    if worker.lease.worker_id not in renewed:
                        worker.kill()
                await self.rescue_others(expired=monotonic() >= trusted_from)
            except Outage as error:
                if monotonic() >= trusted_from:
                    logs.warning("database.unavailable", error=error)
                # The other supervisors could not renew either, and need time to.
                trusted_from = monotonic() + seconds
            await asyncio.sleep(min(seconds / 4, 2))

    def _report(self, endings: Sequence[tuple[Claim, Ending]]) -> None:
        for claim, ending in endings:
            if plan := self._plans.get(claim.pipeline_id):
                report_ending(plan.name, claim.source_key, ending)
