"""Reads the items that succeeded executions kept, in the order of their commits."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.flow.scope import Kept
from tpf.store.database import Tx
from tpf.store.hints import hint

_LOCK_CLASS = 0x74706607
_PAGE_BYTES = 8 << 20


class Cursor(NamedTuple):
    """The last item read. The default is before the first."""

    sequence: int = 0
    step: int = -1
    position: int = 0


class Item(NamedTuple):
    cursor: Cursor
    execution_id: UUID
    source_key: str
    payload: bytes
    """JSON."""


async def append(tx: Tx, succeeded: Sequence[UUID], *, pipeline_id: int) -> None:
    """Numbers successes, in their own transaction. The lock lasts until its commit, so no reader
    can see a number before all lower ones. Hints `checkpoint:<pipeline id>`."""
    await tx.execute("SELECT pg_advisory_xact_lock($1, $2)", _LOCK_CLASS, pipeline_id)
    await tx.execute(
        """INSERT INTO tpf.checkpoints (pipeline_id, execution_id) SELECT $1, unnest($2::uuid[])
        ON CONFLICT (execution_id) DO UPDATE SET sequence = excluded.sequence""",
        pipeline_id,
        succeeded,
    )
    await hint(tx, f"checkpoint:{pipeline_id}")


async def read_on(
    tx: Tx, pipeline_id: int, kind: str, after: Cursor, limit: int
) -> tuple[list[Item], Cursor]:
    """The next items, and a cursor that also passes executions which kept none."""
    last = await end(tx, pipeline_id)
    items = await read(tx, pipeline_id, kind, after, limit)
    if items:
        return items, items[-1].cursor
    return [], last if last.sequence > after.sequence + 1 else after


async def read(tx: Tx, pipeline_id: int, kind: str, after: Cursor, limit: int) -> list[Item]:
    """Up to `limit` items, and fewer if they are large. `kind` is from `checkpoint_kinds`."""
    rows = await tx.fetch(
        """SELECT * FROM (
            SELECT *, sum(octet_length(payload)) OVER (ORDER BY sequence, step, position)
                - octet_length(payload) AS before
            FROM (
                SELECT c.sequence, i.step, i.position, c.execution_id, e.source_key, i.payload
                FROM (SELECT * FROM tpf.checkpoints WHERE pipeline_id = $1 AND sequence >= $3
                    ORDER BY sequence) c
                CROSS JOIN LATERAL (SELECT source_key FROM tpf.executions
                    WHERE id = c.execution_id AND status || '' = 'SUCCEEDED' LIMIT 1) e
                CROSS JOIN LATERAL (SELECT step, position, payload FROM tpf.items
                    WHERE execution_id = c.execution_id AND kind = $2 AND (step, position) > (
                        CASE WHEN c.sequence = $3 THEN $4 ELSE -1 END,
                        CASE WHEN c.sequence = $3 THEN $5::bigint ELSE 0 END)
                    ORDER BY step, position LIMIT $6) i
                ORDER BY 1, 2, 3 LIMIT $6) page
        ) sized WHERE before < $7 ORDER BY 1, 2, 3""",
        pipeline_id,
        kind,
        *after,
        limit,
        _PAGE_BYTES,
    )
    return [Item(Cursor(*row[:3]), *row[3:6]) for row in rows]


async def end(tx: Tx, pipeline_id: int) -> Cursor:
    """A cursor past everything that has succeeded so far."""
    query = "SELECT coalesce(max(sequence), 0) FROM tpf.checkpoints WHERE pipeline_id = $1"
    return Cursor(await tx.fetchval(query, pipeline_id) + 1)


async def pages(
    tx: Tx, starts: Sequence[tuple[UUID, str, int, int]], prefix: str, limit: int
) -> list[tuple[list[Kept], bool]]:
    """For the first few starts, each an execution and the kind, step and position to read after:
    its next items whose kind has this prefix, and whether they are its last."""
    rows = await tx.fetch(
        """SELECT * FROM (
            SELECT *, sum(octet_length(payload)) OVER w - octet_length(payload) AS before,
                row_number() OVER w AS number
            FROM (
                SELECT i.*, s.n FROM unnest($1::uuid[], $2::text[], $3::int[], $4::bigint[])
                    WITH ORDINALITY s(id, kind, step, position, n)
                CROSS JOIN LATERAL (
                    SELECT kind, step, position, origin, payload, reason FROM tpf.items
                    WHERE execution_id = s.id AND starts_with(kind, $5)
                        AND (kind, step, position) > (s.kind COLLATE "C", s.step, s.position)
                    ORDER BY kind, step, position LIMIT $6) i
                ORDER BY s.n, i.kind, i.step, i.position LIMIT $6) page
            WINDOW w AS (ORDER BY n, kind, step, position)
        ) sized WHERE before < $7 ORDER BY number""",
        *zip(*starts, strict=True),
        prefix,
        limit,
        _PAGE_BYTES,
    )
    is_cut = len(rows) == limit or sum(len(row["payload"]) for row in rows) >= _PAGE_BYTES
    found: list[list[Kept]] = [[] for _ in range(rows[-1]["n"] if is_cut else len(starts))]
    for row in rows:
        found[row["n"] - 1].append(Kept(*row[:6]))
    return [(page, not is_cut or page is not found[-1]) for page in found]


async def generations(tx: Tx, ids: Sequence[UUID]) -> list[tuple[UUID, int]]:
    query = "SELECT id, generation FROM tpf.executions WHERE id = ANY($1) ORDER BY arrival"
    return [(row[0], row[1]) for row in await tx.fetch(query, ids)]


async def has_chore(tx: Tx, execution_id: UUID, kind: str) -> bool:
    query = "SELECT EXISTS (SELECT FROM tpf.chores WHERE execution_id = $1 AND kind = $2)"
    return bool(await tx.fetchval(query, execution_id, kind))
