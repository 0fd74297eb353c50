"""Claims executions as fast as they finish, fairly between pipelines, and sees each to its end."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from uuid import UUID

from tpf.model.claim import Claim
from tpf.model.errors import Outage
from tpf.runtime.execution import Run, conclude_plain
from tpf.runtime.pipeline import Pipeline
from tpf.runtime.worker_context import WorkerContext
from tpf.store import claims
from tpf.store.hints import set_within
from tpf.workers.lanes import TICK, Lanes

_MOST_HELD = 3000
_LARGEST_CLAIM = 1000
_HOARDED_SECONDS = 1.0
_QUICK_REWIND = 0.25
_REWIND_PAUSE = 10


class _Cursor:
    """Where a pipeline's queue is read from. While a long transaction elsewhere holds up vacuum,
    the head of the queue fills with dead rows, so a slow look at it is not soon repeated."""

    def __init__(self) -> None:
        self.stale = False
        """Whether something older than the last claim may be queued."""
        self._after = 0
        self._started = self._rest_until = 0.0

    def start(self, *, rewind: bool) -> int:
        self._started = monotonic()
        if rewind or (self.stale and self._started >= self._rest_until):
            self.stale = False
            return 0
        return self._after

    def end(self, after: int, claimed: Sequence[Claim]) -> None:
        if claimed:
            self._after = claimed[-1].arrival
        took = monotonic() - self._started
        if not after and took > _QUICK_REWIND:
            self._rest_until = monotonic() + min(took * _REWIND_PAUSE, 30)


class Executor:
    def __init__(self, worker: WorkerContext, pipelines: Sequence[Pipeline]) -> None:
        self._worker = worker
        self._database = worker.database
        self._pipelines = deque(pipelines)
        self._ids = [pipeline.id for pipeline in pipelines]
        self._wake = asyncio.Event()
        self._may_claim = asyncio.Event()
        self._lanes = Lanes(partial(self._database.loop.call_soon_threadsafe, self._wake.set))
        self._held: dict[tuple[UUID, int], Run] = {}
        self._holds: Counter[int] = Counter()
        """By pipeline. One that holds nothing may always start one, whatever the others do."""
        self._queued = set(self._ids)
        """The pipelines that may have queued executions."""
        self._cursors = {pipeline_id: _Cursor() for pipeline_id in self._ids}
        self._has_suspect = False
        self._stopping = False
        self._unsure = False
        self._cancelled = False
        self._next_look = 0.0
        self._last_claim = 0.0
        for pipeline_id in self._ids:
            worker.hints.on(f"work:{pipeline_id}", partial(self._note_work, pipeline_id))
            worker.hints.on(f"arrived:{pipeline_id}", partial(self._note_arrival, pipeline_id))
        worker.hints.on("due", self._note_due)
        worker.hints.on("cancel", self._note_cancel)

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        """Returns after `stop`, once everything that had started has ended."""
        async with asyncio.TaskGroup() as tasks:
            claiming = tasks.create_task(self._claim_until_stopped())
            while not claiming.done() or self._held:
                finished: dict[Pipeline, list[Run]] = defaultdict(list)
                for run in self._lanes.collect():
                    finished[run.pipeline].append(run)
                for pipeline, runs in finished.items():
                    tasks.create_task(self._conclude(pipeline, runs))
                self._lanes.adjust(bool(self._queued))
                self._lanes.fill()
                if self._stopping or (self._queued and self._room() > 0):
                    self._may_claim.set()
                await set_within(self._wake, TICK if self._held or self._stopping else 1)

    def _room(self) -> int:
        return min(self._lanes.room(), _MOST_HELD - len(self._held), _LARGEST_CLAIM)

    def _note_work(self, pipeline_id: int) -> None:
        self._cursors[pipeline_id].stale = True
        self._note_arrival(pipeline_id)

    def _note_arrival(self, pipeline_id: int) -> None:
        self._queued.add(pipeline_id)
        self._may_claim.set()

    def _note_due(self) -> None:
        self._next_look = 0
        self._may_claim.set()

    def _note_cancel(self) -> None:
        self._cancelled = True
        self._may_claim.set()

    async def _claim_until_stopped(self) -> None:
        while not self._stopping:
            try:
                if self._unsure or self._cancelled:
                    await self._reconcile()
                if monotonic() >= self._next_look:
                    await self._look()
                await self._claim()
            except Outage:
                self._unsure = True
                await asyncio.sleep(0.2)
            await set_within(self._may_claim, max(self._next_look - monotonic(), 0.005))
        await self._give_back(self._lanes.take_back())
        if self._unsure:
            with suppress(Outage):
                await self._reconcile()

    async def _look(self) -> None:
        """What no hint announces: waits that have ended, and hints that were lost."""
        interval = self._worker.hints.interval
        self._next_look = monotonic() + interval
        if (wait := await self._database.run(claims.queue_due, self._ids)) is not None:
            self._next_look = min(self._next_look, monotonic() + max(wait, 0.01))
        for pipeline_id in self._ids:
            self._note_work(pipeline_id)
        self._cancelled |= self._database.pooled
        if self._lanes.waiting and monotonic() - self._last_claim > _HOARDED_SECONDS:
            await self._give_back(self._lanes.take_back())

    async def _claim(self) -> None:
        for _ in self._ids:
            pipeline = self._pipelines[0]
            room, idle = self._room(), self._queued.difference(+self._holds)
            if not self._queued or (room <= 0 and not idle):
                return
            self._pipelines.rotate(-1)
            if pipeline.id not in (self._queued if room > 0 else idle):
                continue
            share = max(1, room // len(self._queued))
            self._queued.discard(pipeline.id)
            config, cursor = pipeline.plan.config, self._cursors[pipeline.id]
            after = cursor.start(rewind=config.order == "arrival")
            claimed = await self._database.run(
                claims.claim,
                self._worker.id,
                pipeline.id,
                share,
                suspects=not self._has_suspect,
                max_running=config.max_running,
                in_order=config.order == "arrival",
                after=after,
                only=pipeline.only,
            )
            cursor.end(after, claimed)
            if len(claimed) == share or any(claim.suspect for claim in claimed):
                self._queued.add(pipeline.id)
            if claimed:
                self._start(pipeline, claimed)

    def _start(self, pipeline: Pipeline, claimed: list[Claim]) -> None:
        self._last_claim = monotonic()
        apart = claimed[0] if self._held and not self._holds[pipeline.id] else None
        self._holds[pipeline.id] += len(claimed)
        for claim in claimed:
            self._has_suspect |= claim.suspect
            run = self._held[claim.id, claim.fence] = Run(pipeline, claim)
            (self._lanes.start_apart if claim is apart else self._lanes.waiting.append)(run)
        self._lanes.fill()
        self._wake.set()

    async def _conclude(self, pipeline: Pipeline, runs: list[Run]) -> None:
        async def alone(run: Run) -> None:
            await run.conclude()
            self._release([run])

        others = await conclude_plain(pipeline, runs)
        self._release(set(runs).difference(others))
        await asyncio.gather(*map(alone, others))

    def _release(self, runs: Collection[Run]) -> None:
        for run in runs:
            del self._held[run.claim[:2]]
            self._holds[run.pipeline.id] -= 1
            if run.claim.suspect:
                self._has_suspect = False
                for pipeline_id in self._ids:
                    self._note_work(pipeline_id)
        for pipeline in {run.pipeline for run in runs}:
            config = pipeline.plan.config
            if config.max_running is not None or config.order == "arrival":
                self._note_work(pipeline.id)
        if self._queued:
            self._may_claim.set()

    async def _give_back(self, runs: list[Run]) -> None:
        if runs:
            await self._database.insist(claims.give_back, [run.claim for run in runs])
        self._release(runs)

    async def _reconcile(self) -> None:
        """Stops runs that were cancelled, and frees claims whose answer was lost in an outage."""
        self._cancelled, runs = False, dict(self._held)
        if not runs and not self._unsure:
            return
        stored = await self._database.run(claims.held_by, self._worker.id, self._ids)
        standing = {(claim.id, claim.fence): claim for claim in stored}
        for key, run in runs.items():
            if key not in standing:
                run.interrupt()
        if unknown := [claim for key, claim in standing.items() if key not in runs]:
            await self._database.run(claims.give_back, unknown)
        self._unsure = False
