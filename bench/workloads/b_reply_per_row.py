"""Workload B: one CSV file, a request and a reply stored for each row, one output file."""

from bench import payments
from bench.peers import pgq_reply_per_row
from bench.service import serving


async def tpf(root, url):
    async with serving("reply_per_row", root, url) as service:
        return await service.time_batch(1)


def report(rig):
    count = rig.sized(10_000)
    rig.compare(
        f"B. A reply per row: {count:,} rows",
        count,
        "rows",
        {"PgQueuer with merged writes": pgq_reply_per_row.run, "tpf": tpf},
        lambda root: payments.prepare(root, count),
        lambda root: payments.verify(root, count),
    )
