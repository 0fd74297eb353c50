"""Workload E: from a rename into an idle service's folder to the output being visible."""

import random
import statistics
import time
from functools import partial

import uvloop

from bench.peers import pgq_latency
from bench.service import serving

WARM_UP = 10


def report(rig):
    count = max(2, rig.sized(200))
    systems = {"watchfiles and PgQueuer": pgq_latency.serving, "tpf": partial(serving, "latency")}
    runs = {name: [] for name in systems if rig.only.lower() in name.lower()}
    for _ in range(rig.runs):
        for name, figures in runs.items():
            with rig.fresh() as (root, url):
                taken = uvloop.run(_measure(systems[name](root, url), root, count))
            p99 = statistics.quantiles(taken, n=100, method="inclusive")[-1]
            figures.append((statistics.median(taken), p99))
    print(f"\nE. Latency: {count:,} files, one at a time\n")
    print("| System | Median | p99 | Runs' medians (ms) |\n|---|---|---|---|")
    for name, figures in runs.items():
        median, p99 = map(statistics.median, zip(*figures, strict=True))
        each = ", ".join(f"{figure[0]:.1f}" for figure in figures)
        print(f"| {name} | {median:.1f} ms | {p99:.1f} ms | {each} |")


async def _measure(service, root, count):
    generator, taken = random.Random(1), []
    async with service:
        for number in range(WARM_UP + count):
            name, content = f"{number}.txt", generator.randbytes(512).hex().encode()
            staged, output = root / name, root / "outbox" / name
            staged.write_bytes(content)
            # Long enough to be idle again, and uneven so as not to fall in step with a timer.
            time.sleep(generator.uniform(0.03, 0.05))
            start = time.perf_counter()
            staged.rename(root / "inbox" / name)
            while not output.exists():
                assert time.perf_counter() - start < 60, f"{name} never came out"
                time.sleep(0.0002)
            taken.append((time.perf_counter() - start) * 1000)
            assert output.read_bytes() == content.upper()
    return taken[WARM_UP:]
