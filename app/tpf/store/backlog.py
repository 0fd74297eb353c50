"""Admits submitted values as far as the pipeline's backlog has room."""

from collections.abc import Sequence
from typing import Literal
from uuid import UUID

from tpf.store import admissions, sightings, submissions
from tpf.store.admissions import Admission, Arrival
from tpf.store.claims import LEAVE_RUNNING
from tpf.store.database import Tx

Offer = tuple[Arrival, UUID | None]
"""With its body's digest, if the caller gave it a key."""
Answer = Admission | Literal["full", "conflict"]

_DROPPED = "It was the oldest in a full backlog, and input.backlog.overflow is dropOldest."


async def offer(
    tx: Tx, pipeline_id: int, offers: Sequence[Offer], limit: int, drop_oldest: bool
) -> tuple[list[Answer], int]:
    """Also returns how many executions it cancelled. A repeat needs no room."""
    await sightings.lock(tx, pipeline_id)
    queued = await size(tx, pipeline_id, limit)
    taken = list(range(len(offers)))
    if queued + len(offers) > limit and not drop_oldest:
        taken = await _fitting(tx, offers, limit - queued)
    answers: list[Answer] = ["full"] * len(offers)
    if keyed := {n: (offers[n][0], digest) for n in taken if (digest := offers[n][1])}:
        found = await submissions.submit(tx, pipeline_id, list(keyed.values()))
        for n, admission in zip(keyed, found, strict=True):
            answers[n] = admission or "conflict"
    if keyless := {n: offers[n][0] for n in taken if n not in keyed}:
        admitted = await admissions.admit(tx, pipeline_id, list(keyless.values()))
        for n, admission in zip(keyless, admitted, strict=True):
            answers[n] = admission
    added = sum(isinstance(a, Admission) and a.verdict is admissions.Verdict.NEW for a in answers)
    excess = queued + added - limit
    return answers, await _drop(tx, pipeline_id, excess) if excess > 0 else 0


async def size(tx: Tx, pipeline_id: int, at_most: int) -> int:
    query = """SELECT count(*) FROM (SELECT FROM tpf.executions
        WHERE pipeline_id = $1 AND status = 'QUEUED' LIMIT $2) waiting"""
    return int(await tx.fetchval(query, pipeline_id, at_most))


async def _fitting(tx: Tx, offers: Sequence[Offer], room: int) -> list[int]:
    identities = [arrival.identity for arrival, _ in offers]
    rows = await tx.fetch("SELECT identity FROM tpf.ledger WHERE identity = ANY($1)", identities)
    known = {row[0] for row in rows}
    for identity in identities:
        if room > 0 and identity not in known:
            known.add(identity)
            room -= 1
    return [n for n, identity in enumerate(identities) if identity in known]


async def _drop(tx: Tx, pipeline_id: int, count: int) -> int:
    """Never one that has started, that a person retried or that another pipeline handed over."""
    rows = await tx.fetch(
        f"""UPDATE tpf.executions e SET {LEAVE_RUNNING}, status = 'CANCELLED', finished_at = now(),
            error_code = 'DROPPED', error_message = $3
        WHERE id = ANY(ARRAY(
            SELECT id FROM tpf.executions q
            WHERE pipeline_id = $1 AND status = 'QUEUED' AND started_at IS NULL AND reopened = 0
                AND NOT EXISTS (SELECT FROM tpf.handoffs WHERE child_id = q.id)
            ORDER BY arrival LIMIT $2 FOR UPDATE SKIP LOCKED))
        RETURNING id""",
        pipeline_id,
        count,
        _DROPPED,
    )
    return len(rows)
