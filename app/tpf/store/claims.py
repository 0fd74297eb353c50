"""Hands executions to workers, and records how each run ended."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple
from uuid import UUID

from tpf.model.claim import Claim, LeaseLost
from tpf.model.status import Status
from tpf.store.database import Tx
from tpf.store.hints import hint

_LOCK_CLASS = 0x74706602

LEAVE_RUNNING = "fence = e.fence + 1, worker_id = NULL"
"""Part of every statement that ends a run, so that the fence alone tells who may write."""


class Ending(NamedTuple):
    id: UUID
    fence: int
    status: Status
    totals: str | None = None
    error_code: str | None = None
    error_message: str | None = None
    error_step: str | None = None
    wait: float | None = None
    """For `WAIT_RETRY`: the seconds until the next run."""
    uses_attempt: bool = False


async def claim(
    tx: Tx,
    worker_id: UUID,
    pipeline_id: int,
    limit: int,
    *,
    suspects: bool,
    max_running: int | None = None,
    in_order: bool = False,
    after: int = 0,
    only: UUID | None = None,
) -> list[Claim]:
    """Takes the oldest queued executions that arrived after `after`, at most one a suspect."""
    if max_running is not None or in_order:
        await tx.execute("SELECT pg_advisory_xact_lock($1, $2)", _LOCK_CLASS, pipeline_id)
        blocking = ["RUNNING", "WAIT_RETRY", "WAITING_EXTERNAL"] if in_order else ["RUNNING"]
        busy = await tx.fetchval(
            """SELECT count(*) FROM tpf.executions
            WHERE pipeline_id = $1 AND status = ANY($2) AND status <> 'SUCCEEDED'""",
            pipeline_id,
            blocking,
        )
        limit = min(limit, (1 if in_order else max_running or 0) - busy)
        if limit <= 0:
            return []
    # The share lock keeps the worker's row, and so its lease, until the claims are visible.
    rows = await tx.fetch(
        f"""WITH picked AS MATERIALIZED (
            SELECT id, suspect, arrival FROM tpf.executions
            WHERE pipeline_id = $2 AND status = 'QUEUED' AND arrival > $5 AND ($4 OR NOT suspect)
                AND ($6::uuid IS NULL OR identity = $6)
                AND EXISTS (SELECT FROM tpf.workers WHERE id = $1 FOR KEY SHARE)
                AND NOT (SELECT paused FROM tpf.pipelines WHERE id = $2)
            ORDER BY arrival LIMIT $3 FOR UPDATE {"" if in_order else "SKIP LOCKED"}
        )
        UPDATE tpf.executions e SET status = 'RUNNING', worker_id = $1, fence = e.fence + 1,
            started_at = coalesce(e.started_at, now())
        FROM picked p WHERE e.id = p.id
            AND (NOT p.suspect OR p.arrival = (SELECT min(arrival) FROM picked WHERE suspect))
        RETURNING {", ".join(f"e.{field}" for field in Claim._fields)}""",
        worker_id,
        pipeline_id,
        limit,
        suspects or in_order,
        after,
        only,
    )
    return sorted(map(Claim._make, rows), key=attrgetter("arrival"))


async def queue_due(tx: Tx, pipeline_ids: Sequence[int]) -> float | None:
    """Queues the executions whose wait is over. Returns the seconds until the next one's is."""
    rows = await tx.fetch(
        """UPDATE tpf.executions SET status = 'QUEUED', due_at = NULL, parked_on = NULL
        WHERE id = ANY(ARRAY(
            SELECT id FROM tpf.executions WHERE due_at <= now() AND pipeline_id + 0 = ANY($1)
            ORDER BY due_at LIMIT 5000 FOR UPDATE SKIP LOCKED))
        RETURNING pipeline_id""",
        pipeline_ids,
    )
    await hint(tx, *{f"work:{row[0]}" for row in rows})
    wait: float | None = await tx.fetchval(
        """SELECT extract(epoch FROM due_at - now())::float8 FROM tpf.executions
        WHERE due_at IS NOT NULL AND pipeline_id + 0 = ANY($1) ORDER BY due_at LIMIT 1""",
        pipeline_ids,
    )
    return wait


