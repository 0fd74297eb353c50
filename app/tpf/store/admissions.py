"""The ledger: decides what is new, and starts one execution for it.

It has a row for every identity ever admitted. A batch has one too, and each of its members has one
that names the batch's execution.
"""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from enum import Enum
from typing import NamedTuple
from uuid import UUID

from tpf.store import clearing, sightings, tallies
from tpf.store.claims import LEAVE_RUNNING
from tpf.store.database import Tx, insert_rows
from tpf.store.hints import hint
from tpf.store.ids import new_id
from tpf.store.recovery import REOPEN
from tpf.store.sightings import FORGOTTEN, REVISE, Seen

REVIVE = """INSERT INTO tpf.executions
        (id, pipeline_id, identity, source_key, generation, objects, body, created_at, fence)
    SELECT execution_id, pipeline_id, identity, $2, generation, $3, $4, admitted_at,
        (SELECT coalesce(max(fence) + 1, 0) FROM tpf.publications
            WHERE execution_id = l.execution_id)
    FROM tpf.ledger l WHERE identity = $1"""
"""Makes the execution of a ledger row anew, from its identity, source key, objects and body. It
keeps its date, which output keys may hold, and its fence passes that of its earlier outputs."""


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


class _Known(NamedTuple):
    execution_id: UUID
    status: str | None
    vanished: bool = False


async def admit(
    tx: Tx,
    pipeline_id: int,
    arrivals: Sequence[Arrival],
    *,
    baseline: bool = False,
    clear: bool = False,
) -> list[Admission]:
    """With `baseline`, what is new enters the ledger as seen, and nothing runs. With `clear`, a
    duplicate of something that has succeeded is to be archived or deleted."""
    known, stored = await _look_up(tx, pipeline_id, arrivals)
    admissions: list[Admission] = []
    fresh: list[tuple[UUID, Arrival]] = []
    returned: dict[UUID, Arrival] = {}
    seen: list[tuple[str, str, UUID, int]] = []
    done: set[UUID] = set()
    for arrival in arrivals:
        identity, found = arrival.identity, known.get(arrival.identity)
        if stored and _is_overtaken(arrival, found, stored):
            admissions.append(Admission(Verdict.OVERTAKEN, None))
            continue
        if found is None:
            verdict, found = Verdict.NEW, _Known(new_id(), "QUEUED")
            known[identity] = found
            fresh.append((found.execution_id, arrival))
        else:
            last = stored.get(arrival.source_key)
            displaced = last is not None and last.identity != identity
            verdict = Verdict.DUPLICATE
            if (found.vanished or displaced) and not baseline and found.status != "BASELINE":
                verdict, returned[found.execution_id] = Verdict.RETURNED, arrival
            elif clear and found.status == "SUCCEEDED":
                done.add(identity)
        admissions.append(Admission(verdict, found.execution_id))
        for key, fingerprint, _ in arrival.sightings:
            seen.append((key, fingerprint, identity, int(verdict is Verdict.DUPLICATE)))
    await _start(tx, pipeline_id, fresh, baseline)
    for execution_id, arrival in returned.items():
        await _run_again(tx, execution_id, arrival)
    await sightings.record(tx, pipeline_id, seen, stored)
    await clearing.add_for_duplicates(tx, pipeline_id, done)
    if not baseline:
        await _announce(tx, pipeline_id, [arrival for _, arrival in fresh] + [*returned.values()])
    return admissions


async def admit_together(
    tx: Tx,
    pipeline_id: int,
    members: Sequence[Arrival],
    join: Callable[[UUID, Sequence[Arrival]], Arrival],
    *,
    clear: bool = False,
) -> list[Admission]:
    """Starts one execution for the members that were not admitted before, and answers for each
    member. `join` makes the batch from its id and those members.

    A batch's identity is its execution's id, so a member leads to its outcome after pruning too.
    """
    known, stored = await _look_up(tx, pipeline_id, members)
    earlier = await _known(tx, list({found.execution_id for found in known.values()}))
    batch_id, taken = new_id(), dict[UUID, Arrival]()
    admissions: list[Admission] = []
    seen: list[tuple[str, str, UUID, int]] = []
    done: set[UUID] = set()
    for member in members:
        owner, found = member.identity, known.get(member.identity)
        if found is not None and found.execution_id in earlier:
            owner, found = found.execution_id, earlier[found.execution_id]
        if _is_overtaken(member, found, stored):
            admissions.append(Admission(Verdict.OVERTAKEN, None))
            continue
        verdict = Verdict.DUPLICATE
        if found is None or found.status == "SUPERSEDED":
            if member.identity not in taken:
                verdict, taken[member.identity] = Verdict.NEW, member
            owner, found = batch_id, _Known(batch_id, "QUEUED")
        elif clear and found.status == "SUCCEEDED":
            done.add(owner)
        admissions.append(Admission(verdict, found.execution_id))
        for key, fingerprint, _ in member.sightings:
            seen.append((key, fingerprint, owner, int(verdict is Verdict.DUPLICATE)))
    if taken:
        batch = join(batch_id, list(taken.values()))
        await tx.execute(
            """INSERT INTO tpf.ledger (pipeline_id, execution_id, identity, source_key)
            SELECT $1, $2, * FROM unnest($3::uuid[], $4::text[]) ON CONFLICT (identity)
            DO UPDATE SET execution_id = $2, source_key = excluded.source_key, outcome = NULL""",
            pipeline_id,
            batch_id,
            list(taken),
            [member.source_key for member in taken.values()],
        )
        await _start(tx, pipeline_id, [(batch_id, batch)], baseline=False)
        await _announce(tx, pipeline_id, [batch])
    await sightings.record(tx, pipeline_id, seen, stored)
    await clearing.add_for_duplicates(tx, pipeline_id, done)
    return admissions


