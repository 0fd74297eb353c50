"""Workloads A and B on a database with a long history, beside one with none."""

import uvloop

from bench import scale
from bench.stock import stocking
from tests.support.history import fill_history
from tests.support.postgres import sql


def report(rig):
    uvloop.run(_measure(rig, rig.sized(5_000_000)))


async def _measure(rig, count):
    loads = scale.a_and_b(rig)
    async with scale.serving_all(rig, loads) as new, scale.serving_all(rig, loads) as old:
        url = old.project.database_url
        with stocking(url) as ids:
            fill_history(url, [ids["a"], ids["b"]], count, 29 * 86400)
            sql(
                url,
                """UPDATE tpf.executions SET status = 'SUCCEEDED', finished_at = now()
                WHERE status = 'QUEUED'""",
            )
        [[size]] = sql(url, "SELECT pg_database_size(current_database())")
        title = f"{count:,} executions in history ({size / 1e9:.1f} GB)"
        services = {"No history": new, "History": old}
        for pace, checkpoint in {
            "each just after a checkpoint": True,
            "back to back": False,
        }.items():
            costs = await scale.in_turn(rig, loads, services, checkpoint=checkpoint)
            scale.show(f"{title}: batches {pace}", loads, costs)
