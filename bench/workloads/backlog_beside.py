"""How long one pipeline's file takes while the same service works off another's backlog."""

import asyncio
import statistics
import time
from itertools import count

import uvloop

from bench import scale, small_files
from bench.rig import arrive

_SLOW = "import time\n\n\ndef upper(content: bytes) -> bytes:\n{}\n    return content.upper()\n"
STEPS = {
    "Quick": None,
    "Waits 5 s": "    time.sleep(5)",
    "Computes for 0.2 s": """    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        sum(range(1000))""",
}
_WATCHED = 8
"""A slow backlog is not seen to its end: only while it is admitted, and this many seconds more."""
_numbers = count()


def report(rig):
    files, staged, rows = rig.sized(100_000), None, []
    other = scale.Load("Other", "other", "latency", 1)

    async def measure(name, step):
        nonlocal staged
        backlog = scale.Load(
            name, "backlog", "small_objects", files, steps=step and _SLOW.format(step)
        )
        async with scale.serving_all(rig, [backlog, other]) as service:
            root = service.project / "backlog"
            if staged is None:
                small_files.prepare(root, files)
                rows.append(("No backlog", [await _probe(service) for _ in range(20)]))
            else:
                staged.rename(root / "staged")
            rows.append((name, await watch(service, files, to_end=step is None)))
        staged = root / "inbox" / "batch"

    for name, step in STEPS.items():
        if rig.only.lower() in name.lower():
            uvloop.run(measure(name, step))
    print(f"\nOne file at a time, beside another pipeline's backlog of {files:,}\n")
    print("| The backlog's step | Files timed | Median | Slowest |\n|---|---|---|---|")
    for name, taken in rows:
        median, slowest = statistics.median(taken) * 1000, max(taken) * 1000
        print(f"| {name} | {len(taken)} | {median:,.0f} ms | {slowest:,.0f} ms |")


async def watch(service, files, to_end):
    """From the request to list the backlog on."""
    ask, root, taken = service.connection.fetchval, service.project / "backlog", []
    arrivals = "SELECT last_value FROM tpf.arrivals"
    unfinished = """SELECT arrival FROM tpf.executions WHERE status <> 'SUCCEEDED'
        AND pipeline_id = (SELECT id FROM tpf.pipelines WHERE name = 'backlog')
        ORDER BY status, arrival LIMIT 1"""
    before = await ask(arrivals)
    arrive(root)
    await service.connection.execute("NOTIFY tpf, 'poll:backlog'")
    while await ask(arrivals) < before + files + len(taken):
        taken.append(await _probe(service))
    end = time.monotonic() + (900 if to_end else _WATCHED)
    while time.monotonic() < end and await ask(unfinished):
        taken.append(await _probe(service))
    await service.succeeded()
    if to_end:
        small_files.verify(root, files)
    return taken


async def _probe(service):
    """Seconds from a rename into the other pipeline's folder to its output being visible."""
    await asyncio.sleep(0.1)
    root, name = service.project / "other", f"{next(_numbers)}.txt"
    (root / name).write_text("probe")
    start = time.perf_counter()
    (root / name).rename(root / "inbox" / name)
    while not (root / "outbox" / name).exists():
        assert time.perf_counter() - start < 60, f"{name} never came out"
        await asyncio.sleep(0.002)
    seconds = time.perf_counter() - start
    assert (root / "outbox" / name).read_text() == "PROBE"
    return seconds
