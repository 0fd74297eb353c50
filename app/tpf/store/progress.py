"""How far a set of pipelines or executions has come, for `tpf run`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.store.branches import STALLED
from tpf.store.database import Tx
from tpf.store.units import ENTRIES, INTERACTION, LIVE

_OUTAGES_ENDURED = 4
_ANY: Mapping[int, UUID] = {}

_WAITS_FOR_A_PERSON = f"""EXISTS (SELECT FROM tpf.units u JOIN tpf.gates g ON g.id = u.gate_id
    WHERE u.id = e.parked_on AND g.transport = 'interaction-api' AND (NOT u.shared OR EXISTS (
        SELECT FROM {ENTRIES} CROSS JOIN {INTERACTION}
        WHERE c.unit_id = u.id AND i.state IN ('unsent', 'sent') OFFSET 0)) OFFSET 0)"""
# `$2` and `$3` list the pipelines that work on one input alone, and those inputs.
_IS_OURS = "(e.pipeline_id <> ALL($2) OR e.identity = ANY($3))"


class Ended(NamedTuple):
    id: UUID
    pipeline_id: int
    source_key: str
    status: str
    error_message: str | None
    rejected: int
    outputs: int


async def live(tx: Tx, pipeline_ids: Sequence[int], only: Mapping[int, UUID] = _ANY) -> list[UUID]:
    rows = await tx.fetch(
        f"""SELECT id FROM tpf.executions e
        WHERE pipeline_id = ANY($1) AND status {LIVE} AND {_IS_OURS}""",
        pipeline_ids,
        list(only),
        list(only.values()),
    )
    return [row[0] for row in rows]


async def has_work(
    tx: Tx, pipeline_ids: Sequence[int], in_order: Sequence[int], only: Mapping[int, UUID] = _ANY
) -> bool:
    """Whether anything can go on without a person, or a store that keeps being away."""
    return bool(
        await tx.fetchval(
            f"""SELECT EXISTS (
                SELECT FROM tpf.pipelines p, tpf.executions e
                WHERE p.id = ANY($1) AND NOT p.paused AND e.pipeline_id = p.id AND e.status {LIVE}
                    AND {_IS_OURS} AND e.outages < $4
                    AND NOT {_WAITS_FOR_A_PERSON} AND NOT {STALLED}
                    AND NOT (e.status = 'QUEUED' AND p.id = ANY($5) AND EXISTS (
                        SELECT FROM tpf.executions WHERE pipeline_id = p.id
                            AND status IN ('RUNNING', 'WAITING_EXTERNAL', 'WAIT_RETRY')))
            ) OR EXISTS (SELECT FROM tpf.chores WHERE pipeline_id = ANY($1) AND failures < 3)""",
            pipeline_ids,
            list(only),
            list(only.values()),
            _OUTAGES_ENDURED,
            in_order,
        )
    )


async def count_live(tx: Tx, pipeline_ids: Sequence[int]) -> tuple[int, int, int]:
    """Live executions; and of their requests, how many there are and how many are settled."""
    counts: tuple[int, int, int] = await tx.fetchval(
        f"""SELECT (count(DISTINCT e.id), coalesce(sum(u.requests), 0)::bigint,
            coalesce(sum(u.requests - u.unsent - u.in_flight), 0)::bigint)
        FROM tpf.executions e LEFT JOIN tpf.units u ON u.execution_id = e.id AND NOT u.abandoned
        WHERE e.pipeline_id = ANY($1) AND e.status {LIVE}""",
        pipeline_ids,
    )
    return counts


async def outcomes(tx: Tx, ids: Sequence[UUID]) -> list[Ended]:
    rows = await tx.fetch(
        """SELECT id, pipeline_id, source_key, status, error_message,
            (SELECT coalesce(sum((t->>3)::bigint), 0)::bigint FROM jsonb_array_elements(totals) t),
            (SELECT count(*) FROM tpf.publications WHERE execution_id = e.id)
        FROM tpf.executions e WHERE id = ANY($1) ORDER BY arrival""",
        ids,
    )
    return list(map(Ended._make, rows))


async def outputs(tx: Tx, ids: Sequence[UUID], limit: int) -> list[tuple[int, str, str, int]]:
    """The pipeline, target, key and number of items of the first few outputs."""
    rows = await tx.fetch(
        """SELECT p.pipeline_id, p.target, p.key, p.items FROM unnest($1::uuid[]) e(id)
        CROSS JOIN LATERAL (
            SELECT * FROM tpf.publications WHERE execution_id = e.id LIMIT $2) p LIMIT $2""",
        ids,
        limit,
    )
    return [tuple(row) for row in rows]


async def trouble(tx: Tx, pipeline_ids: Sequence[int]) -> tuple[int, list[str], list[str]]:
    """Unresolved failures, the errors of chores that keep failing, and paused pipelines."""
    found: tuple[int, list[str], list[str]] = await tx.fetchval(
        """SELECT (
            (SELECT count(*) FROM tpf.executions WHERE pipeline_id = ANY($1) AND status = 'FAILED'),
            ARRAY(SELECT DISTINCT kind || ': ' || error FROM tpf.chores
                WHERE pipeline_id = ANY($1) AND error IS NOT NULL LIMIT 5),
            ARRAY(SELECT name FROM tpf.pipelines WHERE id = ANY($1) AND paused))""",
        pipeline_ids,
    )
    return found
