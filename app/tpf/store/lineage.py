"""Reads what an item's lineage is made of, from rows that the engine keeps anyway."""

import json
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from tpf.flow.scope import MANY_RECORDS, WHOLE_INPUT
from tpf.store.branches import TRANSPORT
from tpf.store.database import Tx


class Traced(NamedTuple):
    pipeline: str
    status: str
    source_key: str
    objects: bytes | None
    totals: list[list[Any]]
    """As `Scope.totals_json` gives them."""


class Parent(NamedTuple):
    id: UUID
    pipeline: str
    step: str
    position: int
    origin: int
    policy: str


class Asked(NamedTuple):
    step: str
    key: UUID
    state: str | None
    sent_at: datetime | None
    answered_at: datetime | None
    among: int
    """How many requests of that step match."""


async def execution(tx: Tx, execution_id: UUID) -> Traced | None:
    """An execution that is still running has the totals of its last sealed unit."""
    row = await tx.fetchrow(
        """SELECT p.name, e.status, e.source_key, e.objects, coalesce(
            CASE WHEN e.status <> 'SUCCEEDED' THEN (SELECT totals FROM tpf.units
                WHERE execution_id = e.id AND sealed AND NOT abandoned
                ORDER BY sealed_at DESC LIMIT 1) END, e.totals, '[]')
        FROM tpf.executions e JOIN tpf.pipelines p ON p.id = e.pipeline_id WHERE e.id = $1""",
        execution_id,
    )
    return Traced._make((*row[:4], json.loads(row[4]))) if row else None


async def parent(tx: Tx, child_id: UUID) -> Parent | None:
    row = await tx.fetchrow(
        """SELECT h.parent_id, p.name, h.step, h.position, h.origin, h.policy
        FROM tpf.handoffs h JOIN tpf.pipelines p ON p.id = h.parent_pipeline_id
        WHERE h.child_id = $1""",
        child_id,
    )
    return Parent._make(row) if row else None


async def result_origin(tx: Tx, execution_id: UUID, step: int, item: int) -> int | None:
    origin: int | None = await tx.fetchval(
        """SELECT origin FROM tpf.items
        WHERE execution_id = $1 AND kind = 'result' AND step = $2 AND position = $3""",
        execution_id,
        step,
        item,
    )
    return origin


async def runs(tx: Tx, execution_id: UUID, kind: str, item: int) -> tuple[Any, int] | None:
    """The row of runs that covers the item, or else any, and the last item that it covers."""
    row = await tx.fetchrow(
        """SELECT payload, origin FROM tpf.items WHERE execution_id = $1 AND kind = $2
        ORDER BY origin < $3, position LIMIT 1""",
        execution_id,
        kind,
        item,
    )
    return (json.loads(row[0]), row[1]) if row else None


async def mark(tx: Tx, execution_id: UUID, kind: str, origin: int) -> tuple[int, bytes] | None:
    """The origin and payload of the last journal item of this kind at or before an origin."""
    row = await tx.fetchrow(
        """SELECT origin, payload FROM tpf.items WHERE execution_id = $1 AND kind = $2
            AND origin <= $3 ORDER BY step DESC, position DESC LIMIT 1""",
        execution_id,
        kind,
        origin,
    )
    return (row[0], row[1]) if row else None


async def requests(tx: Tx, execution_id: UUID, origin: int, limit: int) -> list[Asked]:
    """For each await, the first requests that an item with this origin can have come from."""
    origins = None if origin == MANY_RECORDS else [origin, WHOLE_INPUT]
    rows = await tx.fetch(
        """SELECT g.step, r.key, i.state, i.sent_at, i.answered_at, r.among
        FROM tpf.units u JOIN tpf.gates g ON g.id = u.gate_id CROSS JOIN LATERAL (
            SELECT x.key, x.edition, c.stop, x.n, count(*) OVER () AS among
            FROM tpf.unit_chunks c CROSS JOIN LATERAL unnest(c.origins, c.keys, c.editions)
                WITH ORDINALITY x(origin, key, edition, n)
            WHERE c.unit_id = u.id AND x.key IS NOT NULL
                AND ($2::bigint[] IS NULL OR (c.origins && $2 AND x.origin = ANY($2)))
            ORDER BY c.stop, x.n LIMIT $3) r
        LEFT JOIN tpf.interactions i ON i.key = r.key AND i.edition = r.edition
        WHERE u.execution_id = $1 AND NOT u.abandoned AND g.transport <> $4
        ORDER BY u.id, r.stop, r.n""",
        execution_id,
        origins,
        limit,
        TRANSPORT,
    )
    return list(map(Asked._make, rows))
