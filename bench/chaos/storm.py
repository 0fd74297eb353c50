"""Injects a schedule of faults while the rows go in, then plays the operator until all is quiet."""

import asyncio
import random
from collections import Counter, defaultdict
from contextlib import nullcontext, suppress
from time import monotonic

import aiohttp

from bench.chaos.faults import KINDS, calm

_AT_ONCE = 8
_HEAVY_AT_ONCE = 2
_STUCK_SECONDS = 120

# The last two cover what no execution shows: a file sent again, and a death not yet noticed.
_UNSETTLED = """SELECT
    (SELECT count(DISTINCT (pipeline_id, source_key)) < $1 FROM tpf.executions
        WHERE objects IS NOT NULL)
    OR EXISTS (SELECT FROM tpf.executions WHERE finished_at IS NULL)
    OR EXISTS (SELECT FROM tpf.chores)
    OR EXISTS (SELECT FROM tpf.pipelines WHERE polled_at < $2)
    OR EXISTS (SELECT FROM tpf.workers WHERE pid <> ALL($3))"""


class Storm:
    def __init__(self, world):
        self.struck = Counter()
        self.waiting = Counter()
        self.retried = []
        """The pipeline, key, error code and message of each failure that needed an operator."""
        self._world = world

    async def blow(self, names, rows, chance):
        world, locks = self._world, defaultdict(asyncio.Lock)
        room, heavy = asyncio.Semaphore(_AT_ONCE), asyncio.Semaphore(_HEAVY_AT_ONCE)

        async def inject(name, own_chance):
            self.waiting[name] += 1
            async with locks[name], heavy if KINDS[name].heavy else nullcontext():
                await world.sender.send_shares(rows / len(names))
                await asyncio.sleep(own_chance.uniform(0, 0.3))
                await KINDS[name].strike(world, own_chance)
            self.waiting[name] -= 1
            self.struck[name] += 1
            room.release()

        while len(await world.sql("SELECT FROM tpf.workers")) < 2:
            await asyncio.sleep(0.2)
        async with asyncio.TaskGroup() as tasks:
            for name in names:
                await room.acquire()
                tasks.create_task(inject(name, random.Random(chance.random())))
        await world.sender.send_shares(1, last=True)

    async def settle(self):
        """Gives up when nothing has ended for a long while. The checker names what is left."""
        world, ended, moved = self._world, None, monotonic()
        calm(world)
        [[calm_since]] = await world.sql("SELECT now() + interval '1 second'")
        while monotonic() < moved + _STUCK_SECONDS:
            [[count]] = await world.sql("SELECT count(finished_at) FROM tpf.executions")
            if count != ended:
                ended, moved = count, monotonic()
            alive = [worker.pid for server in world.servers for worker in server.workers()]
            [[busy]] = await world.sql(_UNSETTLED, len(world.sender.sent), calm_since, alive)
            if not (await self._retry_failures() or busy or world.provider.owes()):
                return
            await asyncio.sleep(0.3)

    async def _retry_failures(self):
        """Returns whether there was anything to retry. Nothing is retried more than thrice."""
        world = self._world
        fates = {sent.key: sent.fate for sent in world.sender.sent}
        tries = Counter(key for _, key, _, _ in self.retried)
        failed = await world.sql(
            """SELECT e.id, p.name, e.source_key, e.error_code, e.error_message
            FROM tpf.executions e JOIN tpf.pipelines p ON p.id = e.pipeline_id
            WHERE e.status = 'FAILED'"""
        )
        failed = [row for row in failed if row[3] != fates.get(row[2]) and tries[row[2]] < 3]
        for id_, *failure in failed:
            with suppress(aiohttp.ClientError):
                url = f"{world.api}/api/executions/{id_}/retry"
                headers = {"Authorization": f"Bearer {world.token}"}
                async with world.http.post(url, headers=headers) as answer:
                    if answer.ok:
                        self.retried.append(tuple(failure))
        return bool(failed)
