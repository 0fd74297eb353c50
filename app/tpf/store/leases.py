"""Workers' leases, and what becomes of a worker's work when it is gone.

A worker's row is the lease on everything that it has claimed, so one write renews them all.
"""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.model.claim import Claim
from tpf.store import claims
from tpf.store.database import Tx
from tpf.store.hints import hint
from tpf.store.units import lock_gate


class Lease(NamedTuple):
    worker_id: UUID
    host: str
    supervisor_pid: int
    pid: int
    pipeline_ids: list[int]


async def enrol(tx: Tx, lease: Lease, seconds: float) -> None:
    await tx.execute(
        """INSERT INTO tpf.workers (id, host, supervisor_pid, pid, pipeline_ids, lease_until)
        VALUES ($1, $2, $3, $4, $5, now() + make_interval(secs => $6)) ON CONFLICT DO NOTHING""",
        *lease,
        seconds,
    )


async def renew(tx: Tx, worker_ids: Sequence[UUID], seconds: float) -> set[UUID]:
    """Returns the workers that still have a lease."""
    rows = await tx.fetch(
        """UPDATE tpf.workers SET lease_until = now() + make_interval(secs => $2)
        WHERE id = ANY($1) RETURNING id""",
        worker_ids,
        seconds,
    )
    return {row[0] for row in rows}


async def leases(tx: Tx, pipeline_ids: Sequence[int]) -> list[tuple[Lease, bool]]:
    """Every worker of these pipelines, and whether its lease has run out."""
    rows = await tx.fetch(
        """SELECT id, host, supervisor_pid, pid, pipeline_ids, lease_until < now()
        FROM tpf.workers WHERE pipeline_ids && $1""",
        pipeline_ids,
    )
    return [(Lease(*tuple(row)[:5]), row[5]) for row in rows]


async def dismiss(tx: Tx, lease: Lease, *, if_expired: bool = False) -> list[Claim] | None:
    """Ends the lease, and returns the claims that the caller must now dispose of.

    Returns None if the lease was to have expired and has been renewed or dismissed since.
    """
    removed = await tx.fetchval(
        "DELETE FROM tpf.workers WHERE id = $1 AND (NOT $2 OR lease_until < now()) RETURNING true",
        lease.worker_id,
        if_expired,
    )
    if if_expired and not removed:
        return None
    await tx.execute("UPDATE tpf.chores SET worker_id = NULL WHERE worker_id = $1", lease.worker_id)
    return await claims.held_by(tx, lease.worker_id, lease.pipeline_ids)


async def lock_gates(tx: Tx, lease: Lease) -> list[int]:
    """Comes before any other lock, as it does in the transactions of an await."""
    rows = await tx.fetch(
        "SELECT id FROM tpf.gates WHERE pipeline_id = ANY($1) ORDER BY id", lease.pipeline_ids
    )
    for row in rows:
        await lock_gate(tx, row[0])
    return [row[0] for row in rows]


async def resend_lost(tx: Tx, lease: Lease, *, crashed: bool) -> None:
    """Has the requests that the worker was sending sent again, under the same keys.

    After a crash they count a failure and go apart in time, since one of them may have caused it.
    """
    for gate_id in await lock_gates(tx, lease):
        await tx.execute(
            """UPDATE tpf.interactions SET sender = NULL, failures = failures + $3::bool::int,
                error = CASE WHEN $3 THEN 'The process died while it sent this request.' END,
                resend_at = now() + make_interval(secs => random() * failures * 5)
            WHERE gate_id = $1 AND state = 'sent' AND sender = $2""",
            gate_id,
            lease.worker_id,
            crashed,
        )
        await hint(tx, f"gate:{gate_id}")


async def suspect(tx: Tx, ids: Sequence[UUID]) -> None:
    await tx.execute("UPDATE tpf.executions SET suspect = true WHERE id = ANY($1)", ids)


async def count_loss(tx: Tx, ids: Sequence[UUID]) -> dict[UUID, int]:
    """Counts a run that was lost with no witness. The second in a row makes a suspect."""
    rows = await tx.fetch(
        """UPDATE tpf.executions SET losses = losses + 1, suspect = suspect OR losses > 0
        WHERE id = ANY($1) RETURNING id, losses""",
        ids,
    )
    return {row[0]: row[1] for row in rows}
