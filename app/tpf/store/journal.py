"""Items that are stored with an execution: rejects, results and hand-offs."""

from collections.abc import Sequence
from uuid import UUID

from tpf.flow.scope import Kept
from tpf.model.claim import Claim, LeaseLost
from tpf.store.claims import standing
from tpf.store.database import Tx, insert_rows


async def write(tx: Tx, batch: Sequence[tuple[Claim, list[Kept]]]) -> list[LeaseLost | None]:
    held = await standing(tx, [claim for claim, _ in batch])
    rows = [(claim.id, *row) for claim, kept in batch if claim[:2] in held for row in kept]
    await insert_rows(tx, "items", ("execution_id", *Kept._fields), rows)
    return [None if claim[:2] in held else LeaseLost() for claim, _ in batch]


async def erase_from(tx: Tx, execution_id: UUID, step: int) -> None:
    """Removes what an earlier run kept for the steps that are about to run again."""
    await tx.execute(
        "DELETE FROM tpf.items WHERE execution_id = $1 AND step >= $2", execution_id, step
    )


async def move_rejects(tx: Tx, execution_id: UUID, places: Sequence[int]) -> None:
    """`places` has each step's new index, the input's first. Later steps' rejects are removed."""
    await tx.execute(
        """WITH old AS (
            DELETE FROM tpf.items WHERE execution_id = $1 AND kind = 'reject'
            RETURNING *, ($2::int[])[step + 2] AS place
        ) INSERT INTO tpf.items (execution_id, kind, step, position, origin, payload, reason)
        SELECT execution_id, kind, place,
            row_number() OVER (PARTITION BY place ORDER BY step, position), origin, payload, reason
        FROM old WHERE place IS NOT NULL""",
        execution_id,
        places,
    )


async def page(
    tx: Tx, execution_id: UUID, kind: str, after: tuple[int, int] = (-2, 0), limit: int = 500
) -> list[Kept]:
    """The items of one kind in order, after a step and position."""
    rows = await tx.fetch(
        """SELECT kind, step, position, origin, payload, reason FROM tpf.items
        WHERE execution_id = $1 AND kind = $2 AND (step, position) > ($3, $4)
        ORDER BY step, position LIMIT $5""",
        execution_id,
        kind,
        *after,
        limit,
    )
    return list(map(Kept._make, rows))
