"""One caller's live view of a pipeline's output. Postgres is its buffer, so it holds one page."""

import asyncio
from time import monotonic

from tpf.api.inspecting import NotFound
from tpf.api.service import Service
from tpf.api.streams.events import Emit, Event
from tpf.pipeline.handoffs import checkpoint_kinds
from tpf.runtime.registration import Registered
from tpf.store import checkpoints, outcomes

MOST_BEHIND = 10_000
"""In executions. A subscriber that falls further behind loses the oldest."""
_PAGE = 1000
_IDLE_SECONDS = 0.1
_HEARTBEAT_SECONDS = 30


async def subscribe(service: Service, pipeline: Registered, emit: Emit) -> None:
    """Runs until it is cancelled."""
    if (kind := checkpoint_kinds(pipeline.plan).get(None)) is None:
        raise NotFound(
            f"{pipeline.plan.name} publishes its output and does not store it. "
            "Add `checkpoint: true` to its last step."
        )
    database = service.database
    cursor = await database.run(checkpoints.end, pipeline.id)
    heartbeat = 0.0
    while True:
        if monotonic() >= heartbeat:
            await emit([Event("live")])
            heartbeat = monotonic() + _HEARTBEAT_SECONDS
        items, cursor = await database.insist(checkpoints.read_on, pipeline.id, kind, cursor, _PAGE)
        if not items:
            await asyncio.sleep(_IDLE_SECONDS)
            continue
        await emit([Event("item", 0, str(i.execution_id), items=[i.payload]) for i in items])
        heartbeat = monotonic() + _HEARTBEAT_SECONDS
        cursor, skipped = await database.insist(
            outcomes.catch_up, pipeline.id, kind, cursor, MOST_BEHIND
        )
        if skipped:
            await emit([Event("dropped", count=skipped)])
