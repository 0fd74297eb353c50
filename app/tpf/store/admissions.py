"""The ledger: decides what is new, and starts one execution for it.

`ledger` has a row for every identity ever admitted. `sightings` has the identity that each key held
when it was last looked at, under a fingerprint that spares reading it again.
"""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple
from uuid import UUID

from tpf.store.database import Tx
from tpf.store.hints import hint
from tpf.store.ids import new_id
from tpf.store.recovery import REOPEN

_LOCK_CLASS = 0x74706601


class Sighting(NamedTuple):
    key: str
    fingerprint: str
    previous: str | None
    """The fingerprint that was stored when this look began; None for a key never seen."""


class Arrival(NamedTuple):
    identity: UUID
    source_key: str
    objects: bytes | None = None
    body: bytes | None = None
    sightings: Sequence[Sighting] = ()
    """The listed objects that make up this input."""


class Verdict(Enum):
    NEW = "new"
    DUPLICATE = "duplicate"
    RETURNED = "returned"
    """A version that vanished or was replaced is back, and its execution runs again."""
    OVERTAKEN = "overtaken"
    """Another poller looked at the object meanwhile."""


class Admission(NamedTuple):
    verdict: Verdict
    execution_id: UUID | None


async def changed(
    tx: Tx, pipeline_id: int, keys: Sequence[str], fingerprints: Sequence[str]
) -> list[tuple[int, str | None]]:
    """The index and stored fingerprint of each object that is not known as it is. Reads only."""
    rows = await tx.fetch(
        """SELECT l.n - 1, s.fingerprint
        FROM unnest($2::text[], $3::text[]) WITH ORDINALITY l(key, fingerprint, n)
        LEFT JOIN LATERAL (SELECT fingerprint FROM tpf.sightings
            WHERE key = l.key AND pipeline_id = $1 LIMIT 1) s ON true
        WHERE s.fingerprint IS DISTINCT FROM l.fingerprint""",
        pipeline_id,
        keys,
        fingerprints,
    )
    return [(row[0], row[1]) for row in rows]


async def admit(
    tx: Tx, pipeline_id: int, arrivals: Sequence[Arrival], *, baseline: bool = False
) -> list[Admission]:
    """With `baseline`, what is new enters the ledger as seen, and nothing runs."""
    await tx.execute("SELECT pg_advisory_xact_lock($1, $2)", _LOCK_CLASS, pipeline_id)
    known = {
        row["identity"]: (row["execution_id"], row["vanished"], row["outcome"])
        for row in await tx.fetch(
            """SELECT l.identity, l.execution_id, l.outcome,
                coalesce(e.error_code = 'SOURCE_GONE', l.outcome = 'SUPERSEDED') AS vanished
            FROM tpf.ledger l LEFT JOIN tpf.executions e ON e.id = l.execution_id
            WHERE l.identity = ANY($1)""",
            [arrival.identity for arrival in arrivals],
        )
    }
    stored = {
        row["key"]: row
        for row in await tx.fetch(
            """SELECT s.key, s.fingerprint, s.identity FROM unnest($2::text[]) k
            CROSS JOIN LATERAL (
                SELECT * FROM tpf.sightings WHERE key = k AND pipeline_id = $1 LIMIT 1) s""",
            pipeline_id,
            [sighting.key for arrival in arrivals for sighting in arrival.sightings],
        )
    }
    admissions: list[Admission] = []
    fresh: list[tuple[UUID, Arrival]] = []
    returned: dict[UUID, Arrival] = {}
    seen: list[tuple[str, str, UUID, bool]] = []
    for arrival in arrivals:
        earlier = [(s, stored[s.key]) for s in arrival.sightings if s.key in stored]
        if earlier and any(row["fingerprint"] != s.previous for s, row in earlier):
            admissions.append(Admission(Verdict.OVERTAKEN, None))
            continue
        if arrival.identity not in known:
            verdict, execution_id = Verdict.NEW, new_id()
            known[arrival.identity] = (execution_id, False, None)
            fresh.append((execution_id, arrival))
        else:
            execution_id, vanished, outcome = known[arrival.identity]
            displaced = any(
                s.key == arrival.source_key and row["identity"] != arrival.identity
                for s, row in earlier
            )
            verdict = Verdict.DUPLICATE
            if (vanished or displaced) and not baseline and outcome != "BASELINE":
                verdict, returned[execution_id] = Verdict.RETURNED, arrival
        admissions.append(Admission(verdict, execution_id))
        for key, fingerprint, _ in arrival.sightings:
            seen.append((key, fingerprint, arrival.identity, verdict is Verdict.DUPLICATE))
    if fresh:
        await _start(tx, pipeline_id, fresh, baseline)
    for execution_id, arrival in returned.items():
        await _run_again(tx, execution_id, arrival)
    if seen:
        await tx.execute(
            """INSERT INTO tpf.sightings AS s (pipeline_id, key, fingerprint, identity, duplicates)
            SELECT $1, key, fingerprint, identity, duplicate::int
            FROM unnest($2::text[], $3::text[], $4::uuid[], $5::bool[])
                a(key, fingerprint, identity, duplicate)
            ON CONFLICT (key, pipeline_id) DO UPDATE SET
                fingerprint = excluded.fingerprint, identity = excluded.identity, seen_at = now(),
                duplicates = excluded.duplicates * (s.duplicates + 1)""",
            pipeline_id,
            *zip(*seen, strict=True),
        )
    if fresh or returned:
        await hint(tx, f"work:{pipeline_id}")
    return admissions


