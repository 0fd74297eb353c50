"""Workloads A and B before, after ten minutes of, and after a transaction that holds up vacuum."""

import asyncio
import time
from dataclasses import replace

import asyncpg
import uvloop

from bench import scale

PERIOD = 10


def report(rig):
    uvloop.run(_measure(rig, rig.sized(60)))


async def _measure(rig, periods):
    """The baseline is not another database's: an old transaction id holds up the whole server."""
    a, b = loads = scale.a_and_b(rig)
    meanwhile = [replace(a, files=1000), replace(b, rows=5000)]
    async with scale.serving_all(rig, loads) as service:
        costs = await scale.in_turn(rig, loads, {"Before": service})
        holder = await asyncpg.connect(service.project.database_url)
        await holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()")
        opened = time.monotonic()
        for period in range(1, periods + 1):
            for load in meanwhile:
                await scale.send(service, load)
            await asyncio.sleep(opened + period * PERIOD - time.monotonic())
        age = time.monotonic() - opened
        costs |= await scale.in_turn(rig, loads, {"Open": service})
        assert await holder.fetchval("SELECT pg_current_xact_id_if_assigned() IS NOT NULL")
        await holder.close()
        costs |= await scale.in_turn(rig, loads, {"Just closed": service})
    files, rows = (load.size * periods for load in meanwhile)
    title = f"A transaction open for {age:.0f} s, in which {files:,} files and {rows:,} rows passed"
    scale.show(title, loads, costs)
