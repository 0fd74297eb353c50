"""The identity that each key held when it was last looked at, and the key's fingerprint then.

Whoever writes here holds the pipeline's `lock`, so revisions commit in their order.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.store.database import Tx, insert_rows

_LOCK_CLASS = 0x74706601

FORGOTTEN = ""
"""The fingerprint of a key that was cleared, or whose object could not be read."""
REVISE = "revision = nextval('tpf.revisions')"
"""Part of every update: it tells pollers to stop trusting their memory of the key."""


class Seen(NamedTuple):
    key: str
    fingerprint: str
    identity: UUID
    duplicates: int
    """How often in a row it was sent again."""


SEEN = ", ".join(f"s.{field}" for field in Seen._fields)


async def lock(tx: Tx, pipeline_id: int) -> None:
    await tx.execute("SELECT pg_advisory_xact_lock($1, $2)", _LOCK_CLASS, pipeline_id)


async def changed(
    tx: Tx, pipeline_id: int, keys: Sequence[str], fingerprints: Sequence[str]
) -> dict[int, str | None]:
    """By index, the stored fingerprint of each object that is not known as it is. Reads only."""
    rows = await tx.fetch(
        """SELECT l.n - 1, s.fingerprint
        FROM unnest($2::text[], $3::text[]) WITH ORDINALITY l(key, fingerprint, n)
        LEFT JOIN LATERAL (SELECT fingerprint FROM tpf.sightings
            WHERE key = l.key AND pipeline_id = $1 LIMIT 1) s ON true
        WHERE s.fingerprint IS DISTINCT FROM l.fingerprint""",
        pipeline_id,
        keys,
        fingerprints,
    )
    return {row[0]: row[1] for row in rows}


async def revised(tx: Tx, pipeline_id: int, since: int | None) -> tuple[int, set[str]]:
    """The latest revision, and the keys that were revised after `since`."""
    latest, keys = await tx.fetchval(
        """SELECT (
            (SELECT coalesce(max(revision), 0) FROM tpf.sightings
                WHERE pipeline_id = $1 AND revision IS NOT NULL),
            ARRAY(SELECT key FROM tpf.sightings WHERE pipeline_id = $1 AND revision > $2))""",
        pipeline_id,
        since,
    )
    return latest, set(keys)


async def of_keys(tx: Tx, pipeline_id: int, keys: Sequence[str]) -> dict[str, Seen]:
    if not keys:
        return {}
    rows = await tx.fetch(
        f"""SELECT {SEEN} FROM unnest($2::text[]) k CROSS JOIN LATERAL (
            SELECT * FROM tpf.sightings WHERE key = k AND pipeline_id = $1 LIMIT 1) s""",
        pipeline_id,
        keys,
    )
    return {row[0]: Seen._make(row) for row in rows}


async def of_duplicates(tx: Tx, identities: Sequence[UUID]) -> dict[str, Seen]:
    rows = await tx.fetch(
        f"""SELECT {SEEN} FROM unnest($1::uuid[]) i CROSS JOIN LATERAL (
            SELECT * FROM tpf.sightings WHERE identity = i AND duplicates > 0 OFFSET 0) s""",
        identities,
    )
    return {row[0]: Seen._make(row) for row in rows}


async def record(
    tx: Tx, pipeline_id: int, seen: Sequence[tuple[str, str, UUID, int]], stored: Collection[str]
) -> None:
    """`seen` is shaped like `Seen`, with 1 for a duplicate. `stored` are the keys with a row."""
    first = [(pipeline_id, *one) for one in seen if one[0] not in stored]
    await insert_rows(tx, "sightings", ("pipeline_id", *Seen._fields), first)
    if again := [one for one in seen if one[0] in stored]:
        await tx.execute(
            f"""INSERT INTO tpf.sightings AS s (pipeline_id, key, fingerprint, identity, duplicates)
            SELECT $1, * FROM unnest($2::text[], $3::text[], $4::uuid[], $5::int[])
            ON CONFLICT (key, pipeline_id) DO UPDATE SET {REVISE},
                fingerprint = excluded.fingerprint, identity = excluded.identity, seen_at = now(),
                duplicates = excluded.duplicates * (s.duplicates + 1)""",
            pipeline_id,
            *zip(*again, strict=True),
        )
