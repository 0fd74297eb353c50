"""Durable work beside the executions, done at least once: sweeping, archiving, handing over."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.model.claim import LeaseLost
from tpf.store.database import Tx
from tpf.store.hints import hint


class Chore(NamedTuple):
    id: int
    pipeline_id: int
    kind: str
    execution_id: UUID | None
    payload: bytes | None
    failures: int


async def add(
    tx: Tx, pipeline_id: int, kind: str, subjects: Sequence[tuple[UUID | None, bytes | None]]
) -> None:
    """One chore for each pair of execution and payload."""
    if subjects:
        await tx.execute(
            """INSERT INTO tpf.chores (pipeline_id, kind, execution_id, payload)
            SELECT $1, $2, * FROM unnest($3::uuid[], $4::bytea[])""",
            pipeline_id,
            kind,
            *zip(*subjects, strict=True),
        )
        await hint(tx, "chores")


async def take(tx: Tx, worker_id: UUID, pipeline_id: int, limit: int) -> list[Chore]:
    """The oldest due chores, held under the worker's lease."""
    rows = await tx.fetch(
        """UPDATE tpf.chores SET worker_id = $1 WHERE id = ANY(ARRAY(
            SELECT id FROM tpf.chores
            WHERE pipeline_id = $2 AND worker_id IS NULL AND due_at <= now()
                AND EXISTS (SELECT FROM tpf.workers WHERE id = $1 FOR KEY SHARE)
            ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED))
        RETURNING id, pipeline_id, kind, execution_id, payload, failures""",
        worker_id,
        pipeline_id,
        limit,
    )
    return sorted(map(Chore._make, rows))


async def give_back(tx: Tx, worker_id: UUID, pipeline_id: int) -> None:
    await tx.execute(
        "UPDATE tpf.chores SET worker_id = NULL WHERE worker_id = $1 AND pipeline_id = $2",
        worker_id,
        pipeline_id,
    )


async def hold(tx: Tx, ids: Sequence[int]) -> None:
    """For work that must not be done late: raises if another worker has finished any of these."""
    rows = await tx.fetch("SELECT FROM tpf.chores WHERE id = ANY($1) ORDER BY id FOR UPDATE", ids)
    if len(rows) < len(ids):
        raise LeaseLost


async def settle(tx: Tx, done: Sequence[int], failed: Sequence[tuple[int, str, float]]) -> None:
    """`failed` has each chore's id, error and the seconds until its next try."""
    await tx.execute("DELETE FROM tpf.chores WHERE id = ANY($1)", done)
    if failed:
        await tx.execute(
            """UPDATE tpf.chores c SET worker_id = NULL, failures = failures + 1, error = f.error,
                due_at = now() + make_interval(secs => f.wait)
            FROM unnest($1::bigint[], $2::text[], $3::float8[]) f(id, error, wait)
            WHERE c.id = f.id""",
            *zip(*failed, strict=True),
        )
