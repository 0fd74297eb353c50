"""Admits a step's items to other pipelines, and remembers where each child came from."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.store import admissions
from tpf.store.admissions import Arrival
from tpf.store.database import Tx
from tpf.store.ids import derive_id


class Handed(NamedTuple):
    """One item on its way to one pipeline."""

    parent_id: UUID
    step: str
    position: int
    """From 1, among the items that the step gave."""
    origin: int
    policy: str
    body: bytes
    generation: int | None = None
    """The parent's when it gave the item, if that may not be its present one."""
    request: UUID | None = None
    """For a required branch: the interaction that waits for the child."""


async def receiver_id(tx: Tx, name: str) -> int:
    """A pipeline that no process has loaded yet gets its row here, and its items wait."""
    find = "SELECT id FROM tpf.pipelines WHERE name = $1"
    if (found := await tx.fetchval(find, name)) is None:
        await tx.execute(
            """INSERT INTO tpf.pipelines (name, key_shape)
            VALUES ($1, '{"source": null, "awaits": {}}') ON CONFLICT DO NOTHING""",
            name,
        )
        found = await tx.fetchval(find, name)
    return int(found)


async def admit(tx: Tx, items: Mapping[str, Sequence[Handed]]) -> None:
    """`items` is by receiving pipeline. Safe to repeat: the ledger admits each item once."""
    rows = await tx.fetch(
        """SELECT id, identity, source_key, generation, pipeline_id, reopened
        FROM tpf.executions WHERE id = ANY($1)""",
        list({item.parent_id for each in items.values() for item in each}),
    )
    parents = {row["id"]: row for row in rows}
    for receiver in sorted(items):
        if not (handed := [item for item in items[receiver] if item.parent_id in parents]):
            continue
        arrivals = [_arrival(receiver, item, *parents[item.parent_id][1:4]) for item in handed]
        admitted = await admissions.admit(tx, await receiver_id(tx, receiver), arrivals)
        links = [
            (
                *(admission.execution_id, arrival.identity, item.request, *item[:5]),
                *parents[item.parent_id][4:],
            )
            for item, arrival, admission in zip(handed, arrivals, admitted, strict=True)
        ]
        await tx.execute(
            """INSERT INTO tpf.handoffs AS h (receiver, child_id, identity, request, parent_id,
                step, position, origin, policy, parent_pipeline_id, reopened)
            SELECT DISTINCT ON (2) $1::text, * FROM unnest($2::uuid[], $3::uuid[], $4::uuid[],
                $5::uuid[], $6::text[], $7::bigint[], $8::bigint[], $9::text[], $10::int[],
                $11::int[])
            ON CONFLICT (child_id) DO UPDATE
            SET request = excluded.request, policy = excluded.policy
            WHERE excluded.request IS NOT NULL AND h.request IS DISTINCT FROM excluded.request""",
            receiver,
            *zip(*links, strict=True),
        )


def _arrival(
    receiver: str, item: Handed, identity: UUID, source_key: str, generation: int
) -> Arrival:
    """Each item is a source of its own, so that one child's output never replaces another's.

    Only a reprocessed parent gives the same source key again. The key has no dot, which output
    names would take for an extension. Stored keys depend on every detail here.
    """
    stem = derive_id(str(identity), item.step).hex
    generation = generation if item.generation is None else item.generation
    return Arrival(
        derive_id(receiver, stem, f"{generation}.{item.position}"),
        f"{source_key[-150:].lstrip('/').replace('.', '_')}-{stem[:12]}-{item.position}",
        body=item.body,
    )


async def descendants(tx: Tx, ids: Sequence[UUID], pipeline_ids: Sequence[int]) -> list[UUID]:
    """The children of these executions, and theirs in turn, that belong to these pipelines."""
    rows = await tx.fetch(
        """WITH RECURSIVE found(id) AS (
            SELECT child_id FROM tpf.handoffs WHERE parent_id = ANY($1)
            UNION SELECT h.child_id FROM found JOIN tpf.handoffs h ON h.parent_id = found.id
        ) SELECT id FROM found
        WHERE (SELECT pipeline_id FROM tpf.executions WHERE id = found.id) = ANY($2)""",
        ids,
        pipeline_ids,
    )
    return [row[0] for row in rows]
