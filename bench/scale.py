"""Sends batch after batch through a service whose database stays, and compares two such."""

import math
import shutil
import statistics
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import psutil

from bench import payments, small_files
from bench.service import PIPELINES, running

_batches = count(1)


@dataclass(frozen=True)
class Load:
    """A batch of `files` for a copy of a pipeline. With `rows` they are payments files."""

    title: str
    name: str
    template: str
    files: int
    rows: int = 0
    more_yaml: str = ""
    steps: str | None = None

    @property
    def size(self):
        return self.files * (self.rows or 1)

    def install(self, root):
        shutil.copytree(PIPELINES / self.template, root / self.name)
        file = root / self.name / "pipeline.yaml"
        text = file.read_text().replace("appName: bench", f"appName: {self.name}")
        file.write_text(text + self.more_yaml)
        if self.steps:
            file.with_name("steps.py").write_text(self.steps)


class Cost(NamedTuple):
    seconds: float
    postgres_seconds: float
    wal_bytes: int


def a_and_b(rig):
    return [
        Load("A, files", "a", "small_objects", rig.sized(10_000)),
        Load("B, rows", "b", "reply_per_row", 1, rig.sized(10_000)),
    ]


def in_short_files(rig, b):
    return replace(b, title="B in files of 10 rows", files=rig.sized(300), rows=10)


@asynccontextmanager
async def serving_all(rig, loads, workers=None):
    """One service with every load's pipeline, on a database of its own."""
    with rig.fresh() as (root, url):
        by_name = {load.name: load for load in loads}
        for load in by_name.values():
            load.install(root)
        async with running(root, url, by_name, workers) as service:
            yield service


async def send(service, load, *, checkpoint=False):
    """Runs and verifies one batch, whose keys are all new. After a checkpoint, the first write to
    each page logs the whole page, which is the worst case for a large index."""
    root, number = service.project / load.name, next(_batches)
    batch, rows = f"batch-{number:04}", (load.rows, load.files, number * 10**7)
    if load.rows:
        payments.prepare(root, *rows)
    else:
        small_files.prepare(root, load.files)
    if checkpoint:
        await service.connection.execute("CHECKPOINT")
    cpu, wal = await spent(service)
    seconds = await service.time_batch(load.files, load.name, batch)
    cpu_after, wal_after = await spent(service)
    if load.rows:
        payments.verify(root, *rows, batch)
    else:
        small_files.verify(root, load.files, batch)
    # Out of the inbox, so that the next poll lists no more than this one did.
    (root / "inbox" / batch).rename(root / batch)
    return Cost(seconds, cpu_after - cpu, wal_after - wal)


async def spent(service):
    """The CPU seconds of all Postgres processes, if they are on this machine, and the WAL bytes."""
    query = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
    wal, cpu = await service.connection.fetchval(query), math.nan
    with suppress(psutil.Error):
        backend = psutil.Process(service.connection.get_server_pid())
        if backend.name() == "postgres":
            cpu = sum(backend.parent().cpu_times()[:4])
            for child in backend.parent().children():
                with suppress(psutil.NoSuchProcess):
                    cpu += sum(child.cpu_times()[:2])
    return cpu, wal


async def in_turn(rig, loads, services, *, checkpoint=True):
    """Each load's costs on each named service, after one batch that warms it up."""
    costs = defaultdict(list)
    for run in range(1 + rig.runs):
        for load in loads:
            for name, service in services.items():
                cost = await send(service, load, checkpoint=checkpoint)
                if run:
                    costs[load, name].append(cost)
    return costs


def show(title, loads, costs):
    """The first case of each load is its baseline."""
    print(f"\n{title}\n")
    print("| Load | Case | Per second | Of baseline | Postgres CPU each | WAL each | Runs (s) |")
    print("|---|---|---|---|---|---|---|")
    for load in loads:
        baseline = None
        for name, runs in [(key[1], runs) for key, runs in costs.items() if key[0] == load]:
            seconds, cpu, wal = map(statistics.median, zip(*runs, strict=True))
            baseline = baseline or seconds
            print(
                f"| {load.title} | {name} | {load.size / seconds:,.0f} | {baseline / seconds:.0%} "
                f"| {cpu / load.size * 1e6:,.0f} µs | {wal / load.size:,.0f} B "
                f"| {', '.join(f'{run.seconds:.2f}' for run in runs)} |"
            )
