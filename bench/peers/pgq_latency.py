"""Workload E on PgQueuer: watchfiles, at its quickest setting, enqueues a job per new file."""

import asyncio
import multiprocessing
import os
from contextlib import asynccontextmanager

import asyncpg
import uvloop
from pgqueuer import Queries
from watchfiles import Change, awatch

from bench.peers.pgq import sync_folder, workers, write_file


async def register(manager, root, url):
    @manager.entrypoint("upper")
    async def upper(job):
        name = job.payload.decode()
        with open(f"{root}/inbox/{name}", "rb", buffering=0) as file:
            write_file(f"{root}/outbox/{name}", file.read().upper())
        sync_folder(f"{root}/outbox")


def _watch(root, url, ready):
    async def main():
        queries = Queries.from_asyncpg_connection(await asyncpg.connect(url))
        asyncio.get_running_loop().call_later(0.5, ready.set)
        async for changes in awatch(root / "inbox", step=1):
            for change, path in changes:
                if change is Change.added:
                    name = os.path.basename(path)
                    await queries.enqueue("upper", name.encode(), dedupe_key=name)

    uvloop.run(main())


@asynccontextmanager
async def serving(root, url):
    (root / "inbox").mkdir()
    (root / "outbox").mkdir()
    spawn = multiprocessing.get_context("spawn")
    ready = spawn.Event()
    watcher = spawn.Process(target=_watch, args=(root, url, ready))
    async with workers(1, register, root, url):
        watcher.start()
        try:
            assert ready.wait(60)
            yield
        finally:
            watcher.kill()
            watcher.join()
