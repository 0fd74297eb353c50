"""Await units: every item that crosses one await step of one execution, in order.

A chunk row lists a run of items: the key of each request, or the bytes of an item that passes by.
An interaction is stored once per key, and belongs to the unit that is responsible for sending it.
Every write for one await step takes that step's gate lock first: alone to move requests between
units or to give a unit up, and shared for all that an ordinary run does.
"""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.model.claim import Claim, LeaseLost
from tpf.store.claims import LEAVE_RUNNING, hold
from tpf.store.database import Tx
from tpf.store.hints import hint

_LOCK_CLASS = 0x74706603
_SENDING_CLASS = 0x74706613

LIVE = "IN ('QUEUED', 'RUNNING', 'WAITING_EXTERNAL', 'WAIT_RETRY')"

SENDABLE = """u.unsent > 0 AND (u.sealed OR u.streaming)
    AND NOT u.abandoned AND NOT u.broken AND NOT u.dormant"""
"""Unit `u` has requests to send, if its execution is live."""

ASK_AFRESH = """state = 'unsent', failures = 0, error = NULL, reply = NULL, sender = NULL,
    deadline = NULL, resend_at = NULL, answered_at = NULL"""

ENTRIES = """tpf.unit_chunks c CROSS JOIN LATERAL
    unnest(c.origins, c.keys, c.editions, c.passing) WITH ORDINALITY
    x(origin, key, edition, passing, n)"""
"""A unit's items as rows `x`, from its chunks `c`. An array with nothing to say is left empty."""
INTERACTION = "LATERAL (SELECT * FROM tpf.interactions WHERE key = x.key LIMIT 1) i"
POSITION = "(c.stop - cardinality(c.keys) + x.n)"


class Unit(NamedTuple):
    id: int
    gate_id: int
    reopened: int
    sealed: bool
    shared: bool
    """It waits for a request that another execution is responsible for."""
    broken: bool
    """A request has failed, or has timed out where that fails the execution."""
    items: int
    unsent: int
    in_flight: int
    totals: str | None
    emits_timeouts: bool


class Crossing(NamedTuple):
    """One item of a unit, with what is known of its reply."""

    origin: int
    key: UUID | None
    state: str | None
    """The interaction's; `replaced` if its key now stands for another request or none."""
    payload: bytes | None
    """The passing item, the reply, or the request where there is no reply."""
    error: str | None
    foreign: bool | None


_UNIT = ", ".join(Unit._fields)
_CROSSING = """x.origin, x.key,
    CASE WHEN i.edition = coalesce(x.edition, 0) THEN i.state
        WHEN x.key IS NOT NULL THEN 'replaced' END,
    CASE WHEN i.state NOT IN ('unsent', 'sent') THEN coalesce(i.reply, i.request)
        ELSE x.passing END,
    i.error, i.unit_id <> c.unit_id"""


async def lock_gate(tx: Tx, gate_id: int) -> None:
    await tx.execute("SELECT pg_advisory_xact_lock($1, $2)", _LOCK_CLASS, gate_id)


async def share_gate(tx: Tx, gate_id: int, *, to_send: bool = False) -> None:
    """Senders also take turns among themselves, since they count the window."""
    turn = f", pg_advisory_xact_lock({_SENDING_CLASS}, $1)" if to_send else ""
    await tx.execute(f"SELECT pg_advisory_xact_lock_shared({_LOCK_CLASS}, $1){turn}", gate_id)


async def create(tx: Tx, claim: Claim, gate_id: int, streaming: bool, emits_timeouts: bool) -> int:
    await hold(tx, claim)
    unit_id: int = await tx.fetchval(
        """INSERT INTO tpf.units (execution_id, gate_id, reopened, streaming, emits_timeouts)
        VALUES ($1, $2, $3, $4, $5) RETURNING id""",
        claim.id,
        gate_id,
        claim.reopened,
        streaming,
        emits_timeouts,
    )
    return unit_id


