"""A plan bound to the stages, in one worker process."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import cache, partial
from typing import Any
from uuid import UUID

from tpf.awaits.gate import Gate
from tpf.awaits.stage import cross
from tpf.connectors.protocol import Store
from tpf.flow.group_commit import GroupCommit
from tpf.flow.scope import Kept, Scope, Stage, Stream
from tpf.ingest.filters import below
from tpf.model.claim import Claim, LeaseLost
from tpf.payloads.materializer import Materializer
from tpf.publish.publisher import Publisher
from tpf.publish.target import Publication, Target
from tpf.runtime import links, listings, references, sources, tables
from tpf.runtime.archives import source_store
from tpf.runtime.endings import check_rejects
from tpf.runtime.gates import bind_gate
from tpf.runtime.inputs import ObjectInput, stored_input
from tpf.runtime.outputs import ObjectOutput
from tpf.runtime.registration import Registered, store_of
from tpf.runtime.worker_context import WorkerContext
from tpf.steps.step import Step
from tpf.store import claims, journal
from tpf.store.chores import Chore
from tpf.store.claims import Ending
from tpf.store.database import Tx

SWEEP = "sweep"

ChoreHandler = Callable[[Sequence[Chore]], Sequence[Exception | None]]
"""Blocks, and answers for each chore. One that failed is tried again later."""

Output = Callable[[Stream, Scope, Publication, str], None]
"""Stages a stream into a publication, given the source key below its prefix."""


class Pipeline:
    def __init__(self, worker: WorkerContext, registered: Registered) -> None:
        self.worker = worker
        self.plan = plan = registered.plan
        self.id = registered.id
        self.only = registered.only
        self.gate_ids = registered.gates
        self.step_names = [step.name for step in plan.steps]
        self.check_rejects = partial(check_rejects, plan.config.max_rejects)

        @cache
        def source(name: str) -> Store:
            return source_store(plan, plan.config.sources[name])

        self.materializer = Materializer(plan, source)
        self.source = source(plan.input.source_name) if plan.input.source_name else None
        self.input: Callable[[Scope], Stream] = partial(stored_input, plan.input)
        if self.source is not None:
            self.input = ObjectInput(plan.input, self.source, self.materializer)

        self.publisher = Publisher(worker.database, worker.id, plan.name, self.id, self._targets())
        self.output: Output | None = None
        if plan.output is not None and plan.output.target.kind == "object":
            self.output = ObjectOutput(plan, plan.output, worker.database, self.publisher).stage
        self.on_published: Callable[[Scope, Publication], None] | None = None
        """Blocks. Called at least once when the outputs are visible, and before success."""

        self.gates: list[Gate] = []
        self.stages: list[Stage] = []
        for index, step in enumerate(plan.steps):
            if step.awaits is None:
                self.stages.append(Step(step, index, worker.board))
            else:
                gate = bind_gate(worker, registered, index, self.materializer, self.check_rejects)
                self.gates.append(gate)
                self.stages.append(partial(cross, gate))

        self.chores: dict[str, ChoreHandler] = {SWEEP: self._sweep}
        self.after_success: list[str] = []
        """The kinds of chore that the commit which marks a success creates."""
        self.with_success: list[Callable[[Tx, list[UUID]], Awaitable[None]]] = []
        """Called last in that transaction, with the executions that it marks."""
        self.before_rerun: list[Callable[[Tx, Claim], Awaitable[None]]] = []
        """May raise, before what an earlier run kept is erased."""
        self.services: list[Callable[[], Coroutine[Any, Any, None]]] = [self.publisher.litter.run]
        """Loops that run on the worker's event loop until they are cancelled."""
        self.endings: GroupCommit[Ending, bool] = GroupCommit(self._end)
        self.journal: GroupCommit[tuple[Claim, list[Kept]], None] = GroupCommit(self._keep, 200)
        for feature in (sources, tables, listings, references, links):
            feature.attach(self)

    def _targets(self) -> dict[str, Target]:
        plan = self.plan
        configs = dict(plan.config.publish)
        for output in (plan.output and plan.output.rejects, plan.output):
            if output is not None:
                configs[output.target_name] = output.target
        return {
            name: Target(name, config, store_of(plan, config))
            for name, config in configs.items()
            if config.kind == "object"
        }

    def below_prefix(self, source_key: str) -> str:
        return below(self.source.prefix if self.source else "", source_key)

    def write_journal(self, claim: Claim, rows: list[Kept]) -> None:
        """Blocks."""

        async def write() -> None:
            await self.journal.submit((claim, rows))

        self.worker.database.start(write()).result()

    async def _keep(self, batch: list[tuple[Claim, list[Kept]]]) -> list[LeaseLost | None]:
        return await self.worker.database.run(journal.write, batch)

    async def _end(self, endings: list[Ending]) -> list[bool]:
        ended = await self.worker.database.insist(self._record, endings)
        return [ending[:2] in ended for ending in endings]

    async def _record(self, tx: Tx, endings: list[Ending]) -> set[tuple[UUID, int]]:
        ended = await claims.end(tx, endings, self.after_success)
        for write in self.with_success:
            if ids := [e.id for e in endings if e.status == "SUCCEEDED" and e[:2] in ended]:
                await write(tx, ids)
        return ended

    def _sweep(self, chores: Sequence[Chore]) -> list[None]:
        for chore in chores:
            self.publisher.sweep(UUID(bytes=chore.payload))
        return [None] * len(chores)
