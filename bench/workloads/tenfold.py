"""Workloads A and B at their size and at ten times that: time and peak memory. Linux only."""

import statistics
from dataclasses import replace

import uvloop

from bench import scale


async def _measure(rig, load):
    async with scale.serving_all(rig, [load]) as service:
        cost, peaks = await scale.send(service, load), service.peaks_mb()
        return cost.seconds, peaks["worker"], peaks["poller"]


def report(rig):
    a, b = scale.a_and_b(rig)
    print("\nTen times the size\n")
    print("| Load | Size | Median | Growth | Worker | Poller |\n|---|---|---|---|---|---|")
    for pair in ((a, replace(a, files=a.files * 10)), (b, replace(b, rows=b.rows * 10))):
        runs = [[uvloop.run(_measure(rig, load)) for load in pair] for _ in range(rig.runs)]
        baseline = None
        for load, figures in zip(pair, zip(*runs, strict=True), strict=True):
            seconds, worker, poller = map(statistics.median, zip(*figures, strict=True))
            baseline = baseline or seconds
            print(
                f"| {load.title} | {load.size:,} | {seconds:.2f} s | {seconds / baseline:.1f}x "
                f"| {worker:.0f} MB | {poller:.0f} MB |"
            )
