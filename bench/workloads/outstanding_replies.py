"""Workloads A and B while very many replies are awaited, by another step or by their own."""

from dataclasses import replace

import uvloop

from bench import scale
from bench.stock import REQUESTS, stocking
from tests.support.history import fill_history
from tests.support.postgres import sql


def report(rig):
    uvloop.run(_measure(rig, rig.sized(100_000)))


async def _measure(rig, executions):
    a, b = scale.a_and_b(rig)
    wide = replace(
        b, title="B, in that step", name="wide", more_yaml="      maxInFlight: 2000000\n"
    )
    loads, count = [a, b, wide], executions * REQUESTS
    async with scale.serving_all(rig, loads) as idle, scale.serving_all(rig, loads) as waiting:
        url = waiting.project.database_url
        with stocking(url) as ids:
            fill_history(url, [ids["wide"]], executions, 600)
            sql(
                url,
                """UPDATE tpf.executions SET status = 'WAITING_EXTERNAL', finished_at = NULL,
                    error_code = NULL, error_message = NULL, error_step = NULL
                WHERE source_key LIKE 'day-%'""",
            )
        costs = await scale.in_turn(rig, loads, {"None": idle, "Outstanding": waiting})
        assert sql(url, "SELECT count(*) FROM tpf.interactions WHERE state = 'sent'")[0][0] == count
    scale.show(f"{count:,} replies outstanding, for {executions:,} executions", loads, costs)
