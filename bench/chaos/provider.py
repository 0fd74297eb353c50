"""The other side of the webhook: logs every request, and replies until each reply is taken."""

import asyncio
import os

import aiohttp
from aiohttp import web

from bench.chaos.mischief import Mischief


class Provider:
    def __init__(self, log):
        self.mischief = Mischief()
        self._log = log
        self._values = {}
        self._owed = []
        self._url = None

    def owes(self):
        return bool(self._owed)

    async def take(self, request):
        try:
            body = await request.json()
        except OSError:  # Its sender was killed.
            return web.Response(status=400)
        n, key = body["requestPayload"]["n"], request.headers["Idempotency-Key"]
        if self.mischief.now("error"):
            print("refused", n, key, body["interactionId"], "-", file=self._log)
            return web.Response(status=503)
        # Only this log knows the value, so an output that has it got it from the reply.
        value = self._values.setdefault(key, f"v{os.urandom(4).hex()}")
        print("took", n, key, body["interactionId"], value, file=self._log)
        self._url = body["callback"]["completionUrl"]
        reply = {"resumeToken": body["resumeToken"], "responsePayload": {"n": n, "value": value}}
        later = asyncio.get_running_loop().call_later
        if self.mischief.now("late"):
            later(2, self._owed.append, reply)
        else:
            self._owed.append(reply)
        if self.mischief.now("twice"):
            later(0.2, self._owed.append, reply)
        if self.mischief.now("lost"):
            return web.Response(status=504)
        return web.Response(status=202)

    async def reply_for_ever(self, session):
        while True:
            await asyncio.sleep(0.03)
            if not (batch := self._owed[:2000]):
                continue
            try:
                async with session.post(self._url, json=batch) as answer:
                    if answer.status not in (200, 207):
                        if answer.status != 503:
                            print("bounced", answer.status, "- - -", file=self._log)
                        continue
                    receipts = await answer.json()
            except (aiohttp.ClientError, TimeoutError):
                continue
            del self._owed[: len(batch)]
            for reply, receipt in zip(batch, receipts, strict=True):
                if receipt["status"] == "UNAVAILABLE":
                    self._owed.append(reply)
                elif receipt["status"] != "COMPLETED":
                    print("bounced", receipt["status"], "- - -", file=self._log)
