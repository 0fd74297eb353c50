"""One file through workload D's pipelines, then one ten times as long: the peak must stay level."""

import shutil
import time
from contextlib import suppress

import psutil

from bench import transactions
from tests.support.project import Project

DAYS = 365
GROWTH = 1.25


def _peak_mb(process):
    peak, top = 0, psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, *(each.memory_info().rss for each in [top, *top.children()]))
        time.sleep(0.02)
    assert process.returncode == 0, process.output + process.log
    return peak / 1e6


def report(rig):
    peaks = {"parquet": [], "iceberg": []}
    counts = [rig.sized(2_000_000), rig.sized(20_000_000)]
    for count in counts:
        total = transactions.write(file := rig.folder / "long.csv.gz", 0, count, DAYS)
        for kind, found in peaks.items():
            with rig.fresh() as (root, url):
                project = Project(root, url)
                project.write("inbox/long.csv.gz", file.read_bytes())
                shutil.copy(transactions.PIPELINES / f"{kind}.yaml", root)
                found.append(_peak_mb(project.start("run", f"{kind}.yaml", "--processes", 1)))
                transactions.verify(root, kind, count, total)
    print(f"\nPeak RSS of the largest process: one file, {DAYS} dates\n")
    print(f"| Target | {counts[0]:,} rows | {counts[1]:,} rows |\n|---|---|---|")
    for kind, (short, long) in peaks.items():
        print(f"| {kind} | {short:.0f} MB | {long:.0f} MB |")
    if any(long > short * GROWTH for short, long in peaks.values()):
        raise SystemExit("Memory grew with the file.")
