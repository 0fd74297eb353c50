"""What is on record about a key: in the ledger, which outlives history, and in history."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from asyncpg import Record

from tpf.store.database import Tx

BASELINE = "BASELINE"

_GLOB = re.compile(r"\\[*?]|.", re.DOTALL)


class Account(NamedTuple):
    """One admitted input."""

    identity: UUID
    execution_id: UUID
    source_key: str
    admitted_at: datetime
    generation: int
    status: str
    """The execution's, also after it was pruned; or `BASELINE`."""
    is_kept: bool
    """Whether history has the execution."""
    objects: bytes | None
    is_publishing: bool
    has_chores: bool


# A batch's identity is its execution's id, which its members' rows name.
_ACCOUNTS = """SELECT DISTINCT ON (l.execution_id) l.identity, l.execution_id,
        coalesce(e.source_key, l.source_key), l.admitted_at, l.generation,
        coalesce(e.status, l.outcome), e.id IS NOT NULL, e.objects, e.publishing IS NOT NULL,
        EXISTS (SELECT FROM tpf.chores WHERE execution_id = e.id)
    FROM tpf.ledger m
    JOIN tpf.ledger l ON l.identity = coalesce(
        (SELECT identity FROM tpf.ledger WHERE identity = m.execution_id), m.identity)
    LEFT JOIN tpf.executions e ON e.id = l.execution_id
    WHERE m.identity = ANY($1) ORDER BY l.execution_id"""


def like_pattern(glob: str) -> str:
    """`*` stands for any text and `?` for one character, unless a backslash comes before."""
    return "".join(
        {"*": "%", "?": "_"}.get(part) or re.sub(r"[%_\\]", r"\\\g<0>", part[-1])
        for part in _GLOB.findall(glob)
    )


async def of_identities(tx: Tx, identities: Sequence[UUID]) -> list[Account]:
    """Oldest first."""
    return list(map(Account._make, await tx.fetch(_ACCOUNTS, identities)))


async def of_key(tx: Tx, pipeline_id: int, key: str, *, is_glob: bool = False) -> list[Account]:
    """Every version that the key had, and the input that it last belonged to. Oldest first."""
    matches = "LIKE $2" if is_glob else "= $2"
    rows = await tx.fetch(
        f"""SELECT identity FROM tpf.ledger WHERE pipeline_id = $1 AND source_key {matches}
        UNION SELECT identity FROM tpf.sightings WHERE pipeline_id = $1 AND key {matches}""",
        pipeline_id,
        like_pattern(key) if is_glob else key,
    )
    return await of_identities(tx, [row[0] for row in rows])


async def members(tx: Tx, batch_ids: Sequence[UUID]) -> list[tuple[UUID, UUID, str]]:
    """The batch, identity and key of each. Reads the whole ledger."""
    rows = await tx.fetch(
        """SELECT execution_id, identity, source_key FROM tpf.ledger
        WHERE execution_id = ANY($1) AND identity <> execution_id""",
        batch_ids,
    )
    return [tuple(row) for row in rows]


async def keys_seen_as(tx: Tx, identities: Sequence[UUID]) -> list[tuple[UUID, str]]:
    """Reads all sightings."""
    query = "SELECT identity, key FROM tpf.sightings WHERE identity = ANY($1) ORDER BY key"
    return [tuple(row) for row in await tx.fetch(query, identities)]


async def holder(tx: Tx, pipeline_id: int, target: str, key: str) -> Record | None:
    """The publication at a key."""
    return await tx.fetchrow(
        """SELECT owner, execution_id,
            (SELECT publishing = p.round AND NOT delivered FROM tpf.executions
                WHERE id = p.execution_id) IS TRUE AS is_pending
        FROM tpf.publications p
        WHERE key = $3 AND target = $2 AND pipeline_id = $1 AND displaced_by IS NULL""",
        pipeline_id,
        target,
        key,
    )


async def outputs(tx: Tx, execution_id: UUID, limit: int) -> list[Record]:
    """The first few that are visible and not replaced, each with the `total` of them."""
    return await tx.fetch(
        """SELECT target, key, count(*) OVER () AS total FROM tpf.publications
        WHERE execution_id = $1 AND displaced_by IS NULL AND round IS DISTINCT FROM
            (SELECT publishing FROM tpf.executions WHERE id = $1 AND NOT delivered)
        ORDER BY round, position LIMIT $2""",
        execution_id,
        limit,
    )


async def execution(tx: Tx, execution_id: UUID) -> Record | None:
    return await tx.fetchrow(
        """SELECT status, attempt, error_code, error_message, due_at, started_at, finished_at,
            (SELECT host FROM tpf.workers WHERE id = e.worker_id AND lease_until > now()) AS host,
            (SELECT coalesce(sum((t->>3)::bigint), 0)::bigint FROM jsonb_array_elements(totals) t)
                AS rejected,
            EXISTS (SELECT FROM tpf.publications WHERE execution_id = e.id) AS has_published,
            ARRAY(SELECT kind || coalesce(', which failed: ' || error, '') FROM tpf.chores
                WHERE execution_id = e.id LIMIT 5) AS chores
        FROM tpf.executions e WHERE id = $1""",
        execution_id,
    )


async def open_units(tx: Tx, execution_id: UUID) -> list[Record]:
    return await tx.fetch(
        """SELECT g.step, g.transport, u.requests, u.unsent, u.in_flight, u.shared,
            (SELECT min(deadline) FROM tpf.interactions
                WHERE gate_id = g.id AND state = 'sent' AND unit_id = u.id) AS deadline
        FROM tpf.units u JOIN tpf.gates g ON g.id = u.gate_id
        WHERE u.execution_id = $1 AND NOT u.abandoned AND (u.unsent + u.in_flight > 0 OR u.shared)
        ORDER BY u.id""",
        execution_id,
    )


class Activity(NamedTuple):
    paused: bool
    polled_at: datetime | None
    poll_error: str | None
    has_worker: bool


async def activity(tx: Tx, pipeline_id: int) -> Activity:
    rows = await tx.fetch(
        """SELECT paused, polled_at, poll_error, EXISTS (SELECT FROM tpf.workers
            WHERE p.id = ANY(pipeline_ids) AND lease_until > now())
        FROM tpf.pipelines p WHERE id = $1""",
        pipeline_id,
    )
    return Activity._make(rows[0])
