"""Reads what belongs to one execution, and the requests that wait for an answer."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from asyncpg import Record
from sqlalchemy import func, select, tuple_, union_all

from tpf.model.status import LIVE
from tpf.store import schema
from tpf.store.database import Tx
from tpf.store.history import fetch
from tpf.store.units import ENTRIES, INTERACTION, POSITION

_e, _u, _g = schema.executions.c, schema.units.c, schema.gates.c
_i, _p = schema.interactions.c, schema.publications.c
_PAGE_BYTES = 16 << 20


async def outputs(tx: Tx, execution_id: UUID, limit: int) -> tuple[list[Record], int]:
    """The first few that were made visible, and how many there are."""
    open_round = select(_e.publishing).where(_e.id == execution_id, ~_e.delivered).scalar_subquery()
    mine = (_p.execution_id == execution_id, _p.round.is_distinct_from(open_round))
    columns = _p["target", "key", "size", "items", "checksum", "content_type"]
    query = select(*columns, _p.displaced_by.is_not(None).label("replaced")).where(*mine)
    rows = await fetch(tx, query.order_by(_p.round, _p.position).limit(limit))
    if len(rows) < limit:
        return rows, len(rows)
    return rows, (await fetch(tx, select(func.count()).where(*mine)))[0][0]


async def units(tx: Tx, execution_id: UUID) -> list[Record]:
    query = select(schema.units, _g.step, _g.transport).where(_g.id == _u.gate_id)
    return await fetch(
        tx, query.where(_u.execution_id == execution_id, ~_u.abandoned).order_by(_u.id)
    )


async def completions(tx: Tx, unit_id: int, parked_at: datetime | None) -> dict[str, int]:
    """Counts the unit's own replies: `admitted`, `held`, and each reason for dropping one."""
    admitted, held, late = await tx.fetchval(
        f"""SELECT (count(*) FILTER (WHERE NOT late),
            count(*) FILTER (WHERE NOT late AND answered_at >= $2), count(*) FILTER (WHERE late))
        FROM (SELECT i.answered_at, coalesce(i.deadline < i.answered_at, false) AS late
            FROM {ENTRIES} CROSS JOIN {INTERACTION} WHERE c.unit_id = $1 AND i.unit_id = $1
                AND i.position = {POSITION} AND i.state = 'answered') answered""",
        unit_id,
        parked_at,
    )
    d = schema.dropped_replies.c
    rows = await fetch(tx, select(d.reason, d.replies).where(d.unit_id == unit_id))
    return {row[0]: row[1] for row in rows} | {"admitted": admitted, "held": held, "late": late}


async def items(
    tx: Tx, execution_id: UUID, kind: str, after: tuple[int, int], limit: int
) -> tuple[list[Record], bool]:
    """A page of rejects or results that is bounded in bytes too, and whether more follow."""
    t = schema.items.c
    order = (t.step, t.position)
    size = func.octet_length(t.payload)
    query = select(*order, size).where(t.execution_id == execution_id, t.kind == kind)
    query = query.where(tuple_(*order) > after).order_by(*order)
    sizes, count, total = await fetch(tx, query.limit(limit + 1)), 0, 0
    while count < min(limit, len(sizes)) and total < _PAGE_BYTES:
        total += sizes[count][2]
        count += 1
    whole = query.with_only_columns(*order, t.origin, t.payload, t.reason)
    return await fetch(tx, whole.limit(count)), count < len(sizes)


async def requests(tx: Tx, unit_id: int, after: int) -> tuple[list[Record], int | None]:
    """The requests of the unit's next chunk, and where that chunk stops."""
    c = schema.unit_chunks.c
    [[stop]] = await fetch(tx, select(func.min(c.stop)).where(c.unit_id == unit_id, c.stop > after))
    rows = await tx.fetch(
        f"""SELECT x.origin, x.key, i.edition = coalesce(x.edition, 0) AS current, i.state,
            i.sends, i.request, i.reply, i.error, i.sent_at, i.answered_at
        FROM {ENTRIES} LEFT JOIN {INTERACTION} ON true
        WHERE c.unit_id = $1 AND c.stop = $2 AND x.key IS NOT NULL ORDER BY x.n""",
        unit_id,
        stop,
    )
    return rows, stop


async def pending(
    tx: Tx, gate_ids: Sequence[int], limit: int, after: tuple[datetime, int, UUID] | None
) -> list[Record]:
    """Live executions' unanswered requests, the earliest deadline first."""
    if not gate_ids:
        return []
    order = _i["deadline", "position", "key"]
    query = (
        select(*order, _i.gate_id, _i.request, _u.execution_id, _e.source_key)
        .where(_i.state == "sent", _i.deadline > func.now(), _u.id == _i.unit_id)
        .where(_e.id == _u.execution_id, _e.status.concat("").in_([s.value for s in LIVE]))
        .order_by(*order)
        .limit(limit)
    )
    if after is not None:
        query = query.where(_i.deadline >= after[0], tuple_(*order) > after)
    merged = union_all(*[query.where(_i.gate_id == gate) for gate in gate_ids]).subquery()
    ordered = select(merged).order_by(*merged.c["deadline", "position", "key"])
    return await fetch(tx, ordered.limit(limit))
