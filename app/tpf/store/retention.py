"""Prunes history in slices, each of which leaves a state that the engine can run on.

An execution loses its units first, in one step, so that a rerun starts afresh. Their chunks stay as
the list of interactions to look at, until `sweep_units` has been through them.
"""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.store import key_pages
from tpf.store.database import Tx
from tpf.store.units import lock_gate

_LOOKED_AT = 500
_ROWS = 5000
_CHUNKS = 100

_PRUNABLE = """e.status || '' IN ('SUCCEEDED', 'CANCELLED', 'SUPERSEDED') AND e.publishing IS NULL
    AND e.finished_at <= now() - make_interval(secs => $2)
    AND NOT EXISTS (SELECT FROM tpf.chores WHERE execution_id = e.id OFFSET 0)
    AND NOT EXISTS (SELECT FROM tpf.staging_notes WHERE execution_id = e.id OFFSET 0)
    AND NOT EXISTS (SELECT FROM tpf.handoffs h WHERE h.parent_id = e.id
        AND (SELECT status FROM tpf.executions WHERE id = h.child_id)
            NOT IN ('SUCCEEDED', 'CANCELLED', 'SUPERSEDED') OFFSET 0)"""


class Pruned(NamedTuple):
    executions: int
    after: UUID | None
    """Where to go on; None at the end."""


async def prune(tx: Tx, pipeline_id: int, seconds: float, after: UUID) -> Pruned:
    """Ids sort by time, so the old executions are found with no index of their own."""
    old = await tx.fetch(
        """SELECT id, created_at <= now() - make_interval(secs => $2) FROM tpf.executions
        WHERE pipeline_id = $1 AND id > $3 ORDER BY pipeline_id, id LIMIT $4""",
        pipeline_id,
        seconds,
        after,
        _LOOKED_AT,
    )
    if not (ids := [row[0] for row in old if row[1]]):
        return Pruned(0, None)
    onward = old[-1][0]
    for gate in await tx.fetch(
        "SELECT DISTINCT gate_id FROM tpf.units WHERE execution_id = ANY($1) ORDER BY 1", ids
    ):
        await lock_gate(tx, gate[0])
    ids = await tx.fetchval(
        f"""SELECT ARRAY(SELECT id FROM tpf.executions e WHERE id = ANY($1) AND {_PRUNABLE}
            FOR UPDATE SKIP LOCKED)""",
        ids,
        seconds,
    )
    items = await tx.fetchval(
        """WITH units AS (
            DELETE FROM tpf.units WHERE execution_id = ANY($1) RETURNING id, execution_id, gate_id
        ), noted AS (
            INSERT INTO tpf.pruned_units (unit_id, execution_id, gate_id, finished_at)
            SELECT *, (SELECT finished_at FROM tpf.executions WHERE id = u.execution_id)
            FROM units u
        ), dropped AS (
            DELETE FROM tpf.dropped_replies WHERE unit_id = ANY(ARRAY(SELECT id FROM units))
        ), checkpoints AS (
            DELETE FROM tpf.checkpoints WHERE execution_id = ANY($1)
        ), items AS (
            DELETE FROM tpf.items WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM tpf.items WHERE execution_id = ANY($1) LIMIT $2)) RETURNING 1
        ) SELECT count(*) FROM items""",
        ids,
        _ROWS,
    )
    if items == _ROWS:
        return Pruned(0, after)
    await tx.execute(
        """WITH gone AS (
            DELETE FROM tpf.executions WHERE id = ANY($1) RETURNING id, identity, status
        ), handoffs AS (
            DELETE FROM tpf.handoffs WHERE child_id = ANY($1)
        ) UPDATE tpf.ledger l SET outcome = g.status FROM gone g WHERE l.identity = g.identity""",
        ids,
    )
    await key_pages.prune(tx, pipeline_id, after, onward)
    return Pruned(len(ids), onward)


