"""Who owns each output key, and which outputs an execution is in the middle of publishing.

A round is one reservation of keys. While `executions.publishing` names it, its rows say what is
staged, and the rows that it displaced say what must move aside.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.model.claim import Claim, LeaseLost
from tpf.model.text import storable
from tpf.store.claims import hold
from tpf.store.database import Tx, insert_rows, once_matched

_LOCK_CLASS = 0x74706604


class Row(NamedTuple):
    position: int
    target: str
    key: str
    family: str
    """Outputs of one source object replace one another only within a family."""
    checksum: str
    size: int
    items: int
    handle: str | None
    content_type: str | None
    metadata: str | None


class Reservation(NamedTuple):
    claim: Claim
    round: str
    families: Sequence[str]
    """Those whose earlier outputs this round replaces, also where it has none of its own."""
    totals: str | None
    completes: bool = True
    """False if later rounds of the run add to its families: it replaces only at its own keys."""


class Holder(NamedTuple):
    """A publication that holds a key, or held it until now."""

    target: str
    key: str
    owner: str
    execution_id: UUID
    fence: int
    arrival: int
    round: str
    checksum: str
    size: int
    family: str


class Busy(Exception):
    """Another execution is publishing to the same keys just now."""


class Outdated(Exception):
    """A later version of the source has published already."""


_HOLDER = ", ".join(f"p.{field}" for field in Holder._fields)
_IS_PENDING = """coalesce((SELECT publishing = p.round AND NOT delivered AND status <> 'FAILED'
    FROM tpf.executions WHERE id = p.execution_id), false)"""


async def _lock(tx: Tx, pipeline_id: int) -> None:
    await tx.execute("SELECT pg_advisory_xact_lock($1, $2)", _LOCK_CLASS, pipeline_id)


async def _insert(
    tx: Tx, pipeline_id: int, rounds: Iterable[tuple[Reservation, Sequence[Row]]]
) -> None:
    values = [
        (pipeline_id, claim.id, claim.fence, claim.arrival, claim.source_key, round_, *row)
        for (claim, round_, _, _, _), rows in rounds
        for row in rows
    ]
    columns = ("pipeline_id", "execution_id", "fence", "arrival", "owner", "round", *Row._fields)
    await insert_rows(tx, "publications", columns, values)


async def _mark(tx: Tx, reservations: Sequence[Reservation]) -> set[str]:
    rows = await tx.fetch(
        f"""UPDATE tpf.executions e SET publishing = r.round, totals = coalesce(r.totals, e.totals)
        FROM unnest($1::uuid[], $2::int[], $3::text[], $4::jsonb[]) r(id, fence, round, totals)
        WHERE e.id = r.id AND e.fence = r.fence AND {once_matched("r.id", "e.publishing IS NULL")}
        RETURNING r.round""",
        [r.claim.id for r in reservations],
        [r.claim.fence for r in reservations],
        [r.round for r in reservations],
        [r.totals for r in reservations],
    )
    return {row[0] for row in rows}


async def reserve_free(
    tx: Tx, pipeline_id: int, batch: Sequence[tuple[Reservation, Sequence[Row]]]
) -> list[bool]:
    """Reserves the rounds that replace nothing and whose keys nobody holds. The rest answer
    False, and need `reserve`."""
    await _lock(tx, pipeline_id)
    found = await tx.fetch(
        """SELECT k.target, k.key, true FROM unnest($2::text[], $3::text[]) k(target, key)
        CROSS JOIN LATERAL (SELECT FROM tpf.publications WHERE key = k.key AND target = k.target
            AND pipeline_id = $1 AND displaced_by IS NULL LIMIT 1) p
        UNION ALL
        SELECT f.family, f.owner, false FROM unnest($4::text[], $5::text[]) f(family, owner)
        CROSS JOIN LATERAL (SELECT FROM tpf.publications WHERE owner = f.owner AND pipeline_id = $1
            AND family = f.family AND displaced_by IS NULL LIMIT 1) p""",
        pipeline_id,
        [row.target for _, rows in batch for row in rows],
        [row.key for _, rows in batch for row in rows],
        [family for r, _ in batch for family in r.families],
        [r.claim.source_key for r, _ in batch for _ in r.families],
    )
    taken = {tuple(row) for row in found}
    free = []
    for reservation, rows in batch:
        wanted = [(row.target, row.key, True) for row in rows]
        wanted += [(family, reservation.claim.source_key, False) for family in reservation.families]
        before = len(taken)
        taken.update(wanted)
        if len(taken) == before + len(wanted):
            free.append((reservation, rows))
    marked = await _mark(tx, [reservation for reservation, _ in free])
    await _insert(tx, pipeline_id, [pair for pair in free if pair[0].round in marked])
    return [reservation.round in marked for reservation, _ in batch]


async def reserve(
    tx: Tx,
    reservation: Reservation,
    pages: Callable[[], Iterable[Sequence[Row]]],
    may_take: Callable[[Row, Holder], None],
) -> None:
    """Reserves a round of any size, and displaces what it replaces. Safe to repeat.

    `may_take` raises unless the key can be taken from its holder.
    """
    claim, round_, families, _, completes = reservation
    pipeline_id = claim.pipeline_id
    await _lock(tx, pipeline_id)
    if not await _mark(tx, [reservation]):
        await hold(tx, claim)
        return
    earlier = """p.owner = $1 AND p.pipeline_id = $2 AND p.family = ANY($3)
        AND p.displaced_by IS NULL AND (p.execution_id, p.fence) <> ($4::uuid, $5::int)"""
    arguments = (claim.source_key, pipeline_id, families, claim.id, claim.fence)
    latest, pending = await tx.fetchval(
        f"SELECT (max(p.arrival), bool_or({_IS_PENDING})) FROM tpf.publications p WHERE {earlier}",
        *arguments,
    )
    if pending:
        raise Busy
    if latest is not None and latest > claim.arrival:
        raise Outdated
    for page in pages():
        by_key: dict[tuple[str, str], Row] = {}
        for row in page:
            if by_key.setdefault((row.target, row.key), row) is not row:
                own = (claim.source_key, claim.id, claim.fence, claim.arrival, round_)
                may_take(row, Holder(row.target, row.key, *own, row.checksum, row.size, row.family))
        holders = await tx.fetch(
            f"""UPDATE tpf.publications p SET displaced_by = $2
            WHERE ctid = ANY(ARRAY(
                SELECT held.ctid FROM unnest($3::text[], $4::text[]) k(target, key)
                CROSS JOIN LATERAL (SELECT ctid FROM tpf.publications WHERE key = k.key
                    AND target = k.target AND pipeline_id = $1 AND displaced_by IS NULL LIMIT 1
                ) held))
            RETURNING {_HOLDER}, p.round <> $2 AND {_IS_PENDING}""",
            pipeline_id,
            round_,
            *zip(*by_key, strict=True),
        )
        for *fields, is_pending in holders:
            holder = Holder._make(fields)
            may_take(by_key[holder.target, holder.key], holder)
            if is_pending:
                raise Busy
        await _insert(tx, pipeline_id, [(reservation, page)])
    if completes:
        query = f"UPDATE tpf.publications p SET displaced_by = $6 WHERE {earlier}"
        await tx.execute(query, *arguments, round_)


async def rows_of(tx: Tx, execution_id: UUID, round_: str, after: int, limit: int) -> list[Row]:
    rows = await tx.fetch(
        f"""SELECT {", ".join(Row._fields)} FROM tpf.publications
        WHERE execution_id = $1 AND round = $2 AND position > $3 AND displaced_by IS NULL
        ORDER BY position LIMIT $4""",
        execution_id,
        round_,
        after,
        limit,
    )
    return list(map(Row._make, rows))


async def displaced_at(tx: Tx, round_: str, keys: Sequence[tuple[str, str]]) -> list[Holder]:
    rows = await tx.fetch(
        f"""SELECT {_HOLDER} FROM unnest($2::text[], $3::text[]) k(target, key)
        CROSS JOIN LATERAL (SELECT * FROM tpf.publications
            WHERE displaced_by = $1 AND target = k.target AND key = k.key LIMIT 1) p""",
        round_,
        *zip(*keys, strict=True),
    )
    return list(map(Holder._make, rows))


_KEY_IS_FREE = """NOT EXISTS (SELECT FROM tpf.publications n WHERE n.key = p.key
    AND n.target = p.target AND n.pipeline_id = p.pipeline_id AND n.displaced_by IS NULL
    OFFSET 0)"""


async def leftovers(tx: Tx, round_: str, after: tuple[str, str], limit: int) -> list[Holder]:
    """Displaced outputs whose key nothing new takes."""
    rows = await tx.fetch(
        f"""SELECT {_HOLDER} FROM tpf.publications p
        WHERE p.displaced_by = $1 AND (p.target, p.key) > ($2, $3) AND {_KEY_IS_FREE}
        ORDER BY p.target, p.key LIMIT $4""",
        round_,
        *after,
        limit,
    )
    return list(map(Holder._make, rows))


async def close_round(
    tx: Tx, claim: Claim, round_: str, undelivered: Sequence[int] | None = None
) -> None:
    """Ends a round before its execution ends. Undelivered keys go back to their holders."""
    await _lock(tx, claim.pipeline_id)
    if not await tx.fetchval(
        """UPDATE tpf.executions SET publishing = NULL, delivered = false
        WHERE id = $1 AND fence = $2 RETURNING true""",
        claim.id,
        claim.fence,
    ):
        raise LeaseLost
    if undelivered is not None:
        await tx.execute(
            """DELETE FROM tpf.publications
            WHERE execution_id = $1 AND round = $2 AND position = ANY($3)""",
            claim.id,
            round_,
            undelivered,
        )
        await tx.execute(
            f"""UPDATE tpf.publications p SET displaced_by = NULL
            WHERE displaced_by = $1 AND {_KEY_IS_FREE}""",
            round_,
        )


async def set_flag(tx: Tx, claim: Claim, flag: str) -> None:
    """Sets `delivered` or `outdated`."""
    query = f"UPDATE tpf.executions SET {flag} = true WHERE id = $1 AND fence = $2 RETURNING true"
    if not await tx.fetchval(query, claim.id, claim.fence):
        raise LeaseLost


async def is_reserved(tx: Tx, execution_id: UUID, round_: str) -> bool:
    query = "SELECT true FROM tpf.publications WHERE execution_id = $1 AND round = $2 LIMIT 1"
    return bool(await tx.fetchval(query, execution_id, round_))


async def published_keys(tx: Tx, pipeline_id: int, target: str, keys: Sequence[str]) -> set[str]:
    """Also those of displaced outputs that an open round has yet to move aside."""
    rows = await tx.fetch(
        """SELECT k FROM unnest($3::text[]) k CROSS JOIN LATERAL (SELECT FROM tpf.publications
            WHERE key = k AND target = $2 AND pipeline_id = $1 AND displaced_by IS NULL
            LIMIT 1) p
        UNION ALL SELECT key FROM tpf.publications
        WHERE displaced_by = ANY(ARRAY(SELECT publishing FROM tpf.executions WHERE pipeline_id = $1
                AND status IN ('QUEUED', 'RUNNING', 'WAIT_RETRY', 'FAILED')
                AND publishing IS NOT NULL))
            AND target = $2 AND key || '' = ANY($3)""",
        pipeline_id,
        target,
        keys,
    )
    return {row[0] for row in rows}


def metadata_json(metadata: Mapping[str, str]) -> str:
    return json.dumps({storable(name): storable(value) for name, value in metadata.items()})