@asynccontextmanager
async def undone(tx: Tx) -> AsyncIterator[None]:
    """Takes back what the block wrote."""
    await tx.execute("SAVEPOINT rehearsal")
    yield
    await tx.execute("ROLLBACK TO rehearsal")


async def _look_up(
    tx: Tx, pipeline_id: int, arrivals: Sequence[Arrival]
) -> tuple[dict[UUID, _Known], dict[str, Seen]]:
    await sightings.lock(tx, pipeline_id)
    keys = [sighting.key for arrival in arrivals for sighting in arrival.sightings]
    known = await _known(tx, [arrival.identity for arrival in arrivals])
    return known, await sightings.of_keys(tx, pipeline_id, keys)


async def _known(tx: Tx, identities: Sequence[UUID]) -> dict[UUID, _Known]:
    rows = await tx.fetch(
        """SELECT l.identity, l.execution_id, coalesce(e.status, l.outcome),
            CASE WHEN e.id IS NULL THEN l.outcome = 'SUPERSEDED'
                ELSE e.error_code = 'SOURCE_GONE' END IS TRUE
        FROM tpf.ledger l LEFT JOIN tpf.executions e ON e.id = l.execution_id
        WHERE l.identity = ANY($1)""",
        identities,
    )
    return {row[0]: _Known(*row[1:]) for row in rows}


def _is_overtaken(arrival: Arrival, found: _Known | None, stored: Mapping[str, Seen]) -> bool:
    # A run that finds an object gone forgets its keys, and only then ends as superseded.
    ending = found is not None and found.status == "RUNNING"
    return any(
        stored[key].fingerprint != previous or (ending and previous == FORGOTTEN)
        for key, _, previous in arrival.sightings
        if key in stored
    )


async def _start(
    tx: Tx, pipeline_id: int, fresh: Sequence[tuple[UUID, Arrival]], baseline: bool
) -> None:
    outcome = "BASELINE" if baseline else None
    await insert_rows(
        tx,
        "ledger",
        ("pipeline_id", "execution_id", "identity", "source_key", "outcome"),
        [(pipeline_id, id_, arrival[0], arrival[1], outcome) for id_, arrival in fresh],
    )
    if not baseline:
        await insert_rows(
            tx,
            "executions",
            ("pipeline_id", "id", "identity", "source_key", "objects", "body"),
            [(pipeline_id, id_, *arrival[:4]) for id_, arrival in fresh],
        )


async def _announce(tx: Tx, pipeline_id: int, started: Sequence[Arrival]) -> None:
    if started:
        objects = sum(arrival.objects is not None for arrival in started)
        await tallies.add(tx, "object_ingest_submitted", pipeline_id, objects)
        await hint(tx, f"arrived:{pipeline_id}")


async def _run_again(tx: Tx, execution_id: UUID, arrival: Arrival) -> None:
    """The execution becomes its source's latest version. It is made anew if it was pruned."""
    await tx.execute(
        "UPDATE tpf.ledger SET outcome = NULL, source_key = $2 WHERE identity = $1", *arrival[:2]
    )
    await tx.execute(
        f"""{REVIVE} ON CONFLICT (id) DO UPDATE SET
            arrival = excluded.arrival, outdated = false, source_key = excluded.source_key,
            objects = excluded.objects, body = excluded.body""",
        *arrival[:4],
    )
    await tx.execute(
        f"""UPDATE tpf.executions SET {REOPEN} WHERE id = $1
        AND (status IN ('SUCCEEDED', 'SUPERSEDED') OR error_code = 'SOURCE_GONE')""",
        execution_id,
    )
    # A run under way would publish as the earlier version that it was when it was claimed.
    if await tx.fetchval(
        f"""UPDATE tpf.executions e SET {LEAVE_RUNNING}, status = 'QUEUED'
        WHERE id = $1 AND status || '' = 'RUNNING' AND publishing IS NULL RETURNING true""",
        execution_id,
    ):
        await hint(tx, "cancel")


async def forget(tx: Tx, pipeline_id: int, identity: UUID, keys: Sequence[str]) -> None:
    """Makes the next poll look at an input's keys afresh, so a version that returns is noticed,
    and at its duplicates under other keys, one of which must now run in their place."""
    await sightings.lock(tx, pipeline_id)
    copies = await sightings.of_duplicates(tx, [identity])
    await tx.execute(
        f"""UPDATE tpf.sightings SET fingerprint = $3, {REVISE}
        WHERE key = ANY($2) AND pipeline_id = $1""",
        pipeline_id,
        [*keys, *copies],
        FORGOTTEN,
    )
