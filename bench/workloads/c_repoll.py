"""Workload C: ten new files are found among 100,000 finished ones, and processed."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import uvloop

from bench.rig import reach
from bench.service import serving

NEW = 10
PEER = Path(__file__).parents[1] / "peers" / "dlt_repoll.py"
COLD = "tpf, the first poll after a restart or a large admission"


def report(rig):
    count = rig.sized(100_000)
    with rig.fresh() as (root, url):
        (root / "staged").mkdir()
        for number in range(count):
            file = root / "staged" / f"{number:06}.txt"
            file.write_text("old")
            os.utime(file, (1e9 + number,) * 2)  # dlt is slow where many share its cursor's value.
        seconds = uvloop.run(measure(rig, root, url, count))
    own = statistics.median(seconds["tpf"])
    print(f"\nC. Re-poll: {NEW} new files among {count:,}\n")
    print("| System | Median | Times tpf's | Runs (s) |\n|---|---|---|---|")
    for name, taken in seconds.items():
        median, each = statistics.median(taken), ", ".join(f"{one:.2f}" for one in taken)
        print(f"| {name} | {median:.2f} s | {median / own:.2f}x | {each} |")


async def measure(rig, root, url, count):
    """The systems share one folder, which is filled once: that is most of the time taken."""
    folder, seconds = root / "inbox" / "batch", {}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    async with serving("small_objects", root, url) as service:
        await service.time_batch(count)
        with subprocess.Popen([sys.executable, PEER], cwd=root, **pipes) as peer:

            def dlt(expected):
                print(file=peer.stdin, flush=True)
                files, taken = peer.stdout.readline().split()
                assert int(files) == expected
                return float(taken)

            with_peer = rig.only.lower() in "dlt"
            if with_peer:
                dlt(count)
            for run in range(rig.runs + 1):
                names = [f"new-{run}-{number}.txt" for number in range(NEW)]
                for name in names:
                    (folder / name).write_text("new")
                os.sync()
                taken = {"tpf" if run else COLD: await poll(service)}
                assert {(root / "outbox/batch" / name).read_text() for name in names} == {"NEW"}
                taken["scandir and stat alone"] = bare_listing(folder)
                if with_peer:
                    taken["dlt, incremental"] = dlt(NEW)
                for name, one in taken.items():
                    seconds.setdefault(name, []).append(one)
    return seconds


async def poll(service):
    ask = service.connection.fetchval
    last = await ask("SELECT id FROM tpf.executions ORDER BY id DESC LIMIT 1")
    query = "SELECT count(*) FROM tpf.executions WHERE id > $1 AND status = 'SUCCEEDED'"
    start = time.perf_counter()
    await service.connection.execute("NOTIFY tpf, 'poll:bench'")
    await reach(NEW, lambda: ask(query, last))
    return time.perf_counter() - start


def bare_listing(folder):
    start = time.perf_counter()
    for entry in os.scandir(folder):
        entry.stat()
    return time.perf_counter() - start
