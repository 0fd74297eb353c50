"""A very long file through workload B's pipeline, with each process's peak memory. Linux only."""

import re
from pathlib import Path

import psutil
import uvloop

from bench import payments
from bench.service import serving

BUDGET_MB = 250


def _peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e6


async def _measure(root, url):
    async with serving("reply_per_row", root, url) as service:
        parents = {role: psutil.Process(top.pid) for role, top in service.processes.items()}
        before = {child for top in parents.values() for child in top.children(recursive=True)}
        seconds = await service.time_batch(1)
        assert all(child.is_running() for child in before), "A process ended, and its peak with it."
        peaks = []
        for role, parent in parents.items():
            peaks.append((f"serve --roles {role}", _peak_mb(parent)))
            peaks += [("its child", _peak_mb(child)) for child in parent.children(recursive=True)]
        return seconds, peaks


def report(rig):
    count = rig.sized(1_000_000)
    with rig.fresh() as (root, url):
        payments.prepare(root, count)
        seconds, peaks = uvloop.run(_measure(root, url))
        payments.verify(root, count)
    print(f"\nMemory: {count:,} rows in {seconds:.1f} s ({count / seconds:,.0f} rows/s)\n")
    print("| Process | Peak RSS |\n|---|---|")
    for name, peak in peaks:
        print(f"| {name} | {peak:.0f} MB |")
    if max(peak for _, peak in peaks) > BUDGET_MB:
        raise SystemExit(f"A process passed the budget of {BUDGET_MB} MB.")
