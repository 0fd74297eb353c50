"""Workloads A and B on sixteen worker processes, beside one for each core."""

import time

import uvloop

from bench import scale
from tests.support.postgres import sql

_DEADLOCKS = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
_STATISTICS_LAG = 11


def report(rig):
    uvloop.run(_measure(rig))


async def _measure(rig):
    a, b = scale.a_and_b(rig)
    loads = [a, b, scale.in_short_files(rig, b)]
    async with scale.serving_all(rig, loads) as few, scale.serving_all(rig, loads, 16) as many:
        services = {"One for each core": few, "Sixteen": many}
        costs = await scale.in_turn(rig, loads, services)
        # The engine repeats a transaction that deadlocked, so only Postgres knows of one.
        time.sleep(_STATISTICS_LAG)
        [[deadlocks]] = sql(many.project.database_url, _DEADLOCKS)
        assert "worker.died" not in many.processes["worker"].log
    scale.show(f"Sixteen worker processes: {deadlocks} deadlocks", loads, costs)
