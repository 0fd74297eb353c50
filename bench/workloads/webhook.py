"""Workload B through the webhook: an HTTP request for each row, and replies over HTTP."""

import asyncio
import os
from contextlib import asynccontextmanager
from unittest.mock import patch

import aiohttp
from aiohttp import web

from bench import payments
from bench.pipelines.reply_per_row.steps import Payment, provider
from bench.service import serving
from tests.support.machine import free_port


async def _pay(payload):
    return (await provider(Payment.model_validate(payload))).model_dump(mode="json")


class Provider:
    """Answers 202, and calls back with up to `batch` replies in each of `callers` requests."""

    def __init__(self, batch, callers, answer=_pay):
        self.batch, self.callers, self.answer = batch, callers, answer
        self.owed = asyncio.Queue()
        self.url = None

    async def pay(self, request):
        body = await request.json()
        reply = await self.answer(body["requestPayload"])
        self.url = body["callback"]["completionUrl"]
        self.owed.put_nowait({"resumeToken": body["resumeToken"], "responsePayload": reply})
        return web.Response(status=202)

    async def call_back(self, session):
        while True:
            replies = [await self.owed.get()]
            while len(replies) < self.batch and not self.owed.empty():
                replies.append(self.owed.get_nowait())
            async with session.post(self.url, json=replies, raise_for_status=True) as response:
                await response.read()

    @asynccontextmanager
    async def listening(self):
        """Yields its URL."""
        self.owed, app, port = asyncio.Queue(), web.Application(), free_port()
        app.add_routes([web.post("/", self.pay)])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
        async with aiohttp.ClientSession() as session:
            callers = [asyncio.create_task(self.call_back(session)) for _ in range(self.callers)]
            try:
                yield f"http://127.0.0.1:{port}/"
            finally:
                for caller in callers:
                    caller.cancel()
                await runner.cleanup()

    async def __call__(self, root, url):
        async with self.listening() as address:
            with patch.dict(os.environ, BENCH_PROVIDER=address):
                async with serving("reply_by_webhook", root, url) as service:
                    return await service.time_batch(1)


def report(rig):
    count = rig.sized(10_000)
    rig.compare(
        f"B through the webhook: {count:,} rows",
        count,
        "rows",
        {"tpf, replies in arrays": Provider(1000, 2), "tpf, replies one by one": Provider(1, 64)},
        lambda root: payments.prepare(root, count),
        lambda root: payments.verify(root, count),
    )
