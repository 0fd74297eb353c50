"""Marks requests as sent, within the window and the rate, and records what came of them."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.model.interaction import Accepted, Outcome, Reply, Request, Unsent
from tpf.store import tallies
from tpf.store.database import Tx, once_matched
from tpf.store.units import LIVE, lock_gate, release, share_gate
from tpf.store.window import Window, send_first

_EXPIRE_BATCH = 5000


class Limits(NamedTuple):
    timeout: float
    window: int | None
    rate: float | None
    attempts: int | None
    """How many failed sends end a request; None if only its deadline does."""


class Dispatched(NamedTuple):
    requests: list[Request]
    wait: float | None
    """Seconds until a resend or the rate limit makes another look worthwhile."""
    released: int


class Expired(NamedTuple):
    timed_out: int
    released: int
    wait: float
    """Seconds until the next deadline, or the horizon."""
    since: float
    """No unanswered request has or will get an earlier deadline."""


class Stored(NamedTuple):
    """A reply that was recorded."""

    key: UUID
    unit_id: int
    late: bool


class Settled(NamedTuple):
    stored: list[Stored]
    released: int


_REQUEST = """i.key, u.execution_id, e.source_key, i.request,
    extract(epoch FROM i.deadline)::float8, i.sends, i.failures"""


async def dispatch(
    tx: Tx, gate_id: int, worker_id: UUID, limits: Limits, capacity: int
) -> Dispatched:
    """Takes up to `capacity` requests to send, resends first.

    They are sent again if the worker dies before it has settled them.
    """
    await share_gate(tx, gate_id, to_send=True)
    gate = await tx.fetchrow(
        """SELECT g.tokens, extract(epoch FROM clock_timestamp() - g.refilled_at)::float8 AS idle,
            clock_timestamp() AS moment, g.in_flight_at_most,
            NOT p.paused AND EXISTS (SELECT FROM tpf.workers WHERE id = $2 FOR KEY SHARE) AS open,
            (SELECT extract(epoch FROM min(resend_at) - now())::float8 FROM tpf.interactions
                WHERE gate_id = $1 AND resend_at IS NOT NULL) AS resend
        FROM tpf.gates g JOIN tpf.pipelines p ON p.id = g.pipeline_id WHERE g.id = $1""",
        gate_id,
        worker_id,
    )
    assert gate is not None
    if not gate["open"]:
        return Dispatched([], None, 0)

    tokens = float(capacity)
    if limits.rate is not None:
        tokens = min(gate["tokens"] + gate["idle"] * limits.rate, max(1, limits.rate / 20))
    room = min(capacity, int(tokens))
    requests: list[Request] = []
    wait, released = gate["resend"], 0
    if room and wait is not None and wait <= 0:
        released = await _give_up(tx, gate_id, limits.attempts)
        requests = await _resend(tx, gate_id, worker_id, room)
    if room > len(requests):
        window = Window(gate_id, limits.window, gate["in_flight_at_most"])
        first, again = await send_first(tx, window, worker_id, limits.timeout, room - len(requests))
        requests += first
        wait = 0 if again else wait
    if limits.rate is not None:
        tokens -= len(requests)
        if tokens < 1:
            wait = (1 - tokens) / limits.rate
        if requests:
            await tx.execute(
                "UPDATE tpf.gates SET tokens = $2, refilled_at = $3 WHERE id = $1",
                gate_id,
                tokens,
                gate["moment"],
            )
    return Dispatched(requests, wait, released)


async def expire(tx: Tx, gate_id: int, since: float = 0, horizon: float = 0) -> Expired:
    """Times out what is overdue. It looks only from the epoch time `since` to `horizon` seconds
    ahead: until vacuum may remove them, answered requests fill the index on either side."""
    await share_gate(tx, gate_id, to_send=True)
    first, now = await tx.fetchval(
        """SELECT (date_part('epoch', min(deadline)), date_part('epoch', now()))
        FROM tpf.interactions WHERE gate_id = $1 AND state = 'sent'
            AND deadline BETWEEN to_timestamp($2) AND now() + make_interval(secs => $3)""",
        gate_id,
        since,
        horizon,
    )
    if first is None or first > now:
        return Expired(0, 0, horizon if first is None else first - now, now)
    rows = await tx.fetch(
        """UPDATE tpf.interactions SET state = 'timed_out', sender = NULL, resend_at = NULL
        WHERE key = ANY(ARRAY(SELECT key FROM tpf.interactions
            WHERE gate_id = $1 AND state = 'sent' AND deadline BETWEEN to_timestamp($2) AND now()
            LIMIT $3 FOR UPDATE SKIP LOCKED))
        RETURNING unit_id""",
        gate_id,
        since,
        _EXPIRE_BATCH,
    )
    released = await release(tx, list({row[0] for row in rows}), f"gate:{gate_id}")
    return Expired(len(rows), released, 0, first - 0.001)


async def _give_up(tx: Tx, gate_id: int, attempts: int | None) -> int:
    """Ends the requests whose attempts went to crashed processes."""
    if attempts is not None and (
        rows := await tx.fetch(
            """UPDATE tpf.interactions SET state = 'failed', resend_at = NULL
            WHERE gate_id = $1 AND resend_at <= now() AND failures >= $2 RETURNING unit_id""",
            gate_id,
            attempts,
        )
    ):
        return await release(tx, list({row[0] for row in rows}), f"gate:{gate_id}")
    return 0


async def _resend(tx: Tx, gate_id: int, sender: UUID, room: int) -> list[Request]:
    """A request whose unit no longer sends goes back to `unsent`, and frees its place."""
    due = await tx.fetch(
        f"""SELECT i.key, coalesce(NOT u.abandoned AND NOT u.broken AND (u.sealed OR u.streaming)
            AND e.status {LIVE}, false)
        FROM (SELECT key, unit_id FROM tpf.interactions WHERE gate_id = $1 AND resend_at <= now()
            ORDER BY resend_at LIMIT $2 FOR UPDATE SKIP LOCKED) i
        LEFT JOIN tpf.units u ON u.id = i.unit_id
        LEFT JOIN tpf.executions e ON e.id = u.execution_id""",
        gate_id,
        room,
    )
    if withdrawn := [key for key, wanted in due if not wanted]:
        await tx.execute(
            "UPDATE tpf.interactions SET state = 'unsent', resend_at = NULL WHERE key = ANY($1)",
            withdrawn,
        )
    rows = await tx.fetch(
        f"""WITH i AS (
            UPDATE tpf.interactions SET sender = $2, sends = sends + 1, resend_at = NULL
            WHERE key = ANY($1) RETURNING *
        ) SELECT {_REQUEST} FROM i JOIN tpf.units u ON u.id = i.unit_id
        JOIN tpf.executions e ON e.id = u.execution_id""",
        [key for key, wanted in due if wanted],
        sender,
    )
    return list(map(Request._make, rows))


async def settle(tx: Tx, gate_id: int, outcomes: Sequence[Outcome]) -> Settled:
    """Safe to repeat. The first reply to a key stands, also one that comes after the deadline."""
    await share_gate(tx, gate_id)
    stored: list[Stored] = []
    if replies := [outcome for outcome in outcomes if type(outcome) is Reply]:
        firsts = {reply.key: reply for reply in reversed(replies)}
        awaited = once_matched("r.key", "i.gate_id = $1 AND i.state <> 'answered' AND i.sends > 0")
        rows = await tx.fetch(
            f"""UPDATE tpf.interactions i SET state = 'answered', reply = r.reply, error = r.error,
                answered_at = now(), sender = NULL, resend_at = NULL
            FROM unnest($2::uuid[], $3::bytea[], $4::text[]) r(key, reply, error)
            WHERE i.key = r.key AND {awaited}
            RETURNING i.key, i.unit_id, coalesce(i.deadline < now(), false)""",
            gate_id,
            *zip(*firsts.values(), strict=True),
        )
        stored = list(map(Stored._make, rows))
    touched = {reply.unit_id for reply in stored}
    if accepted := [outcome.key for outcome in outcomes if type(outcome) is Accepted]:
        await tx.execute(
            """UPDATE tpf.interactions SET sender = NULL, error = NULL
            WHERE key = ANY($1) AND sender IS NOT NULL""",
            accepted,
        )
    if unsent := [outcome for outcome in outcomes if type(outcome) is Unsent]:
        rows = await tx.fetch(
            f"""UPDATE tpf.interactions i SET sender = NULL, error = f.error,
                failures = i.failures + f.charged::int,
                state = CASE WHEN f.wait IS NULL THEN 'failed' ELSE i.state END,
                resend_at = now() + make_interval(secs => f.wait)
            FROM unnest($1::uuid[], $2::text[], $3::float8[], $4::bool[])
                f(key, error, wait, charged)
            WHERE i.key = f.key AND {once_matched("f.key", "i.sender IS NOT NULL")}
            RETURNING i.unit_id""",
            *zip(*unsent, strict=True),
        )
        touched.update(row[0] for row in rows)
    if not touched:
        return Settled(stored, 0)
    released = await release(tx, list(touched), f"gate:{gate_id}")
    await tallies.add(tx, "await_completion_admitted", gate_id, sum(not s.late for s in stored))
    return Settled(stored, released)


async def resend_unknown(tx: Tx, gate_id: int, worker_id: UUID, known: Sequence[UUID]) -> None:
    """After an outage: frees the requests that were marked as this worker's without its hearing."""
    await lock_gate(tx, gate_id)
    await tx.execute(
        """UPDATE tpf.interactions SET sender = NULL, resend_at = now()
        WHERE gate_id = $1 AND state = 'sent' AND sender = $2 AND key <> ALL($3)""",
        gate_id,
        worker_id,
        known,
    )
