"""Required branches: a request starts one child in each, and their ends are its reply."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from uuid import UUID

from tpf.model.interaction import Accepted, Reply
from tpf.model.text import storable
from tpf.store import dispatch, handoffs, recovery
from tpf.store.database import Tx, once_matched
from tpf.store.hints import hint
from tpf.store.units import LIVE, lock_gate, release

TRANSPORT = "pipeline"
CHILD_ENDED = "child-ended"
"""The kind of chore that a trigger gives a parent's pipeline when a required child ends."""
WINDOW = 1000
"""How many items of one step may be with its required branches at once, across all workers."""

STALLED = f"""EXISTS (SELECT FROM tpf.units u JOIN tpf.gates g ON g.id = u.gate_id
    WHERE u.id = e.parked_on AND g.transport = '{TRANSPORT}'
        AND (u.unsent = 0 OR {WINDOW} <= (
            SELECT sum(in_flight) FROM tpf.units WHERE gate_id = g.id AND in_flight > 0))
        AND NOT EXISTS (SELECT FROM tpf.interactions WHERE gate_id = g.id AND state = 'sent'
            AND (sender IS NOT NULL OR resend_at IS NOT NULL))
        AND NOT EXISTS (SELECT FROM tpf.handoffs h CROSS JOIN LATERAL (
                SELECT * FROM tpf.executions WHERE id = h.child_id LIMIT 1) c
            WHERE h.parent_id = e.id AND h.request IS NOT NULL AND c.pipeline_id <> ALL($1)
                AND c.status {LIVE} AND c.outages = 0
                AND NOT (SELECT paused FROM tpf.pipelines WHERE id = c.pipeline_id)
                AND EXISTS (SELECT FROM tpf.workers
                    WHERE c.pipeline_id = ANY(pipeline_ids) AND lease_until > now())
                AND NOT EXISTS (SELECT FROM tpf.units cu JOIN tpf.gates cg ON cg.id = cu.gate_id
                    WHERE cu.id = c.parked_on AND cg.transport = 'interaction-api'))
    OFFSET 0)"""
"""Execution `e` only waits for children, and no worker outside pipelines `$1` is moving one on."""


async def start(
    tx: Tx, gate_id: int, items: Mapping[str, Sequence[handoffs.Handed]], keys: Sequence[UUID]
) -> dispatch.Settled:
    """Safe to repeat. A child that ended badly runs again only if its parent was retried since."""
    await lock_gate(tx, gate_id)
    await handoffs.admit(tx, items)
    again = await tx.fetch(
        """UPDATE tpf.handoffs h
        SET reopened = (SELECT reopened FROM tpf.executions WHERE id = h.parent_id)
        WHERE request = ANY($1)
            AND reopened < (SELECT reopened FROM tpf.executions WHERE id = h.parent_id)
        RETURNING child_id""",
        keys,
    )
    if again:
        await recovery.retry(tx, [row[0] for row in again])
    await dispatch.settle(tx, gate_id, [Accepted(key) for key in keys])
    return await _settle(tx, gate_id, keys)


async def note_ended(tx: Tx, child_ids: Sequence[UUID]) -> dict[int, dispatch.Settled]:
    """Settles the requests of these children, by gate. Safe to repeat."""
    rows = await tx.fetch(
        """SELECT DISTINCT i.gate_id, i.key FROM tpf.handoffs h
        CROSS JOIN LATERAL (SELECT * FROM tpf.interactions WHERE key = h.request LIMIT 1) i
        WHERE h.child_id = ANY($1) ORDER BY 1""",
        child_ids,
    )
    settled = {}
    for gate_id, group in groupby(rows, lambda row: row[0]):
        await lock_gate(tx, gate_id)
        settled[gate_id] = await _settle(tx, gate_id, [row[1] for row in group])
    return settled


async def _settle(tx: Tx, gate_id: int, keys: Sequence[UUID]) -> dispatch.Settled:
    """A request is answered when all its children have succeeded, and fails when any has not."""
    children = await tx.fetch(
        """SELECT h.request, h.child_id, h.position, h.receiver, e.error_message,
            coalesce(e.status, (SELECT outcome FROM tpf.ledger WHERE identity = h.identity)) status
        FROM tpf.handoffs h LEFT JOIN LATERAL (
            SELECT * FROM tpf.executions WHERE id = h.child_id LIMIT 1) e ON true
        WHERE h.request = ANY($1)""",
        keys,
    )
    unfinished = {child["request"] for child in children if child["status"] != "SUCCEEDED"}
    replies = [Reply(key, None) for key in {child["request"] for child in children} - unfinished]
    settled = await dispatch.settle(tx, gate_id, replies)
    errors = {
        child["request"]: storable(
            f'The required branch "{child["receiver"]}" '
            f"{'failed' if child['status'] == 'FAILED' else 'was cancelled'} "
            f"for item {child['position']:,} (execution {child['child_id']})"
            + (f": {child['error_message']}" if child["error_message"] else ".")
        )
        for child in children
        if child["status"] in ("FAILED", "CANCELLED")
    }
    if not errors:
        return settled
    # A request that is still being sent may be about to reopen its child.
    delivered = "i.state = 'sent' AND i.sender IS NULL AND i.resend_at IS NULL"
    failed = await tx.fetch(
        f"""UPDATE tpf.interactions i SET state = 'failed', error = f.error
        FROM unnest($1::uuid[], $2::text[]) f(key, error)
        WHERE i.key = f.key AND {once_matched("f.key", delivered)} RETURNING i.unit_id""",
        list(errors),
        list(errors.values()),
    )
    await hint(tx, f"gate:{gate_id}")
    released = await release(tx, list({row[0] for row in failed}))
    return settled._replace(released=settled.released + released)
