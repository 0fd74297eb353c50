"""Ends a batch that can no longer run, so that its members may join the next."""

from collections.abc import Sequence
from uuid import UUID

from tpf.store import sightings
from tpf.store.admissions import Arrival
from tpf.store.claims import LEAVE_RUNNING
from tpf.store.database import Tx


async def supersede(tx: Tx, pipeline_id: int, members: Sequence[Arrival]) -> dict[UUID, bytes]:
    """Ends the failed and queued batches that hold an earlier version of one of the members, and
    have left no trace outside. Returns the objects of each, by its identity."""
    await sightings.lock(tx, pipeline_id)
    rows = await tx.fetch(
        f"""UPDATE tpf.executions e SET {LEAVE_RUNNING}, status = 'SUPERSEDED', due_at = NULL,
            finished_at = now(), error_code = 'SOURCE_GONE', error_step = NULL,
            error_message = 'One of its objects was replaced, and the others join a later batch.'
        WHERE id = ANY(ARRAY(
                SELECT s.identity FROM unnest($2::text[], $3::uuid[], $4::text[])
                    m(key, identity, previous)
                CROSS JOIN LATERAL (SELECT identity FROM tpf.sightings WHERE key = m.key
                    AND pipeline_id = $1 AND fingerprint = m.previous LIMIT 1) s
                WHERE NOT EXISTS (SELECT FROM tpf.ledger l LEFT JOIN tpf.executions
                        own ON own.id = l.execution_id
                    WHERE l.identity = m.identity AND own.status IS DISTINCT FROM 'SUPERSEDED'
                    OFFSET 0)))
            AND status || '' IN ('FAILED', 'QUEUED', 'WAIT_RETRY') AND generation = 0
            AND publishing IS NULL AND error_code IS DISTINCT FROM 'DELIVERY_UNKNOWN'
            AND NOT EXISTS (SELECT FROM tpf.publications WHERE execution_id = e.id OFFSET 0)
            AND NOT EXISTS (SELECT FROM tpf.units WHERE execution_id = e.id
                AND (has_sent OR e.status <> 'FAILED') OFFSET 0)
        RETURNING identity, objects""",
        pipeline_id,
        [member.source_key for member in members],
        [member.identity for member in members],
        [member.sightings[0].previous for member in members],
    )
    return {row[0]: row[1] for row in rows}
