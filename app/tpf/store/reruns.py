"""Makes executions that have ended run again from the start, as their next generation."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.store import sightings
from tpf.store.admissions import REVIVE
from tpf.store.database import Tx
from tpf.store.hints import hint
from tpf.store.recovery import REOPEN
from tpf.store.units import LIVE, lock_gate


class Rerun(NamedTuple):
    identity: UUID
    execution_id: UUID
    generation: int
    """The one that the person was told about."""
    source_key: str
    objects: bytes | None
    keys: Sequence[str]


async def requests(tx: Tx, ids: Sequence[UUID]) -> dict[str, tuple[int, int]]:
    """By await step: the requests that were made, and those of them sent with no reply."""
    rows = await tx.fetch(
        """SELECT g.step, sum(u.requests - u.unsent)::bigint,
            sum(u.in_flight + u.timed_out + u.failed)::bigint
        FROM tpf.units u JOIN tpf.gates g ON g.id = u.gate_id
        WHERE u.execution_id = ANY($1) AND NOT u.abandoned GROUP BY g.step""",
        ids,
    )
    return {row[0]: (row[1], row[2]) for row in rows}


async def start(tx: Tx, pipeline_id: int, reruns: Sequence[Rerun]) -> list[UUID]:
    """Leaves out those that began to run, were reprocessed or got a later version meanwhile."""
    for gate in await tx.fetch(
        "SELECT id FROM tpf.gates WHERE pipeline_id = $1 ORDER BY id", pipeline_id
    ):
        await lock_gate(tx, gate[0])
    await sightings.lock(tx, pipeline_id)
    seen = await sightings.of_keys(tx, pipeline_id, [key for r in reruns for key in r.keys])
    reruns = [r for r in reruns if all(seen[k].identity == r.identity for k in r.keys if k in seen)]
    rows = await tx.fetch(
        f"""SELECT id, status {LIVE} OR publishing IS NOT NULL FROM tpf.executions
        WHERE id = ANY($1) ORDER BY id FOR UPDATE""",
        [rerun.execution_id for rerun in reruns],
    )
    is_busy: dict[UUID, bool] = {row[0]: row[1] for row in rows}
    reruns = [r for r in reruns if not is_busy.get(r.execution_id, False)]
    # An input that was stored with its execution has gone with it.
    reruns = [r for r in reruns if r.objects is not None or r.execution_id in is_busy]
    rows = await tx.fetch(
        """UPDATE tpf.ledger l SET generation = l.generation + 1, outcome = NULL
        FROM unnest($1::uuid[], $2::int[]) r(identity, generation)
        WHERE l.identity = r.identity AND l.generation = r.generation RETURNING l.execution_id""",
        [rerun.identity for rerun in reruns],
        [rerun.generation for rerun in reruns],
    )
    taken = {row[0] for row in rows}
    reruns = [rerun for rerun in reruns if rerun.execution_id in taken]
    await tx.executemany(
        f"""{REVIVE} ON CONFLICT (id) DO UPDATE
        SET generation = excluded.generation, objects = excluded.objects""",
        [(rerun.identity, rerun.source_key, rerun.objects, None) for rerun in reruns],
    )
    await tx.execute(
        f"""WITH units AS (UPDATE tpf.units SET abandoned = true WHERE execution_id = ANY($1)),
        items AS (DELETE FROM tpf.items WHERE execution_id = ANY($1))
        UPDATE tpf.executions SET {REOPEN}, outdated = false, parked_on = NULL, totals = NULL,
            started_at = NULL
        WHERE id = ANY($1)""",
        [id_ for id_ in taken if id_ in is_busy],
    )
    # A pruned execution takes its old place among the arrivals, as a kept one keeps its own.
    await tx.execute(
        """UPDATE tpf.executions e SET arrival = coalesce(
            (SELECT max(arrival) FROM tpf.publications WHERE execution_id = e.id), arrival)
        WHERE id = ANY($1)""",
        [id_ for id_ in taken if id_ not in is_busy],
    )
    await hint(tx, f"work:{pipeline_id}")
    return [rerun.execution_id for rerun in reruns]
