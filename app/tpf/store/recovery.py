"""What an operator can do to executions: retry and cancel them."""

from collections.abc import Sequence
from uuid import UUID

from tpf.store.claims import LEAVE_RUNNING
from tpf.store.database import Tx
from tpf.store.hints import hint

REOPEN = """status = 'QUEUED', reopened = reopened + 1, attempt = attempt + 1, failures = 0,
    outages = 0, losses = 0, due_at = NULL, finished_at = NULL,
    error_code = NULL, error_message = NULL, error_step = NULL"""
"""Makes an execution that has ended run again, with all its attempts."""


async def retry(tx: Tx, ids: Sequence[UUID]) -> list[UUID]:
    """Reopens those that ended without success, and hurries those that wait for a retry.

    The members of a superseded batch, whose identity is its id, belong to a later one.
    """
    rows = await tx.fetch(
        f"""UPDATE tpf.executions SET {REOPEN}
        WHERE id = ANY($1) AND status || '' IN ('FAILED', 'CANCELLED', 'SUPERSEDED')
            AND NOT (status = 'SUPERSEDED' AND identity = id)
        RETURNING id, pipeline_id""",
        ids,
    )
    rows += await tx.fetch(
        """UPDATE tpf.executions SET status = 'QUEUED', due_at = NULL
        WHERE id = ANY($1) AND status || '' = 'WAIT_RETRY' RETURNING id, pipeline_id""",
        ids,
    )
    await hint(tx, *{f"work:{row[1]}" for row in rows})
    return [row[0] for row in rows]


async def cancel(tx: Tx, ids: Sequence[UUID]) -> list[UUID]:
    """Ends live executions and dismisses failed ones. One that has begun to publish goes on."""
    rows = await tx.fetch(
        f"""UPDATE tpf.executions e SET {LEAVE_RUNNING}, status = 'CANCELLED', due_at = NULL,
            parked_on = NULL, finished_at = now()
        WHERE id = ANY($1) AND status || '' NOT IN ('SUCCEEDED', 'CANCELLED', 'SUPERSEDED')
            AND (publishing IS NULL OR delivered)
        RETURNING id""",
        ids,
    )
    await hint(tx, "cancel")
    return [row[0] for row in rows]


async def end_outage_waits(tx: Tx, pipeline_ids: Sequence[int]) -> None:
    """A fresh start tries at once what was waiting for a store to come back."""
    await tx.execute(
        """UPDATE tpf.executions SET status = 'QUEUED', due_at = NULL, outages = 0
        WHERE pipeline_id = ANY($1) AND status = 'WAIT_RETRY' AND outages > 0""",
        pipeline_ids,
    )
    await tx.execute(
        "UPDATE tpf.chores SET due_at = now(), failures = 0 WHERE pipeline_id = ANY($1)",
        pipeline_ids,
    )
