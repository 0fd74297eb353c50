"""Finds executions by filter, newest first, a page at a time."""

import re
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
from tpf.store.database import Tx
from tpf.store.schema import executions, ledger, pipelines

_DIALECT = PGDialect_asyncpg()  # type: ignore[no-untyped-call]
_UUIDS = ARRAY(Uuid)
_FEW = 2000
_GLOB = re.compile(r"\\[*?]|.", re.DOTALL)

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
    # Each order is the one that an index has, since another index would slow every admission.
    unfinished = bool(wanted.statuses) and Status.SUCCEEDED not in wanted.statuses
    order = _e.arrival if unfinished else _e.id
    query = select(*SUMMARY).order_by(order.desc()).limit(limit)
    if before is not None:
        query = query.where(order < before[unfinished])
    if wanted.key is not None:
        query = query.where(await _key_condition(tx, wanted.key, ids))
    statuses = sorted({status.value for status in wanted.statuses})
    if unfinished:
        each = [query.where(_e.pipeline_id == i, _e.status == s) for i in ids for s in statuses]
        merged = union_all(*each).subquery()
        query = select(merged).order_by(merged.c.arrival.desc()).limit(limit)
    else:
        query = query.where(
            _e.pipeline_id == ids[0] if wanted.pipeline is not None else true(),
            _e.status.in_(statuses) if statuses else true(),
        )
    return [{**row, "pipeline": names[row["pipeline_id"]]} for row in await fetch(tx, query)]


async def _key_condition(tx: Tx, glob: str, pipeline_ids: Sequence[int]) -> ColumnElement[bool]:
    """The ledger's index finds a rare key. A common one soon fills a page without it."""
    parts = _GLOB.findall(glob)
    pattern = "".join(
        {"*": "%", "?": "_"}.get(part) or re.sub(r"[%_\\]", r"\\\g<0>", part[-1]) for part in parts
    )
    matches = _e.source_key.like(pattern)
    known: Select[Any] = select(ledger.c.execution_id).where(
        ledger.c.source_key.like(pattern), ledger.c.pipeline_id.in_(pipeline_ids)
    )
    if len(found := await fetch(tx, known.limit(_FEW))) == _FEW:
        return matches
    ids = literal([row[0] for row in found], type_=_UUIDS)
    return (_e.id == func.any(ids)) & matches


async def one(tx: Tx, execution_id: UUID) -> Record | None:
    name = select(pipelines.c.name).where(pipelines.c.id == _e.pipeline_id).scalar_subquery()
    query = select(*SUMMARY, _e.objects, _e.totals, _e.parked_on, name.label("pipeline"))
    return next(iter(await fetch(tx, query.where(_e.id == execution_id))), None)


async def pipeline_states(tx: Tx, pipeline_ids: Sequence[int]) -> list[Record]:
    query = select(pipelines).where(pipelines.c.id.in_(pipeline_ids))
    return await fetch(tx, query.order_by(pipelines.c.name))
