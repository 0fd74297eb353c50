"""Prunes the history of a node's pipelines once it is older than the retention."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from time import monotonic
from uuid import UUID

from tpf.model.errors import Outage
from tpf.runtime.registration import Registered
from tpf.store import retention
from tpf.store.database import Database
from tpf.telemetry import logs


class Janitor:
    def __init__(self, database: Database, pipelines: Sequence[Registered], seconds: float) -> None:
        self._database = database
        self._pipelines = pipelines
        self._seconds = seconds

    async def run(self) -> None:
        """Runs until cancelled. It rests as long as it works, to leave the database to others."""
        while True:
            try:
                started = monotonic()
                async for _ in self._slices():
                    await asyncio.sleep(monotonic() - started)
                    started = monotonic()
            except Outage:
                pass
            except Exception as error:
                logs.error("retention.failed", exc_info=error)
            await asyncio.sleep(min(max(self._seconds / 10, 1), 600))

    async def tidy(self, seconds: float) -> None:
        """One pass, which ends early when the time is up."""
        deadline = monotonic() + seconds
        with suppress(Outage):
            async for _ in self._slices():
                if monotonic() > deadline:
                    return

    async def _slices(self) -> AsyncIterator[None]:
        run = self._database.run
        for pipeline in self._pipelines:
            after: UUID | None = UUID(int=0)
            total = 0
            while after is not None:
                count, after = await run(retention.prune, pipeline.id, self._seconds, after)
                total += count
                yield
            if total:
                logs.info("history.pruned", pipeline=pipeline.plan.name, executions=total)
            rules = {step.name: step.config.idempotency for step in pipeline.plan.steps}
            for name, gate_id in (await run(retention.gates, pipeline.id)).items():
                keep_for = rule.keep_for if (rule := rules.get(name)) else None
                while await run(retention.sweep_units, gate_id, keep_for):
                    yield
        ids = [pipeline.id for pipeline in self._pipelines]
        onward: str | None = ""
        while onward is not None:
            onward = await run(retention.sweep_publications, ids, onward)
            yield
