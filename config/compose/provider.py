"""A stand-in payment provider: it accepts a request at once, and calls back with the outcome.

It does what tpf needs of a real one. A key is paid once, however often it is sent, and a reply is
kept, through restarts too, until tpf has answered it.
"""

import argparse
import asyncio
import json
import sqlite3
import sys
from collections.abc import AsyncIterator

import aiohttp
from aiohttp import web
from steps import Payment, provider

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS payments (key TEXT PRIMARY KEY, reply TEXT, requests INTEGER);
CREATE TABLE IF NOT EXISTS callbacks (id INTEGER PRIMARY KEY, url TEXT, token TEXT, key TEXT);
"""


class Provider:
    def __init__(self, ledger: str) -> None:
        self.db = sqlite3.connect(ledger)
        self.db.executescript(SCHEMA)
        self.owing = asyncio.Event()

    async def pay(self, request: web.Request) -> web.Response:
        try:
            body = await request.json()
            key, token = body["idempotencyKey"], body["resumeToken"]
            url = body["callback"]["completionUrl"]
            payment = Payment.model_validate(body["requestPayload"])
        except (ValueError, KeyError, TypeError):
            raise web.HTTPBadRequest(text="Expected a tpf webhook request.") from None
        status = await provider(payment)
        reply = json.dumps({type(status).__name__: status.model_dump(mode="json")})
        with self.db:
            self.db.execute(
                "INSERT INTO payments VALUES (?, ?, 1)"
                " ON CONFLICT (key) DO UPDATE SET requests = requests + 1",
                (key, reply),
            )
            self.db.execute("INSERT INTO callbacks VALUES (NULL, ?, ?, ?)", (url, token, key))
        self.owing.set()
        return web.Response(status=202)

    async def totals(self, _: web.Request) -> web.Response:
        query = "SELECT count(*), coalesce(sum(requests), 0) FROM payments"
        payments, requests = self.db.execute(query).fetchone()
        return web.json_response({"payments": payments, "requests": requests})

    async def calling_back(self, _: web.Application) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30)) as session:
            task = asyncio.create_task(self._call_back(session))
            yield
            task.cancel()

    async def _call_back(self, session: aiohttp.ClientSession) -> None:
        while True:
            self.owing.clear()
            rows = self.db.execute(
                """SELECT id, url, token, reply FROM callbacks JOIN payments USING (key)
                WHERE url = (SELECT url FROM callbacks ORDER BY id LIMIT 1) ORDER BY id LIMIT 500"""
            ).fetchall()
            if not rows:
                await self.owing.wait()
                continue
            replies = [{"resumeToken": r[2], "responsePayload": json.loads(r[3])} for r in rows]
            try:
                async with session.post(rows[0][1], json=replies) as response:
                    if response.status >= 500 or response.status == 429:
                        response.raise_for_status()
                    if not response.ok:
                        print(f"Replies were refused with {response.status}.", file=sys.stderr)
            except (aiohttp.ClientError, TimeoutError):
                await asyncio.sleep(0.5)
                continue
            with self.db:
                self.db.executemany("DELETE FROM callbacks WHERE id = ?", [r[:1] for r in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--ledger", required=True, help="a SQLite file")
    options = parser.parse_args()
    service, app = Provider(options.ledger), web.Application()
    app.add_routes([web.post("/payments", service.pay), web.get("/totals", service.totals)])
    app.cleanup_ctx.append(service.calling_back)
    web.run_app(app, host=options.host, port=options.port, access_log=None, backlog=1024)


if __name__ == "__main__":
    main()
