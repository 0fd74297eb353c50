"""The present state of pipelines, for a scrape. It reads no finished history."""

from collections.abc import Sequence
from typing import NamedTuple

from tpf.store.database import Tx
from tpf.store.units import LIVE, SENDABLE


class PipelineState(NamedTuple):
    paused: bool
    poll_age: float | None
    arrival_age: float | None
    poll_failing: bool
    workers: int
    chores_failing: int


async def of_pipeline(tx: Tx, pipeline_id: int) -> PipelineState:
    return PipelineState._make(
        await tx.fetchval(
            """SELECT (paused, date_part('epoch', now() - polled_at),
                date_part('epoch', now() - arrived_at), poll_error IS NOT NULL,
                (SELECT count(*) FROM tpf.workers
                    WHERE $1 = ANY(pipeline_ids) AND lease_until > now()),
                (SELECT count(*) FROM tpf.chores
                    WHERE pipeline_id = $1 AND worker_id IS NULL AND due_at > now()
                        AND failures > 0))
            FROM tpf.pipelines WHERE id = $1""",
            pipeline_id,
        )
    )


async def executions(
    tx: Tx, pipeline_id: int, statuses: Sequence[str], most: int
) -> list[tuple[str, int, float]]:
    """For each status: how many executions have it, and the age of the first to arrive."""
    those = """FROM tpf.executions WHERE pipeline_id = $1 AND status = s AND status <> 'SUCCEEDED'
        ORDER BY arrival"""
    rows = await tx.fetch(
        f"""SELECT s, (SELECT count(*) FROM (SELECT {those} LIMIT $3) counted),
            coalesce((SELECT date_part('epoch', now() - created_at) {those} LIMIT 1), 0)
        FROM unnest($2::text[]) s""",
        pipeline_id,
        statuses,
        most,
    )
    return [tuple(row) for row in rows]


async def requests(tx: Tx, gate_id: int) -> tuple[int, int]:
    """How many requests are ready to be sent, and how many await their reply."""
    counts: tuple[int, int] = await tx.fetchval(
        f"""SELECT (
            (SELECT coalesce(sum(u.unsent), 0)::bigint FROM tpf.units u
                WHERE u.gate_id = $1 AND {SENDABLE}
                    AND (SELECT status FROM tpf.executions WHERE id = u.execution_id) {LIVE}),
            (SELECT coalesce(sum(in_flight), 0)::bigint FROM tpf.units
                WHERE gate_id = $1 AND in_flight > 0))""",
        gate_id,
    )
    return counts
