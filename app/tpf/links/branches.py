"""The transport of a step's required branches: sending an item starts a child in each."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from tpf.flow.bridges import in_thread
from tpf.model.backoff import backoff
from tpf.model.interaction import Accepted, Request, Unsent
from tpf.model.text import describe
from tpf.pipeline.handoffs import required
from tpf.pipeline.plan import StepPlan
from tpf.pipeline.shapes import Shape
from tpf.store import branches
from tpf.store.database import Database
from tpf.store.handoffs import Handed
from tpf.telemetry import metrics
from tpf.transports.protocol import Report


class Offer(NamedTuple):
    """One of the step's own items, on its way into the await."""

    position: int
    origin: int
    item: Any


class Offered(Shape):
    """Stores an `Offer` as `[position, origin, item]`, and reads back the item alone.

    A request is answered with nothing, so what goes on after the await is the item as it came.
    """

    def __init__(self, items: Shape) -> None:
        super().__init__(items.variants)
        self._items = items

    def encode(self, value: Offer) -> bytes:
        return b"[%d,%d,%s]" % (value.position, value.origin, self._items.encode(value.item))

    def decode(self, data: bytes) -> Any:
        return self.offer(data).item

    def offer(self, data: bytes) -> Offer:
        position, origin, item = data[1:-1].split(b",", 2)
        return Offer(int(position), int(origin), self._items.decode(item))


class BranchTransport:
    capacity = branches.WINDOW
    attempts: int | None = None

    def __init__(self, database: Database, gate_id: int, pipeline: str, step: StepPlan) -> None:
        self.shape = Offered(step.gives)
        self._database = database
        self._gate_id = gate_id
        self._pipeline = pipeline
        self._step = step
        self._branches = required(step)
        self._tasks: set[asyncio.Task[None]] = set()

    def send(self, requests: Sequence[Request], report: Report) -> None:
        self._tasks.add(task := asyncio.create_task(self._start(requests, report)))
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        """The dispatcher has waited for every report."""

    async def _start(self, requests: Sequence[Request], report: Report) -> None:
        items, ready = await in_thread(self._prepare, requests, report)
        try:
            await self._database.run(branches.start, self._gate_id, items, [r.key for r in ready])
        except Exception as error:
            for request in ready:
                report(Unsent(request.key, describe(error), backoff(0.25, request.failures, 30)))
            return
        for request in ready:
            report(Accepted(request.key))
        if first_sends := sum(request.sends == 1 for request in ready):
            for branch in self._branches:
                count_handed(self._pipeline, self._step.name, branch.pipeline, first_sends)

    def _prepare(
        self, requests: Sequence[Request], report: Report
    ) -> tuple[dict[str, list[Handed]], list[Request]]:
        step, ready = self._step, []
        items: dict[str, list[Handed]] = {branch.pipeline: [] for branch in self._branches}
        for request in requests:
            try:
                position, origin, item = self.shape.offer(request.payload)
                bodies = [step.gives.encode_for(item, tagged=b.tagged) for b in self._branches]
            except Exception as error:
                reason = f"A stored item no longer fits the code: {describe(error)}"
                report(Unsent(request.key, reason, None))
                continue
            ready.append(request)
            place = (request.execution_id, step.name, position, origin)
            for branch, body in zip(self._branches, bodies, strict=True):
                items[branch.pipeline].append(
                    Handed(*place, branch.policy, body, request=request.key)
                )
        return items, ready


def count_handed(pipeline: str, step: str, receiver: str, items: int) -> None:
    metrics.count("handoff_items", items, pipeline=pipeline, step=step, target=receiver)
