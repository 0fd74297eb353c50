"""Finds executions by filter, newest first, a page at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

from asyncpg import Record
from sqlalchemy import (
    ARRAY,
    ClauseElement,
    ColumnElement,
    Select,
    Uuid,
    func,
    literal,
    select,
    true,
    union_all,
)
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg

from tpf.model.status import Status
from tpf.store import key_pages
from tpf.store.accounts import like_pattern
from tpf.store.database import Tx
from tpf.store.schema import executions, pipelines

_DIALECT = PGDialect_asyncpg()  # type: ignore[no-untyped-call]
_UUIDS = ARRAY(Uuid)
_FEW = 2000
_PAGES = 64

_e = executions.c
SUMMARY = (
    *_e["id", "arrival", "pipeline_id", "status", "source_key", "attempt"],
    *_e["error_code", "error_message", "error_step"],
    *_e["created_at", "started_at", "finished_at", "due_at"],
)


class Filter(NamedTuple):
    pipeline: str | None = None
    statuses: Sequence[Status] = ()
    key: str | None = None
    """`*` stands for any text and `?` for one character, unless a backslash comes before."""


async def fetch(tx: Tx, statement: ClauseElement) -> list[Record]:
    compiled: Any = statement.compile(dialect=_DIALECT)
    expanded = compiled.construct_expanded_state()
    return await tx.fetch(expanded.statement, *expanded.positional_parameters)


async def pipeline_names(tx: Tx) -> dict[int, str]:
    return {row[0]: row[1] for row in await fetch(tx, select(*pipelines.c["id", "name"]))}


async def page(
    tx: Tx, wanted: Filter, limit: int, before: tuple[UUID, int] | None = None
) -> list[dict[str, Any]]:
    """`before` is the id and arrival of the last row of the previous page."""
    names = await pipeline_names(tx)
    ids = [id_ for id_, name in names.items() if wanted.pipeline in (None, name)]
    if not ids:
        return []
    listing = _Listing(ids, sorted({status.value for status in wanted.statuses}), before)
    if wanted.key is None:
        rows = await fetch(tx, listing.newest(limit))
    else:
        rows = await _search(tx, listing, like_pattern(wanted.key), limit)
    return [{**row, "pipeline": names[row["pipeline_id"]]} for row in rows]


class _Listing(NamedTuple):
    """Each order is one that an index has, since another index would slow every admission."""

    pipeline_ids: list[int]
    statuses: list[str]
    before: tuple[UUID, int] | None

    @property
    def unfinished(self) -> bool:
        return bool(self.statuses) and Status.SUCCEEDED not in self.statuses

    @property
    def order(self) -> ColumnElement[Any]:
        return _e.arrival if self.unfinished else _e.id

    def newest(self, limit: int, *conditions: ColumnElement[bool]) -> Select[Any]:
        ids, order = self.pipeline_ids, self.order
        query = select(*SUMMARY).where(*conditions).order_by(order.desc()).limit(limit)
        if self.before is not None:
            query = query.where(order < self.before[self.unfinished])
        if not self.unfinished:
            return query.where(
                _e.pipeline_id == ids[0] if len(ids) == 1 else true(),
                _e.status.in_(self.statuses) if self.statuses else true(),
            )
        each = [
            query.where(_e.pipeline_id == i, _e.status == s) for i in ids for s in self.statuses
        ]
        merged = union_all(*each).subquery()
        return select(merged).order_by(merged.c.arrival.desc()).limit(limit)


async def _search(tx: Tx, listing: _Listing, pattern: str, limit: int) -> list[Record]:
    """A common key soon fills a page. Any other is looked for in the pages of keys."""
    recent = listing.newest(_FEW).subquery()
    query = select(recent).where(recent.c.source_key.like(pattern)).limit(limit)
    rows = await fetch(tx, query.order_by(recent.c[listing.order.name].desc()))
    if len(rows) == limit:
        return rows
    matches = _e.source_key.like(pattern)
    before = listing.before[0] if listing.before and not listing.unfinished else None
    pages = await key_pages.holding(tx, listing.pipeline_ids, pattern, before)
    if listing.unfinished and len(pages) > _PAGES:
        return await fetch(tx, listing.newest(limit, matches))
    rows = []
    for start in range(0, len(pages), _PAGES):
        if len(rows) == limit and rows[-1]["id"] > pages[start].newest:
            break
        if ids := await key_pages.matches(tx, pages[start : start + _PAGES], pattern):
            ids += [row["id"] for row in rows]
            rows = await fetch(tx, listing.newest(limit, matches, _among(ids)))
    return rows


def _among(ids: list[UUID]) -> ColumnElement[bool]:
    return _e.id == func.any(literal(ids, type_=_UUIDS))


async def one(tx: Tx, execution_id: UUID) -> Record | None:
    name = select(pipelines.c.name).where(pipelines.c.id == _e.pipeline_id).scalar_subquery()
    query = select(*SUMMARY, _e.objects, _e.totals, _e.parked_on, name.label("pipeline"))
    return next(iter(await fetch(tx, query.where(_e.id == execution_id))), None)


async def pipeline_states(tx: Tx, pipeline_ids: Sequence[int]) -> list[Record]:
    query = select(pipelines).where(pipelines.c.id.in_(pipeline_ids))
    return await fetch(tx, query.order_by(pipelines.c.name))
