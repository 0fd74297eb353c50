"""PgQueuer's workers (asyncpg, uvloop, batches of 500, durable tables), and a durable write."""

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


def write_durably(path, content):
    temporary = f"{path}.tmp"
    with open(temporary, "wb", buffering=0) as file:
        file.write(content)
        os.fsync(file.fileno())
    os.rename(temporary, path)
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)