async def sweep_units(tx: Tx, gate_id: int, keep_for: float | None) -> bool:
    """Removes a few pruned units' chunks, with the interactions that nothing needs any more.

    Returns whether there was anything to do. With `keep_for`, a unit waits until that has passed.
    """
    due = await tx.fetch(
        """SELECT unit_id, execution_id, finished_at FROM tpf.pruned_units
        WHERE gate_id = $1 AND finished_at <= now() - make_interval(secs => $2)
        ORDER BY finished_at LIMIT $3 FOR UPDATE SKIP LOCKED""",
        gate_id,
        keep_for or 0,
        _CHUNKS,
    )
    if not due:
        return False
    unit_ids = [row[0] for row in due]
    chunks = await tx.fetch(
        """SELECT unit_id, stop FROM tpf.unit_chunks
        WHERE unit_id = ANY($1) ORDER BY unit_id, stop LIMIT $2""",
        unit_ids,
        _CHUNKS,
    )
    keys: set[UUID] = set()
    for unit_id, stop in chunks:
        if len(keys) < _ROWS:
            query = "DELETE FROM tpf.unit_chunks WHERE unit_id = $1 AND stop = $2 RETURNING keys"
            keys.update(filter(None, await tx.fetchval(query, unit_id, stop)))
    spent = """NOT EXISTS (SELECT FROM tpf.units WHERE id = i.unit_id OFFSET 0)
        AND (NOT i.kept OR i.sends = 0
            OR coalesce(i.answered_at, i.sent_at) <= now() - make_interval(secs => $2))"""
    rows = await tx.fetch(
        f"SELECT key, kept FROM tpf.interactions i WHERE key = ANY($1) AND {spent}",
        list(keys),
        keep_for,
    )
    keys = {row[0] for row in rows}
    if any(row[1] for row in rows):
        # A unit lists what it does not own by reusing it, or by having run beside its owner. One
        # that starts now takes such a key over, so this long look needs no lock.
        listers = "gate_id = $2 AND (reused > 0 OR created_at <= $3)"
        keys -= await _listed(tx, keys, listers, gate_id, due[-1][2])
    if keys:
        await lock_gate(tx, gate_id)
        keys -= await _listed(tx, keys, "execution_id = ANY($2)", [row[1] for row in due])
        await tx.execute(
            f"DELETE FROM tpf.interactions i WHERE key = ANY($1) AND {spent}", list(keys), keep_for
        )
    await tx.execute(
        """DELETE FROM tpf.pruned_units p WHERE unit_id = ANY($1)
        AND NOT EXISTS (SELECT FROM tpf.unit_chunks WHERE unit_id = p.unit_id OFFSET 0)""",
        unit_ids,
    )
    return True


async def _listed(tx: Tx, keys: set[UUID], units: str, *arguments: object) -> set[UUID]:
    rows = await tx.fetch(
        f"""SELECT DISTINCT k FROM tpf.unit_chunks c, unnest(c.keys) k
        WHERE c.unit_id = ANY(ARRAY(SELECT id FROM tpf.units WHERE {units})) AND k = ANY($1)""",
        list(keys),
        *arguments,
    )
    return {row[0] for row in rows}


async def sweep_publications(tx: Tx, pipeline_ids: Sequence[int], after: str) -> str | None:
    """Forgets pruned executions' displaced outputs, unless the round that displaced them is still
    open. Returns where to go on, or None at the end."""
    last: str | None = await tx.fetchval(
        """WITH seen AS MATERIALIZED (
            SELECT ctid, displaced_by, execution_id, pipeline_id FROM tpf.publications
            WHERE displaced_by > $2 ORDER BY displaced_by LIMIT $3
        ), gone AS (
            DELETE FROM tpf.publications WHERE displaced_by IS NOT NULL AND ctid = ANY(ARRAY(
                SELECT ctid FROM seen s WHERE pipeline_id = ANY($1)
                    AND NOT EXISTS (SELECT FROM tpf.executions WHERE id = s.execution_id OFFSET 0)
                    AND displaced_by <> ALL(ARRAY(SELECT publishing FROM tpf.executions
                        WHERE pipeline_id = ANY($1) AND status <> 'SUCCEEDED'
                            AND publishing IS NOT NULL))))
        ) SELECT max(displaced_by) FROM seen""",
        pipeline_ids,
        after,
        _ROWS,
    )
    return last


async def gates(tx: Tx, pipeline_id: int) -> dict[str, int]:
    """Those of steps that were since removed, too."""
    rows = await tx.fetch("SELECT step, id FROM tpf.gates WHERE pipeline_id = $1", pipeline_id)
    return {row[0]: row[1] for row in rows}
