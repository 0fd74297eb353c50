"""Workload A on PgQueuer: a job per file, on four processes."""

import os
import time

from pgqueuer import Queries

from bench.peers.pgq import BATCH, MergedWrites, sync_folder, workers, write_file
from bench.rig import arrive, reach


async def register(manager, root, url):
    async def sync(names):
        sync_folder(f"{root}/outbox/batch")

    renamed = MergedWrites(sync)

    @manager.entrypoint("upper")
    async def upper(job):
        # Inline: a hop to a thread costs more than these calls.
        name = job.payload.decode()
        with open(f"{root}/inbox/batch/{name}", "rb", buffering=0) as file:
            write_file(f"{root}/outbox/batch/{name}", file.read().upper())
        await renamed.add(name)


async def run(root, url):
    (root / "outbox" / "batch").mkdir(parents=True)
    async with workers(4, register, root, url) as connection:
        queries = Queries.from_asyncpg_connection(connection)
        arrive(root)
        start = time.perf_counter()
        entries = list(os.scandir(root / "inbox" / "batch"))
        for first in range(0, len(entries), BATCH):
            batch = entries[first : first + BATCH]
            await queries.enqueue(
                ["upper"] * len(batch),
                [entry.name.encode() for entry in batch],
                [0] * len(batch),
                dedupe_key=[f"{entry.name}:{entry.stat().st_mtime_ns}" for entry in batch],
                on_conflict="skip",
            )

        async def finished():  # A finished job leaves the queue.
            return len(entries) - await connection.fetchval("SELECT count(*) FROM pgqueuer")

        await reach(len(entries), finished)
        return time.perf_counter() - start
