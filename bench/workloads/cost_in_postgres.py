"""What a file and a row cost Postgres over their life: run, vacuumed, written out and pruned."""

import uvloop

from bench import scale
from bench.rig import reach
from tests.support.machine import free_port

_SIZE = """SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
    WHERE relnamespace = 'tpf'::regnamespace AND relkind = 'r'"""
_IS_PRUNED = """SELECT (NOT EXISTS (SELECT FROM tpf.executions)
    AND NOT EXISTS (SELECT FROM tpf.pruned_units))::int"""


def report(rig):
    a, b = scale.a_and_b(rig)
    loads = [a, b, scale.in_short_files(rig, b)]
    print(f"\nThe cost in Postgres of each file or row, over {rig.runs} batches\n")
    print("| Load | CPU to run | to prune | WAL to run | to prune | Stored | Kept for ever |")
    print("|---|---|---|---|---|---|---|")
    for load in loads:
        run_cpu, prune_cpu, *sizes = uvloop.run(_measure(rig, load))
        cells = [f"{run_cpu * 1e6:,.0f} µs", f"{prune_cpu * 1e6:,.0f} µs"]
        print(f"| {' | '.join([load.title, *cells, *(f'{size:,.0f} B' for size in sizes)])} |")


async def _measure(rig, load):
    """What is kept for ever is measured compacted, since later rows fill the space around it."""
    async with scale.serving_all(rig, [load]) as service:
        ask = service.connection.fetchval

        async def settled():
            await ask("VACUUM")
            await ask("CHECKPOINT")
            return await scale.spent(service)

        start, empty = await settled(), await ask(_SIZE)
        for _ in range(rig.runs):
            await scale.send(service, load)
        ran, stored = await settled(), await ask(_SIZE)
        arguments = ("serve", f"{load.name}/pipeline.yaml", "--roles", "poller")
        service.project.start(*arguments, "--port", free_port(), env={"TPF_RETENTION": "0"})
        await reach(1, lambda: ask(_IS_PRUNED))
        pruned = await settled()
        await ask("VACUUM FULL")
        await ask("VACUUM")
        kept = await ask(_SIZE)
    cpu, wal = ([b - a, c - b] for a, b, c in zip(start, ran, pruned, strict=True))
    return [total / (load.size * rig.runs) for total in (*cpu, *wal, stored - empty, kept - empty)]
