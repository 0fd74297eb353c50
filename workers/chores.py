"""Does one pipeline's durable chores, in batches, until each has succeeded."""

import asyncio
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from tpf.flow.bridges import in_thread
from tpf.model.backoff import backoff
from tpf.model.errors import Outage, TpfError
from tpf.model.text import describe
from tpf.runtime.pipeline import Pipeline
from tpf.store import chores
from tpf.store.chores import Chore
from tpf.store.hints import set_within
from tpf.telemetry import logs

_BATCH = 200
_LONGEST_WAIT = 300.0


class Chores:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._worker = pipeline.worker
        self._wake = asyncio.Event()
        self._stopping = False
        self._worker.hints.on("chores", self._wake.set)

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        database, mine = self._worker.database, (self._worker.id, self._pipeline.id)
        unsure = False
        while not self._stopping:
            try:
                if unsure:
                    await database.run(chores.give_back, *mine)
                taken, unsure = await database.run(chores.take, *mine, _BATCH), False
            except Outage:
                taken, unsure = [], True
            for kind, batch in groupby(sorted(taken, key=attrgetter("kind")), attrgetter("kind")):
                await self._do(kind, list(batch))
            if not taken:
                await set_within(self._wake, self._worker.hints.interval)

    async def _do(self, kind: str, batch: list[Chore]) -> None:
        errors: Sequence[Exception | None]
        try:
            if (handler := self._pipeline.chores.get(kind)) is None:
                raise TpfError(f'The pipeline is no longer set up for "{kind}".')
            errors = await in_thread(handler, batch)
        except Exception as error:
            errors = [error] * len(batch)
        done, failed = [], []
        for chore, found in zip(batch, errors, strict=True):
            if found is None:
                done.append(chore.id)
            else:
                wait = backoff(1, chore.failures, _LONGEST_WAIT)
                failed.append((chore.id, describe(found), wait))
        await self._worker.database.insist(chores.settle, done, failed)
        if failed:
            name = self._pipeline.plan.name
            logs.warning("chore.failed", pipeline=name, kind=kind, error=next(filter(None, errors)))
