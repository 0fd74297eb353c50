"""A very long file through workload B's pipeline, with each process's peak memory. Linux only."""

import uvloop

from bench import payments
from bench.service import serving

BUDGET_MB = 250


async def _measure(root, url):
    async with serving("reply_per_row", root, url) as service:
        seconds = await service.time_batch(1)
        assert "worker.died" not in service.processes["worker"].log, "Its peak ended with it."
        return seconds, service.peaks_mb()


def report(rig):
    count = rig.sized(1_000_000)
    with rig.fresh() as (root, url):
        payments.prepare(root, count)
        seconds, peaks = uvloop.run(_measure(root, url))
        payments.verify(root, count)
    print(f"\nMemory: {count:,} rows in {seconds:.1f} s ({count / seconds:,.0f} rows/s)\n")
    print("| Role | Peak RSS |\n|---|---|")
    for name, peak in peaks.items():
        print(f"| {name} | {peak:.0f} MB |")
    if max(peaks.values()) > BUDGET_MB:
        raise SystemExit(f"A process passed the budget of {BUDGET_MB} MB.")
