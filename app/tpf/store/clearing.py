"""What is to be archived or deleted, now that its execution has succeeded."""

import json
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.store import chores, sightings
from tpf.store.chores import Chore
from tpf.store.database import Tx, once_matched
from tpf.store.sightings import FORGOTTEN, REVISE, Seen

CLEAR = "clear"
"""The chore. It names an execution, or else its payload names a duplicate's identity."""


class Finished(NamedTuple):
    identity: UUID
    at: float
    objects: bytes | None


async def add_for_duplicates(tx: Tx, pipeline_id: int, identities: Collection[UUID]) -> None:
    payloads = [json.dumps([str(identity), time.time()]).encode() for identity in identities]
    await chores.add(tx, pipeline_id, CLEAR, [(None, payload) for payload in payloads])


async def finished(tx: Tx, batch: Sequence[Chore]) -> dict[int, Finished]:
    """By chore. One whose execution runs again is left out: its next success makes another."""
    stated = [json.loads(chore.payload or "[null, null]") for chore in batch]
    rows = await tx.fetch(
        """SELECT c.id, coalesce(c.identity, e.identity),
            coalesce(c.at, extract(epoch FROM e.finished_at)::float8),
            CASE WHEN c.identity IS NULL THEN e.objects END
        FROM unnest($1::bigint[], $2::uuid[], $3::uuid[], $4::float8[])
            c(id, execution_id, identity, at)
        LEFT JOIN LATERAL (SELECT * FROM tpf.ledger WHERE identity = c.identity LIMIT 1) l ON true
        LEFT JOIN LATERAL (SELECT * FROM tpf.executions
            WHERE id = coalesce(c.execution_id, l.execution_id) LIMIT 1) e ON true
        WHERE coalesce(e.status, l.outcome) = 'SUCCEEDED'""",
        [chore.id for chore in batch],
        [chore.execution_id for chore in batch],
        *zip(*stated, strict=True),
    )
    return {row[0]: Finished(*row[1:]) for row in rows}


async def sighted(
    tx: Tx, pipeline_id: int, identities: Sequence[UUID], keys: Sequence[str]
) -> list[Seen]:
    """The sightings of these keys, and of these identities' duplicates."""
    # An admission in flight may have found the original unfinished, and left its duplicate to us.
    await sightings.lock(tx, pipeline_id)
    found = await sightings.of_keys(tx, pipeline_id, keys)
    return list((found | await sightings.of_duplicates(tx, identities)).values())


async def forget(tx: Tx, pipeline_id: int, cleared: Sequence[Seen]) -> None:
    """A file that comes back is then noticed, even with the same size and time. The identity
    stays, to tell a duplicate from an earlier version that returns."""
    await sightings.lock(tx, pipeline_id)
    unchanged = "(s.fingerprint, s.identity) = (c.fingerprint, c.identity)"
    await tx.execute(
        f"""UPDATE tpf.sightings s SET fingerprint = $2, {REVISE}
        FROM unnest($3::text[], $4::text[], $5::uuid[]) c(key, fingerprint, identity)
        WHERE s.key = c.key AND {once_matched("c.key", f"s.pipeline_id = $1 AND {unchanged}")}""",
        pipeline_id,
        FORGOTTEN,
        *zip(*[seen[:3] for seen in cleared], strict=True),
    )