async def _start(
    tx: Tx, pipeline_id: int, fresh: Sequence[tuple[UUID, Arrival]], baseline: bool
) -> None:
    await tx.execute(
        """WITH arriving AS (
            SELECT * FROM unnest($3::uuid[], $4::uuid[], $5::text[], $6::bytea[], $7::bytea[])
                a(id, identity, source_key, objects, body)
        ), entered AS (
            INSERT INTO tpf.ledger (pipeline_id, identity, execution_id, source_key, outcome)
            SELECT $1, identity, id, source_key, CASE WHEN $2 THEN 'BASELINE' END FROM arriving
        )
        INSERT INTO tpf.executions (pipeline_id, id, identity, source_key, objects, body)
        SELECT $1, * FROM arriving WHERE NOT $2""",
        pipeline_id,
        baseline,
        *zip(*[(execution_id, *arrival[:4]) for execution_id, arrival in fresh], strict=True),
    )


async def _run_again(tx: Tx, execution_id: UUID, arrival: Arrival) -> None:
    """The execution becomes its source's latest version. It is made anew if it was pruned."""
    await tx.execute(
        """INSERT INTO tpf.executions
            (id, pipeline_id, identity, source_key, generation, objects, body)
        SELECT execution_id, pipeline_id, identity, $2, generation, $3, $4
        FROM tpf.ledger WHERE identity = $1
        ON CONFLICT (id) DO UPDATE SET
            arrival = excluded.arrival, outdated = false, source_key = excluded.source_key,
            objects = excluded.objects, body = excluded.body""",
        *arrival[:4],
    )
    await tx.execute(
        f"""UPDATE tpf.executions SET {REOPEN} WHERE id = $1
        AND (status IN ('SUCCEEDED', 'SUPERSEDED') OR error_code = 'SOURCE_GONE')""",
        execution_id,
    )


async def forget(tx: Tx, pipeline_id: int, keys: Sequence[str]) -> None:
    """Makes the next poll look at these keys afresh, so a version that returns is noticed."""
    await tx.execute(
        "UPDATE tpf.sightings SET fingerprint = '' WHERE pipeline_id = $1 AND key = ANY($2)",
        pipeline_id,
        keys,
    )
