"""What file services ask about earlier publications."""

from collections.abc import Sequence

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
