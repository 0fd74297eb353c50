"""Workload B through the webhook: an HTTP request for each row, and replies over HTTP."""

import asyncio
import os
from unittest.mock import patch

import aiohttp
from aiohttp import web

from bench import payments
from bench.pipelines.reply_per_row.steps import Payment, provider
from bench.service import serving
from tests.support.machine import free_port


class Provider:
    """Answers 202, and calls back with up to `batch` replies in each of `callers` requests."""

    def __init__(self, batch, callers):
        self.batch, self.callers = batch, callers
        self.owed = asyncio.Queue()
        self.url = None

    async def pay(self, request):
        body = await request.json()
        reply = await provider(Payment.model_validate(body["requestPayload"]))
        self.url = body["callback"]["completionUrl"]
        self.owed.put_nowait(
            {"resumeToken": body["resumeToken"], "responsePayload": reply.model_dump(mode="json")}
        )
        return web.Response(status=202)

    async def call_back(self, session):
        while True:
            replies = [await self.owed.get()]
            while len(replies) < self.batch and not self.owed.empty():
                replies.append(self.owed.get_nowait())
            async with session.post(self.url, json=replies, raise_for_status=True) as response:
                await response.read()

    async def __call__(self, root, url):
        self.owed, app, port = asyncio.Queue(), web.Application(), free_port()
        app.add_routes([web.post("/", self.pay)])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
        async with aiohttp.ClientSession() as session, asyncio.TaskGroup() as tasks:
            callers = [tasks.create_task(self.call_back(session)) for _ in range(self.callers)]
            try:
                with patch.dict(os.environ, BENCH_PROVIDER=f"http://127.0.0.1:{port}/"):
                    async with serving("reply_by_webhook", root, url) as service:
                        return await service.time_batch(1)
            finally:
                for caller in callers:
                    caller.cancel()
                await runner.cleanup()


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
