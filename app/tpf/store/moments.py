"""When an execution's requests went out and its outputs were reserved, and who it is linked to."""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from asyncpg import Record

from tpf.store.database import Tx
from tpf.store.units import ENTRIES, INTERACTION


class Traffic(NamedTuple):
    first_sent: datetime | None
    first_answered: datetime | None
    last_answered: datetime | None


async def traffic(tx: Tx, unit_id: int) -> Traffic:
    """Requests go out in order, so only a long unit's first and last chunks are read."""
    stops = "SELECT stop FROM tpf.unit_chunks WHERE unit_id = $1 ORDER BY stop"
    return Traffic._make(
        await tx.fetchval(
            f"""SELECT (min(i.sent_at), min(i.answered_at), max(i.answered_at))
            FROM {ENTRIES} CROSS JOIN {INTERACTION} WHERE c.unit_id = $1 AND i.unit_id = $1
                AND c.stop = ANY(ARRAY(({stops} LIMIT 1) UNION ({stops} DESC LIMIT 2)))""",
            unit_id,
        )
    )


async def reserved_at(tx: Tx, execution_id: UUID) -> datetime | None:
    """When its last round of outputs was complete, and began to be made visible."""
    moment: datetime | None = await tx.fetchval(
        "SELECT max(reserved_at) FROM tpf.publications WHERE execution_id = $1", execution_id
    )
    return moment


async def children(tx: Tx, execution_id: UUID, limit: int) -> list[Record]:
    return await tx.fetch(
        """SELECT child_id AS id, receiver AS pipeline, step, policy,
            (SELECT status FROM tpf.executions WHERE id = child_id) AS status
        FROM tpf.handoffs WHERE parent_id = $1 ORDER BY origin LIMIT $2""",
        execution_id,
        limit,
    )


async def now(tx: Tx) -> datetime:
    moment: datetime = await tx.fetchval("SELECT now()")
    return moment
