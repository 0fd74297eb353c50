"""The rounds in which file services publish while their execution still runs."""

from collections.abc import Sequence
from uuid import UUID

from tpf.model.claim import Claim
from tpf.store.database import Tx


async def has_leftovers(tx: Tx, claim: Claim, families: Sequence[str]) -> bool:
    """Whether an earlier run, or an earlier version of the source, still holds a key there."""
    found = await tx.fetchval(
        """SELECT true FROM tpf.publications
        WHERE owner = $1 AND pipeline_id = $2 AND family = ANY($3) AND displaced_by IS NULL
            AND (execution_id, fence) <> ($4::uuid, $5::int) AND arrival <= $6 LIMIT 1""",
        claim.source_key,
        claim.pipeline_id,
        families,
        claim.id,
        claim.fence,
        claim.arrival,
    )
    return bool(found)


async def in_steps(tx: Tx, ids: Sequence[UUID], suffix: str) -> list[UUID]:
    """Those that are running, and have no round open but one whose name has this suffix."""
    rows = await tx.fetch(
        """SELECT id FROM tpf.executions WHERE id = ANY($1) AND status || '' = 'RUNNING'
            AND (publishing IS NULL OR publishing LIKE '%' || $2)""",
        ids,
        suffix,
    )
    return [row[0] for row in rows]