async def hold(tx: Tx, claimed: Claim) -> None:
    """Raises `LeaseLost` unless the claim stands, and keeps it standing until the commit."""
    if not await tx.fetchval(
        "SELECT true FROM tpf.executions WHERE id = $1 AND fence = $2 FOR SHARE",
        claimed.id,
        claimed.fence,
    ):
        raise LeaseLost


async def standing(tx: Tx, claims: Sequence[Claim]) -> set[tuple[UUID, int]]:
    """`hold`, for many: the id and fence of those that stand."""
    rows = await tx.fetch(
        """SELECT e.id, e.fence FROM unnest($1::uuid[], $2::int[]) c(id, fence)
        JOIN tpf.executions e ON e.id = c.id AND e.fence = c.fence FOR SHARE OF e""",
        [claimed.id for claimed in claims],
        [claimed.fence for claimed in claims],
    )
    return {(row[0], row[1]) for row in rows}


async def end(tx: Tx, endings: Sequence[Ending], chores: Sequence[str]) -> set[tuple[UUID, int]]:
    """Records the endings whose claim stands, and gives each success these kinds of chore."""
    columns: list[Sequence[object] | None] = list(zip(*endings, strict=True))
    # In a batch of successes most columns are empty, and a NULL array stands for those.
    columns[2:] = [c if c and c.count(None) < len(c) else None for c in columns[2:]]
    rows = await tx.fetch(
        f"""UPDATE tpf.executions e SET {LEAVE_RUNNING}, status = n.status,
            totals = coalesce(n.totals, e.totals),
            error_code = n.code, error_message = n.message, error_step = n.step,
            due_at = now() + make_interval(secs => n.wait),
            failures = e.failures + n.charged::int,
            attempt = e.attempt + (n.charged AND n.status = 'WAIT_RETRY')::int,
            outages = CASE WHEN n.code = 'OUTAGE' THEN e.outages + 1 ELSE 0 END,
            suspect = false, losses = 0,
            publishing = CASE WHEN n.status <> 'SUCCEEDED' THEN e.publishing END,
            delivered = e.delivered AND n.status <> 'SUCCEEDED',
            finished_at = CASE WHEN n.status NOT IN ('WAIT_RETRY', 'QUEUED') THEN now() END
        FROM unnest($1::uuid[], $2::int[], $3::text[], $4::jsonb[], $5::text[], $6::text[],
            $7::text[], $8::float8[], $9::bool[])
            n(id, fence, status, totals, code, message, step, wait, charged)
        WHERE e.id = n.id AND e.fence = n.fence RETURNING e.id, n.fence""",
        *columns,
    )
    ended = set(map(tuple, rows))
    if chores and (
        succeeded := [e.id for e in endings if e.status is Status.SUCCEEDED and e[:2] in ended]
    ):
        await tx.execute(
            """INSERT INTO tpf.chores (pipeline_id, kind, execution_id)
            SELECT e.pipeline_id, kind, e.id FROM tpf.executions e, unnest($2::text[]) kind
            WHERE e.id = ANY($1) ORDER BY e.arrival""",
            succeeded,
            chores,
        )
        await hint(tx, "chores")
    return ended


async def give_back(tx: Tx, claims: Sequence[Claim]) -> None:
    """Queues executions that were claimed and never started, at no cost to them."""
    rows = await tx.fetch(
        f"""UPDATE tpf.executions e SET {LEAVE_RUNNING}, status = 'QUEUED'
        FROM unnest($1::uuid[], $2::int[]) c(id, fence) WHERE e.id = c.id AND e.fence = c.fence
        RETURNING e.pipeline_id""",
        [claimed.id for claimed in claims],
        [claimed.fence for claimed in claims],
    )
    await hint(tx, *{f"work:{row[0]}" for row in rows})


async def held_by(tx: Tx, worker_id: UUID, pipeline_ids: Sequence[int]) -> list[Claim]:
    rows = await tx.fetch(
        f"""SELECT {", ".join(Claim._fields)} FROM tpf.executions
        WHERE pipeline_id = ANY($2) AND status = 'RUNNING' AND worker_id = $1""",
        worker_id,
        pipeline_ids,
    )
    return list(map(Claim._make, rows))
