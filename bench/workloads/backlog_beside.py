"""How long one pipeline's file takes while the same service works off another's backlog."""

import asyncio
import statistics
import time
from itertools import count

import uvloop

from bench import scale, small_files
from bench.rig import arrive

_WAITS = """import time

def upper(content: bytes) -> bytes:
    time.sleep(5)
    return content.upper()
"""
_COMPUTES = """import time

def upper(content: bytes) -> bytes:
    end = time.thread_time() + 1
    while time.thread_time() < end:
        sum(range(1000))
    return content.upper()
"""
_CASES = {
    "Quick": {},
    "Waits for 5 s": {"steps": _WAITS},
    "Computes for 1 s": {"steps": _COMPUTES},
    "Computes for 1 s, maxRunning: 4": {"steps": _COMPUTES, "more_yaml": "maxRunning: 4\n"},
}
_WATCHED = 30
"""A slow backlog is not seen to its end: only while it is admitted, and this many seconds more."""
_numbers = count()


def report(rig):
    files, staged, rows = rig.sized(100_000), None, []
    other = scale.Load("Other", "other", "latency", 1)

    async def measure(backlog):
        nonlocal staged
        async with scale.serving_all(rig, [backlog, other]) as service:
            root = service.project / "backlog"
            if staged is None:
                small_files.prepare(root, files)
                rows.append(("No backlog", [await _probe(service) for _ in range(20)]))
            else:
                staged.rename(root / "staged")
            rows.append((backlog.title, await watch(service, files, to_end=not backlog.steps)))
        staged = root / "inbox" / "batch"

    for name, changes in _CASES.items():
        if rig.only.lower() in name.lower():
            uvloop.run(measure(scale.Load(name, "backlog", "small_objects", files, **changes)))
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
