"""Notes on staging that a store cannot find by itself, for sweeping up after a dead worker."""

from collections.abc import Sequence
from uuid import UUID

from tpf.model.claim import Claim
from tpf.store.database import Tx


async def note(tx: Tx, worker_id: UUID, claim: Claim, target: str, text: str) -> int:
    note_id: int = await tx.fetchval(
        """INSERT INTO tpf.staging_notes (worker_id, execution_id, pipeline_id, target, note)
        VALUES ($1, $2, $3, $4, $5) RETURNING id""",
        worker_id,
        claim.id,
        claim.pipeline_id,
        target,
        text,
    )
    return note_id


async def forget(tx: Tx, note_ids: Sequence[int]) -> None:
    await tx.execute("DELETE FROM tpf.staging_notes WHERE id = ANY($1)", note_ids)


async def left_by(
    tx: Tx, worker_id: UUID, pipeline_id: int, target: str
) -> tuple[dict[int, str], set[str]]:
    """The worker's notes by id, and the handles that unfinished publications still need: those of
    every pipeline and target, since they may share a folder."""
    notes = await tx.fetch(
        """SELECT id, note FROM tpf.staging_notes
        WHERE worker_id = $1 AND pipeline_id = $2 AND target = $3 ORDER BY id""",
        worker_id,
        pipeline_id,
        target,
    )
    handles = await tx.fetch(
        """SELECT p.handle FROM tpf.executions e
        JOIN tpf.publications p ON p.execution_id = e.id AND p.round = e.publishing
        WHERE e.pipeline_id = ANY(ARRAY(SELECT id FROM tpf.pipelines))
            AND e.status IN ('QUEUED', 'RUNNING', 'WAIT_RETRY', 'FAILED')
            AND e.publishing IS NOT NULL AND p.handle IS NOT NULL"""
    )
    return {row[0]: row[1] for row in notes}, {row[0] for row in handles}
