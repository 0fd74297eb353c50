"""What streams ask: which executions have ended, and how far a subscriber has fallen behind."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.model.status import LIVE
from tpf.store.checkpoints import Cursor
from tpf.store.database import Tx


class Ended(NamedTuple):
    id: UUID
    status: str | None
    """None if it has been pruned."""
    error_code: str | None
    error_message: str | None
    rejected: int
    first_reason: str | None


async def ended(tx: Tx, ids: Sequence[UUID]) -> list[Ended]:
    rows = await tx.fetch(
        """SELECT x.id, e.status, e.error_code, e.error_message,
            (SELECT count(*) FROM tpf.items WHERE execution_id = x.id AND kind = 'reject'),
            CASE WHEN e.error_code = 'TOO_MANY_REJECTS' THEN (
                SELECT reason FROM tpf.items WHERE execution_id = x.id AND kind = 'reject'
                ORDER BY step, position LIMIT 1) END
        FROM unnest($1::uuid[]) x(id) LEFT JOIN LATERAL (
            SELECT status, error_code, error_message FROM tpf.executions WHERE id = x.id LIMIT 1
        ) e ON true
        WHERE e.status IS NULL OR e.status <> ALL($2)""",
        ids,
        LIVE,
    )
    return list(map(Ended._make, rows))


async def catch_up(
    tx: Tx, pipeline_id: int, kind: str, after: Cursor, most: int
) -> tuple[Cursor, int]:
    """A cursor with at most `most` executions after it, and how many items that skips."""
    last_skipped = await tx.fetchval(
        """SELECT sequence FROM tpf.checkpoints WHERE pipeline_id = $1 AND sequence >= $2
        ORDER BY sequence DESC OFFSET $3 LIMIT 1""",
        pipeline_id,
        after.sequence,
        most,
    )
    if last_skipped is None:
        return after, 0
    skipped = await tx.fetchval(
        """SELECT coalesce(sum((SELECT count(*) FROM tpf.items i
            WHERE i.execution_id = c.execution_id AND i.kind = $2
                AND (c.sequence > $3 OR (i.step, i.position) > ($4, $5::bigint)))), 0)::bigint
        FROM tpf.checkpoints c WHERE c.pipeline_id = $1 AND c.sequence BETWEEN $3 AND $6""",
        pipeline_id,
        kind,
        *after,
        last_skipped,
    )
    return Cursor(last_skipped + 1), skipped