async def keep_sealed(tx: Tx, claim: Claim, gate_ids: Sequence[int]) -> list[Unit]:
    """Abandons what earlier runs left unsealed, since it will be rebuilt, and returns the rest."""
    query = f"SELECT {_UNIT} FROM tpf.units WHERE execution_id = $1 AND NOT abandoned"
    found = list(map(Unit._make, await tx.fetch(query, claim.id)))
    stale = [unit.id for unit in found if not unit.sealed or unit.gate_id not in gate_ids]
    for gate_id in sorted(gate_ids) if stale else ():
        await lock_gate(tx, gate_id)
    await hold(tx, claim)
    if stale:
        await tx.execute("UPDATE tpf.units SET abandoned = true WHERE id = ANY($1)", stale)
    return [unit for unit in found if unit.id not in stale]


async def set_emits_timeouts(tx: Tx, claim: Claim, unit: Unit, emits: bool) -> None:
    await lock_gate(tx, unit.gate_id)
    await hold(tx, claim)
    await tx.execute("UPDATE tpf.units SET emits_timeouts = $2 WHERE id = $1", unit.id, emits)
    await hint(tx, f"gate:{unit.gate_id}")


async def has_sent(tx: Tx, execution_id: UUID) -> bool:
    query = "SELECT bool_or(has_sent) FROM tpf.units WHERE execution_id = $1"
    return bool(await tx.fetchval(query, execution_id))


async def get(tx: Tx, unit_id: int) -> Unit:
    row = await tx.fetchrow(f"SELECT {_UNIT} FROM tpf.units WHERE id = $1", unit_id)
    if row is None:
        raise LeaseLost
    return Unit._make(row)


async def first_repeat(tx: Tx, unit_id: int) -> list[int] | None:
    """The positions, from 1, of two requests that share a key."""
    positions: list[int] | None = await tx.fetchval(
        f"""SELECT (array_agg({POSITION} ORDER BY {POSITION}))[1:2] FROM {ENTRIES}
        WHERE c.unit_id = $1 AND x.key IS NOT NULL GROUP BY x.key HAVING count(*) > 1 LIMIT 1""",
        unit_id,
    )
    return positions


async def seal(tx: Tx, claim: Claim, gate_id: int, unit_id: int, totals: str) -> None:
    await share_gate(tx, gate_id)
    await hold(tx, claim)
    await tx.execute(
        "UPDATE tpf.units SET sealed = true, sealed_at = now(), totals = $2 WHERE id = $1",
        unit_id,
        totals,
    )
    await hint(tx, f"gate:{gate_id}")


async def set_totals(tx: Tx, unit_id: int, totals: str) -> None:
    await tx.execute("UPDATE tpf.units SET totals = $2 WHERE id = $1", unit_id, totals)


async def read(tx: Tx, unit_id: int, after: int, limit: int) -> tuple[Unit, list[Crossing]]:
    """The unit, and its items after the first `after`."""
    unit = await get(tx, unit_id)
    # No more than this can be ready, so the rest is not worth looking up.
    limit = max(1, min(limit, unit.items - unit.unsent - unit.in_flight - after))
    rows = await tx.fetch(
        f"""SELECT {_CROSSING} FROM (
            SELECT * FROM tpf.unit_chunks WHERE unit_id = $1 AND stop > $2
                AND stop <= coalesce(
                    (SELECT min(stop) FROM tpf.unit_chunks WHERE unit_id = $1 AND stop >= $3), $3)
        ) {ENTRIES.removeprefix("tpf.unit_chunks ")}
        LEFT JOIN {INTERACTION} ON true
        WHERE {POSITION} > $2 AND {POSITION} <= $3 ORDER BY c.stop, x.n""",
        unit_id,
        after,
        after + limit,
    )
    return unit, list(map(Crossing._make, rows))


async def first_broken(tx: Tx, unit_id: int, states: Sequence[str]) -> Crossing | None:
    row = await tx.fetchrow(
        f"""SELECT {_CROSSING} FROM {ENTRIES} CROSS JOIN {INTERACTION}
        WHERE c.unit_id = $1 AND i.state = ANY($2) ORDER BY c.stop, x.n LIMIT 1""",
        unit_id,
        states,
    )
    return Crossing._make(row) if row else None


