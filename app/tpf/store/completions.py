"""Finds the interactions that outside replies name, and notes the replies that were dropped."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.store.database import Tx


class Asked(NamedTuple):
    key: UUID
    gate_id: int
    unit_id: int
    request: bytes
    answered: bool
    reply: bytes | None
    early: bool
    """Its send has not returned, or no worker is reading its unit."""
    execution_id: UUID | None
    source_key: str | None


async def find(tx: Tx, keys: Sequence[UUID]) -> dict[UUID, Asked]:
    """Those that were ever sent."""
    rows = await tx.fetch(
        """SELECT i.key, i.gate_id, i.unit_id, i.request, i.state = 'answered', i.reply,
            i.sender IS NOT NULL OR e.status IS DISTINCT FROM 'RUNNING', e.id, e.source_key
        FROM tpf.interactions i LEFT JOIN LATERAL (
            SELECT id, status, source_key FROM tpf.executions
            WHERE id = (SELECT execution_id FROM tpf.units WHERE id = i.unit_id) OFFSET 0) e ON true
        WHERE i.key = ANY($1) AND i.sends > 0""",
        keys,
    )
    return {row[0]: Asked._make(row) for row in rows}


async def note_dropped(tx: Tx, dropped: Sequence[tuple[int, str]]) -> None:
    """Takes a unit and a reason for each reply."""
    await tx.execute(
        """INSERT INTO tpf.dropped_replies AS d
        SELECT unit_id, reason, count(*) FROM unnest($1::bigint[], $2::text[]) n(unit_id, reason)
        WHERE EXISTS (SELECT FROM tpf.units WHERE id = n.unit_id OFFSET 0)
        GROUP BY 1, 2 ORDER BY 1, 2
        ON CONFLICT (unit_id, reason) DO UPDATE SET replies = d.replies + excluded.replies""",
        *zip(*dropped, strict=True),
    )
