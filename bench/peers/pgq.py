"""PgQueuer's workers (asyncpg, uvloop, batches of 500, durable tables), and how they write."""

import asyncio
import multiprocessing
import os
from contextlib import asynccontextmanager

import asyncpg
import uvloop
from pgqueuer import Queries, QueueManager

from bench.rig import reach

BATCH = 500


@asynccontextmanager
async def workers(count, register, root, url, schema=""):
    """Yields a connection once all listen. `await register(manager, root, url)` adds handlers."""
    connection = await asyncpg.connect(url)
    await Queries.from_asyncpg_connection(connection).install()
    if schema:
        await connection.execute(schema)
    spawn = multiprocessing.get_context("spawn")
    ready = spawn.Value("i", 0)
    processes = [
        spawn.Process(target=_work, args=(register, root, url, ready)) for _ in range(count)
    ]

    async def listening():
        return ready.value

    for process in processes:
        process.start()
    try:
        await reach(count, listening, timeout=60)
        yield connection
    finally:
        for process in processes:
            process.kill()
            process.join()
        await connection.close()


def _work(register, root, url, ready):
    async def main():
        manager = QueueManager(Queries.from_asyncpg_connection(await asyncpg.connect(url)))
        await register(manager, root, url)
        running = asyncio.create_task(manager.run(batch_size=BATCH))
        await asyncio.sleep(0.5)
        await manager.listener_healthy()
        with ready.get_lock():
            ready.value += 1
        await running

    uvloop.run(main())


class MergedWrites:
    """Whatever handlers add while one write is in flight goes into the next."""

    def __init__(self, write):
        self._write = write
        self._waiting = asyncio.Queue()
        self._task = asyncio.create_task(self._run())

    async def add(self, value):
        written = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((value, written))
        await written

    async def _run(self):
        while True:
            batch = [await self._waiting.get()]
            batch += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
            await self._write([value for value, _ in batch])
            for _, written in batch:
                written.set_result(None)


def write_file(path, content):
    temporary = f"{path}.tmp"
    with open(temporary, "wb", buffering=0) as file:
        file.write(content)
        os.fsync(file.fileno())
    os.rename(temporary, path)


def sync_folder(path):
    folder = os.open(path, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)