async def review(tx: Tx, claim: Claim, unit: Unit) -> bool:
    """Takes on the unit's requests that no live execution will send, and after a retry asks again
    for those that ended without a reply. Returns whether it still waits for another execution."""
    await lock_gate(tx, unit.gate_id)
    await hold(tx, claim)
    mine = f"""FROM {ENTRIES} CROSS JOIN {INTERACTION}
        WHERE c.unit_id = $1 AND i.edition = coalesce(x.edition, 0)"""
    waits_elsewhere = "i.state IN ('unsent', 'sent') AND i.unit_id <> $1"

    async def take(changes: str, condition: str) -> None:
        await tx.execute(
            f"""UPDATE tpf.interactions t SET unit_id = $1, position = m.position {changes}
            FROM (SELECT x.key, {POSITION} AS position {mine} AND {condition} OFFSET 0) m
            WHERE t.key = m.key""",
            unit.id,
        )

    if claim.reopened != unit.reopened:
        await take(f", {ASK_AFRESH}", "i.state IN ('timed_out', 'failed')")
    await take(
        "",
        f"""{waits_elsewhere} AND NOT EXISTS (
            SELECT FROM tpf.units u JOIN tpf.executions e ON e.id = u.execution_id
            WHERE u.id = i.unit_id AND NOT u.abandoned AND e.status || '' {LIVE} OFFSET 0)""",
    )
    shared: bool = await tx.fetchval(
        f"""UPDATE tpf.units SET reopened = $2,
            shared = EXISTS (SELECT {mine} AND {waits_elsewhere})
        WHERE id = $1 RETURNING shared""",
        unit.id,
        claim.reopened,
    )
    await hint(tx, f"gate:{unit.gate_id}")
    return shared


async def park(tx: Tx, claim: Claim, unit: Unit, totals: str) -> None:
    """Frees the worker until the unit is complete. A shared unit is looked at again on a timer."""
    shared = unit.shared and await review(tx, claim, unit)
    await share_gate(tx, unit.gate_id)
    parked = await tx.fetchval(
        f"""UPDATE tpf.executions e SET {LEAVE_RUNNING}, status = 'WAITING_EXTERNAL',
            parked_on = $3, totals = $5, suspect = false, losses = 0, outages = 0,
            error_code = NULL, error_message = NULL, error_step = NULL,
            due_at = CASE WHEN $4 THEN now()
                + least(greatest((now() - created_at) / 10, '1 second'), '1 minute') END
        WHERE id = $1 AND fence = $2 RETURNING true""",
        claim.id,
        claim.fence,
        unit.id,
        shared,
        totals,
    )
    if parked:
        # A reply holds this row until it commits, so either it sees us parked or we see it stored.
        await tx.execute("UPDATE tpf.units SET parked_at = now() WHERE id = $1", unit.id)
        await release(tx, [unit.id])


async def release(tx: Tx, unit_ids: Sequence[int], *topics: str) -> int:
    """Queues the executions parked on these units, if they are complete or broken."""
    rows = await tx.fetch(
        """UPDATE tpf.executions e SET status = 'QUEUED', parked_on = NULL, due_at = NULL
        FROM tpf.units u WHERE u.id = ANY($1) AND e.id = u.execution_id AND e.parked_on = u.id
            AND (u.broken OR (u.unsent + u.in_flight = 0 AND NOT u.shared))
        RETURNING u.id, e.pipeline_id""",
        unit_ids,
    )
    if rows:
        # Whoever shares a request with these need not wait for its timer.
        await tx.execute(
            """WITH done AS (
                UPDATE tpf.units SET released_at = now() WHERE id = ANY($1) RETURNING gate_id
            ) UPDATE tpf.executions SET due_at = now() WHERE id = ANY(ARRAY(
                SELECT execution_id FROM tpf.units
                WHERE shared AND gate_id = (SELECT min(gate_id) FROM done) LIMIT 1000
            )) AND coalesce(parked_on, 0) > 0""",
            [row[0] for row in rows],
        )
    await hint(tx, *topics, *{f"work:{row[1]}" for row in rows})
    return len(rows)
