"""A pipeline's throughput and backlog over time, from the executions that are stored.

No index has the time at which an execution ended, since one would slow every run. Ids sort by the
time of arrival, so this reads a range of ids, and a sample of it where it is long.
"""

from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from tpf.store.database import Tx
from tpf.store.units import LIVE

_READ = 5000
_EARLIER = 2000
_HASHES = 1 << 32


class Bucket(NamedTuple):
    start: datetime
    arrived: int
    succeeded: int
    failed: int
    backlog: int
    """The executions that had arrived and not ended when the bucket closed."""


async def series(
    tx: Tx, pipeline_id: int, width: timedelta, count: int
) -> tuple[list[Bucket], bool]:
    """The last buckets, of which the newest is still open, and whether they are estimates."""
    start = await tx.fetchval("SELECT date_bin($1, now(), '2000-01-01Z')", width)
    start -= width * (count - 1)
    floor = await _floor(tx, pipeline_id, start - width * count / 4)
    ids, share = await _sample(tx, pipeline_id, floor)
    rows = await tx.fetch(
        """SELECT floor(date_part('epoch', created_at - $2) / $3)::int AS came,
            floor(date_part('epoch', finished_at - $2) / $3)::int AS went, status, count(*)
        FROM tpf.executions WHERE id = ANY($1) AND (finished_at IS NULL OR finished_at >= $2)
        GROUP BY 1, 2, 3""",
        ids,
        start,
        width.total_seconds(),
    )
    totals = {name: [0] * count for name in ("arrived", "SUCCEEDED", "FAILED", "change")}
    for came, went, status, number in rows:
        first = min(max(came, 0), count - 1)
        totals["arrived"][first] += number * (came >= 0)
        totals["change"][first] += number
        if went is not None:
            last = min(max(went, first), count - 1)
            totals["change"][last] -= number
            if status in totals:
                totals[status][last] += number
    buckets, live, older = [], 0, await _live_before(tx, pipeline_id, floor)
    for index, (*counts, change) in enumerate(zip(*totals.values(), strict=True)):
        live += change
        arrived, succeeded, failed, backlog = (round(n / share) for n in (*counts, live))
        buckets.append(Bucket(start + width * index, arrived, succeeded, failed, backlog + older))
    return buckets, share < 1


async def _floor(tx: Tx, pipeline_id: int, moment: datetime) -> UUID:
    """An id some way before a moment, to take in long waits that ended after it."""
    found = await tx.fetchval(
        """SELECT id FROM tpf.executions WHERE pipeline_id = $1 AND (pipeline_id, id) < ($1, $2)
        ORDER BY pipeline_id DESC, id DESC OFFSET $3 LIMIT 1""",
        pipeline_id,
        UUID(int=int(moment.timestamp() * 1000) << 80),
        _EARLIER,
    )
    return found or UUID(int=0)


async def _sample(tx: Tx, pipeline_id: int, floor: UUID) -> tuple[list[UUID], float]:
    """Ids from `floor` on, picked by hash from the index alone, and the share that they are."""
    # Arrivals are numbered across pipelines, so their difference is an upper bound.
    most = await tx.fetchval(
        """SELECT (SELECT arrival FROM tpf.executions ORDER BY id DESC LIMIT 1)
            - (SELECT arrival FROM tpf.executions WHERE id >= $1 ORDER BY id LIMIT 1)""",
        floor,
    )
    share = _READ / max(most or 0, _READ)
    while True:
        ids: list[UUID] = await tx.fetchval(
            """SELECT ARRAY(SELECT id FROM tpf.executions
                WHERE pipeline_id = $1 AND id >= $2 AND uuid_hash(id) <= $3::int)""",
            pipeline_id,
            floor,
            round(share * _HASHES) - _HASHES // 2 - 1,
        )
        if share == 1 or len(ids) > _READ / 2:
            return ids, share
        share = min(1, share * _READ / max(len(ids), 1))


async def _live_before(tx: Tx, pipeline_id: int, floor: UUID) -> int:
    return int(
        await tx.fetchval(
            f"""SELECT count(*) FROM tpf.executions WHERE pipeline_id = $1 AND status {LIVE}
                AND arrival < (SELECT arrival FROM tpf.executions WHERE id = $2)""",
            pipeline_id,
            floor,
        )
    )
