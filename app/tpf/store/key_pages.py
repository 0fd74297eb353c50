"""Finds executions by any part of their key.

No index of plain Postgres can, and reading a row for each execution is too slow. A trigger packs
the keys into pages, each of which is searched as one text. A page may name executions that are gone
or whose key differs, so what it gives must be checked.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from tpf.store.database import Tx

_LITERAL = re.compile(r"(?:[^%_\\]|\\.)+")
_TEXTS = 4


class Page(NamedTuple):
    id: int
    newest: UUID


async def holding(
    tx: Tx, pipeline_ids: Sequence[int], pattern: str, before: UUID | None
) -> list[Page]:
    """The pages that have the fixed parts of a LIKE pattern, newest first."""
    line = "\n" + pattern.replace("\n", " ") + "\n"
    texts = {re.sub(r"\\(.)", r"\1", part) for part in _LITERAL.findall(line)}
    longest = sorted(texts, key=len, reverse=True)[:_TEXTS]
    tests = " AND ".join(f"strpos(keys, ${n}) > 0" for n, _ in enumerate(longest, 3))
    rows = await tx.fetch(
        f"""SELECT id, newest FROM tpf.key_pages
        WHERE pipeline_id = ANY($1) AND ($2::uuid IS NULL OR oldest < $2) AND {tests}
        ORDER BY newest DESC""",
        pipeline_ids,
        before,
        *longest,
    )
    return list(map(Page._make, rows))


async def matches(tx: Tx, pages: Sequence[Page], pattern: str) -> list[UUID]:
    rows = await tx.fetch(
        r"""SELECT k.id FROM tpf.key_pages p,
            unnest(ids, string_to_array(substr(keys, 2), E'\n')) k(id, key)
        WHERE p.id = ANY($1) AND k.id IS NOT NULL AND k.key LIKE $2""",
        [page.id for page in pages],
        pattern.replace("\n", " "),
    )
    return [row[0] for row in rows]


async def prune(tx: Tx, pipeline_id: int, after: UUID, until: UUID) -> None:
    """Of the pages that end between these ids, removes those whose executions are all gone."""
    await tx.execute(
        """DELETE FROM tpf.key_pages WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM tpf.key_pages p
            WHERE pipeline_id = $1 AND oldest <= $3 AND newest BETWEEN $2 AND $3
                AND NOT EXISTS (SELECT FROM tpf.executions WHERE id = ANY(p.ids) OFFSET 0)
            FOR UPDATE SKIP LOCKED))""",
        pipeline_id,
        after,
        until,
    )
