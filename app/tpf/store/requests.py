"""Adds items to an await unit, matching each request to the interaction that has its key."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple
from uuid import UUID

from tpf.model.claim import Claim
from tpf.store.claims import hold
from tpf.store.database import Tx
from tpf.store.hints import hint
from tpf.store.units import ASK_AFRESH, LIVE, lock_gate, share_gate


class Item(NamedTuple):
    position: int
    """From 1, within the unit."""
    origin: int
    key: UUID | None
    """None for an item that passes the step by."""
    payload: bytes


class Known(NamedTuple):
    """The interaction that already has a request's key."""

    key: UUID
    unit_id: int
    position: int
    edition: int
    state: str
    request: bytes
    sends: int
    reply_age: float | None
    execution_id: UUID | None
    source_key: str | None
    is_live: bool
    """Whether its execution will still send it and wait for it."""


class Match(Enum):
    REUSE = "takes the recorded reply of another execution"
    JOIN = "uses the interaction as it is"
    SHARE = "waits while another execution asks"
    ADOPT = "takes over the wait for a request that is under way"
    ASK_AGAIN = "takes it over and sends it"
    REPLACE = "takes it over and sends a different request under its key"


class KeyTaken(Exception):
    """A request's key is known, and there is no `match` to decide about it."""


class Appended(NamedTuple):
    unsent: int
    matched: int
    reused: int


async def append(
    tx: Tx,
    claim: Claim,
    gate_id: int,
    unit_id: int,
    items: Sequence[Item],
    *,
    kept: bool,
    match: Callable[[Item, Known], Match] | None,
) -> Appended:
    """`match` decides about each request whose key is taken, or raises to store nothing. It needs
    the gate alone, whereas any number can add new keys at once, in one order."""
    requests = [item for item in items if item.key is not None]
    await (share_gate if match is None else lock_gate)(tx, gate_id)
    await hold(tx, claim)
    added = await tx.fetchval(
        """WITH added AS (
            INSERT INTO tpf.interactions (gate_id, unit_id, kept, position, key, request)
            SELECT $1, $2, $3, * FROM unnest($4::bigint[], $5::uuid[], $6::bytea[]) r(n, key)
            ORDER BY key, n ON CONFLICT DO NOTHING RETURNING 1
        ) SELECT count(*) FROM added""",
        gate_id,
        unit_id,
        kept,
        [item.position for item in requests],
        [item.key for item in requests],
        [item.payload for item in requests],
    )
    editions: dict[UUID | None, int] = {}
    matches: list[Match] = []
    if added < len(requests):
        if match is None:
            raise KeyTaken
        editions, matches = await _match_known(tx, unit_id, requests, match)
    reused = matches.count(Match.REUSE)
    unsent, streaming = await tx.fetchval(
        """WITH chunk AS (
            INSERT INTO tpf.unit_chunks (unit_id, stop, origins, keys, editions, passing)
            VALUES ($1, $2, $3, $4, $5, $6)
        )
        UPDATE tpf.units SET items = $2, requests = requests + $7, reused = reused + $8,
            shared = shared OR $9
        WHERE id = $1 RETURNING (unsent, streaming)""",
        unit_id,
        items[-1].position,
        [item.origin for item in items],
        [item.key for item in items],
        [editions.get(item.key, 0) for item in items] if editions else [],
        [None if i.key else i.payload for i in items] if len(requests) < len(items) else [],
        len(requests),
        reused,
        Match.SHARE in matches,
    )
    if streaming:
        await hint(tx, f"gate:{gate_id}")
    return Appended(unsent, len(matches), reused)


async def _match_known(
    tx: Tx, unit_id: int, requests: Sequence[Item], match: Callable[[Item, Known], Match]
) -> tuple[dict[UUID | None, int], list[Match]]:
    rows = await tx.fetch(
        f"""SELECT i.key, i.unit_id, i.position, i.edition, i.state, i.request, i.sends,
            extract(epoch FROM now() - i.answered_at)::float8, e.id, e.source_key,
            coalesce(NOT u.abandoned AND e.status {LIVE}, false)
        FROM tpf.interactions i LEFT JOIN tpf.units u ON u.id = i.unit_id
        LEFT JOIN tpf.executions e ON e.id = u.execution_id WHERE i.key = ANY($1)""",
        [item.key for item in requests],
    )
    stored = {row[0]: Known._make(row) for row in rows}
    matches: list[Match] = []
    adopted: list[tuple[UUID, int]] = []
    asked: list[tuple[UUID, int, int, bytes]] = []
    for item in requests:
        known = stored[item.key]
        if (known.unit_id, known.position) == (unit_id, item.position):
            continue
        matches.append(decision := match(item, known))
        if decision in (Match.REUSE, Match.JOIN, Match.SHARE):
            continue
        known = known._replace(unit_id=unit_id, position=item.position)
        if decision is Match.REPLACE:
            known = known._replace(edition=known.edition + 1, request=item.payload)
        stored[item.key] = known
        if decision is Match.ADOPT:
            adopted.append((known.key, item.position))
        else:
            asked.append((known.key, item.position, known.edition, known.request))
    if adopted:
        await tx.execute(
            """UPDATE tpf.interactions i SET unit_id = $1, position = t.position
            FROM unnest($2::uuid[], $3::bigint[]) t(key, position) WHERE i.key = t.key""",
            unit_id,
            *zip(*adopted, strict=True),
        )
    if asked:
        await tx.execute(
            f"""UPDATE tpf.interactions i SET {ASK_AFRESH}, unit_id = $1, position = t.position,
                edition = t.edition, request = t.request
            FROM unnest($2::uuid[], $3::bigint[], $4::int[], $5::bytea[])
                t(key, position, edition, request) WHERE i.key = t.key""",
            unit_id,
            *zip(*asked, strict=True),
        )
    return {key: known.edition for key, known in stored.items()}, matches
