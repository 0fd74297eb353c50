"""One worker inside the test's process, under a lease like any other."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tpf.flow.watchboard import Watchboard
from tpf.ingest.poll import PollReport
from tpf.runtime.worker_context import WorkerContext
from tpf.store import inspection, leases, pipelines, progress, recovery
from tpf.store.hints import Hints
from tpf.store.ids import new_id
from tpf.store.leases import Lease
from tpf.workers import rescue
from tpf.workers.node import Node
from tpf.workers.process import work

# Nothing renews it: if this process dies, others on the machine see that at once.
_LEASE_SECONDS = 86400
_DRAIN_SECONDS = 5


@asynccontextmanager
async def worker(node: Node) -> AsyncIterator["asyncio.Task[bool]"]:
    database, plans = node.database, {p.id: p.plan for p in node.pipelines}
    for other, expired in await database.run(leases.leases, list(plans)):
        if (dead := rescue.is_known_dead(other)) or expired:
            await database.run(rescue.rescue, other, if_expired=not dead)
    await database.run(recovery.end_outage_waits, list(plans))
    lease = Lease(new_id(), rescue.host(), os.getpid(), os.getpid(), list(plans))
    await database.run(leases.enrol, lease, _LEASE_SECONDS)
    context = WorkerContext(lease.worker_id, node.settings, database, Hints(database), Watchboard())
    stop = asyncio.Event()
    working = asyncio.create_task(work(context, node.pipelines, stop))
    try:
        yield working
    finally:
        stop.set()
        await asyncio.wait([working], timeout=_DRAIN_SECONDS)
        working.cancel()
        await asyncio.wait([working])
        clean = not (working.cancelled() or working.exception() or working.result())
        await database.run(rescue.bury, lease, rescue.Death([], None, None, clean), plans)
        if not working.cancelled():
            working.result()


async def poll(node: Node) -> dict[str, PollReport]:
    pollers = node.pollers()
    return {
        p.plan.name: await pollers[p.plan.name].poll_settled()
        for p in node.pipelines
        if p.plan.name in pollers and not await node.database.run(pipelines.is_paused, p.id)
    }


async def has_work(node: Node) -> bool:
    ids = [p.id for p in node.pipelines]
    in_order = [p.id for p in node.pipelines if p.plan.config.order == "arrival"]
    windows = {
        p.gates[step.name]: step.config.await_.max_in_flight
        for p in node.pipelines
        for step in p.plan.steps
        if step.config.await_
    }
    return await node.database.run(progress.has_work, ids, in_order) or (
        bool(windows) and await node.database.query(inspection.can_send, windows)
    )
