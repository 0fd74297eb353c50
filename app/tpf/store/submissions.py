"""Admits submitted values, and tells a repeat from another value under the same key."""

from collections.abc import Sequence
from uuid import UUID

from tpf.store.admissions import Admission, Arrival, admit
from tpf.store.database import Tx


async def submit(
    tx: Tx, pipeline_id: int, batch: Sequence[tuple[Arrival, UUID]]
) -> list[Admission | None]:
    """Takes each arrival with its body's digest. None answers one whose key has another."""
    firsts = {arrival.identity: digest for arrival, digest in reversed(batch)}
    await tx.execute(
        """INSERT INTO tpf.submissions SELECT * FROM unnest($1::uuid[], $2::uuid[]) ORDER BY 1
        ON CONFLICT DO NOTHING""",
        list(firsts),
        list(firsts.values()),
    )
    rows = await tx.fetch(
        "SELECT identity, digest FROM tpf.submissions WHERE identity = ANY($1)", list(firsts)
    )
    stored = {row[0]: row[1] for row in rows}
    fits = [stored[arrival.identity] == digest for arrival, digest in batch]
    fitting = [arrival for (arrival, _), fit in zip(batch, fits, strict=True) if fit]
    admissions = iter(await admit(tx, pipeline_id, fitting) if fitting else ())
    return [next(admissions) if fit else None for fit in fits]
