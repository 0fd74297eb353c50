"""Workload B on PgQueuer: a request job and a reply job per row, with their writes merged."""

import csv
import io
import json
import time
from decimal import Decimal

import asyncpg
from pgqueuer import Queries

from bench.peers.pgq import BATCH, MergedWrites, sync_folder, workers, write_file
from bench.rig import arrive, reach

SCHEMA = "CREATE TABLE interactions (key text PRIMARY KEY, line int, request bytea, reply bytea)"


async def enqueue(connection, entrypoint, payloads):
    queries = Queries.from_asyncpg_connection(connection)
    await queries.enqueue([entrypoint] * len(payloads), payloads, [0] * len(payloads))


async def register(manager, root, url):
    sending, storing = await asyncpg.connect(url), await asyncpg.connect(url)
    replies = MergedWrites(lambda payloads: enqueue(sending, "reply", payloads))
    stored = MergedWrites(
        lambda payloads: storing.execute(
            "UPDATE interactions SET reply = new.reply"
            " FROM unnest($1::text[], $2::bytea[]) AS new (key, reply)"
            " WHERE interactions.key = new.key",
            [json.loads(payload)["id"] for payload in payloads],
            payloads,
        )
    )

    @manager.entrypoint("request")
    async def request(job):
        row = json.loads(job.payload)
        status = "APPROVED" if Decimal(row["Amount"]) < 900 else "DECLINED"
        answer = {"id": row["ID"], "amount": row["Amount"], "status": status}
        await replies.add(json.dumps(answer).encode())

    @manager.entrypoint("reply")
    async def reply(job):
        await stored.add(job.payload)


async def run(root, url):
    (root / "outbox" / "batch").mkdir(parents=True)
    async with workers(2, register, root, url, SCHEMA) as connection:
        arrive(root)
        start = time.perf_counter()
        with (root / "inbox" / "batch" / "payments.csv").open(newline="") as file:
            rows = list(csv.DictReader(file))
        for first in range(0, len(rows), BATCH):
            batch = rows[first : first + BATCH]
            payloads = [json.dumps(row).encode() for row in batch]
            await connection.execute(
                "INSERT INTO interactions SELECT * FROM unnest($1::text[], $2::int[], $3::bytea[])",
                [row["ID"] for row in batch],
                range(first, first + len(batch)),
                payloads,
            )
            await enqueue(connection, "request", payloads)
        await reach(len(rows), lambda: connection.fetchval("SELECT count(reply) FROM interactions"))
        output = io.StringIO()
        writer = csv.DictWriter(output, ["id", "amount", "status"])
        writer.writeheader()
        replies = await connection.fetch("SELECT reply FROM interactions ORDER BY line")
        writer.writerows(json.loads(reply) for (reply,) in replies)
        write_file(root / "outbox" / "batch" / "payments.csv", output.getvalue().encode())
        sync_folder(root / "outbox" / "batch")
        return time.perf_counter() - start
