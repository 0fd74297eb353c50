"""What stands at each step of a pipeline, and what has lately gone through it."""

from tpf.store.database import Tx

RECENT = 100
"""Totals are those of this many executions, the newest."""
_FAILURES = 10_000


async def recent_totals(tx: Tx, pipeline_id: int) -> dict[str, tuple[int, int, int, float]]:
    """By step, with the input as "": items received, emitted and rejected, and seconds spent."""
    rows = await tx.fetch(
        """SELECT t->>0, sum((t->>1)::bigint)::bigint, sum((t->>2)::bigint)::bigint,
            sum((t->>3)::bigint)::bigint, sum((t->>4)::float8)
        FROM (SELECT totals FROM tpf.executions WHERE pipeline_id = ANY(ARRAY[$1::int])
            ORDER BY pipeline_id DESC, id DESC LIMIT $2) e, jsonb_array_elements(totals) t
        GROUP BY 1""",
        pipeline_id,
        RECENT,
    )
    return {row[0]: (row[1], row[2], row[3], row[4]) for row in rows}


async def failures(tx: Tx, pipeline_id: int) -> dict[str, int]:
    """The newest unresolved failures, by the step that they name."""
    rows = await tx.fetch(
        """SELECT error_step, count(*) FROM (SELECT error_step FROM tpf.executions
            WHERE pipeline_id = $1 AND status = 'FAILED' ORDER BY arrival DESC LIMIT $2) e
        WHERE error_step IS NOT NULL GROUP BY 1""",
        pipeline_id,
        _FAILURES,
    )
    return {row[0]: row[1] for row in rows}
