"""Reads history into views, for the API and the command line alike."""

import json
from collections.abc import AsyncIterator
from uuid import UUID

from asyncpg import Record

from tpf.api import views
from tpf.api.cursors import Cursor, Int32, Int64
from tpf.ingest.identity import decode_objects
from tpf.model.errors import UsageError
from tpf.model.status import Status
from tpf.store import details, history
from tpf.store.database import Database, Tx
from tpf.store.history import Filter

_OUTPUTS = 1000
_EXECUTIONS = Cursor(tuple[UUID, Int64])
_ITEMS = Cursor(tuple[Int32, Int32])


class NotFound(UsageError):
    code = "NOT_FOUND"


async def executions(
    tx: Tx, wanted: Filter, limit: int, cursor: str | None = None
) -> views.Page[views.Execution]:
    rows = await history.page(tx, wanted, limit + 1, _EXECUTIONS.read(cursor))
    last = rows[limit - 1] if len(rows) > limit else None
    return views.Page[views.Execution](
        data=[views.Execution.model_validate(row) for row in rows[:limit]],
        next=_EXECUTIONS.write((last["id"], last["arrival"])) if last else None,
    )


async def row_of(tx: Tx, execution_id: UUID) -> Record:
    if (row := await history.one(tx, execution_id)) is None:
        raise NotFound(f"There is no execution {execution_id}. It may have been pruned.")
    return row


async def detail(tx: Tx, execution_id: UUID) -> views.Detail:
    row = await row_of(tx, execution_id)
    outputs, output_count = await details.outputs(tx, execution_id, _OUTPUTS)
    steps = [
        views.Step.model_validate(dict(zip(views.Step.model_fields, totals, strict=False)))
        for totals in json.loads(row["totals"] or "[]")
    ]
    objects = [
        views.SourceObject(key=v.key, size_bytes=v.size, etag=v.etag, version_id=v.version)
        for v in decode_objects(row["objects"] or b"[]")
    ]
    units = await details.units(tx, execution_id)
    return views.Detail.model_validate(
        {
            **row,
            "objects": objects,
            "outputs": [
                {**o, "size_bytes": o["size"], "items": o["items"] if o["items"] >= 0 else None}
                for o in outputs
            ],
            "output_count": output_count,
            "rejected_items": sum(step.rejected for step in steps),
            "steps": steps[1:],
            "units": [{**unit, "waiting": unit["id"] == row["parked_on"]} for unit in units],
        }
    )


async def replay(tx: Tx, execution_id: UUID) -> views.Replay:
    found = await detail(tx, execution_id)
    moments = [(found.created_at, "admitted", None), (found.started_at, "started", None)]
    completions = []
    for unit in await details.units(tx, execution_id):
        counts = await details.completions(tx, unit["id"], unit["parked_at"])
        completions.append(
            views.Completions(
                step=unit["step"],
                admitted=counts.pop("admitted"),
                held=counts.pop("held"),
                released=unit["released_at"] is not None,
                dropped={reason: count for reason, count in counts.items() if count},
            )
        )
        for name in ("created", "sealed", "parked", "released"):
            moments.append((unit[f"{name}_at"], f"unit.{name}", unit["step"]))
    moments.append((found.finished_at, found.status.lower(), None))
    events = [views.Event(at=at, event=event, step=step) for at, event, step in moments if at]
    events.sort(key=lambda event: event.at)
    return views.Replay(**dict(found), completions=completions, events=events)


async def _items(
    tx: Tx, execution_id: UUID, kind: str, limit: int, cursor: str | None
) -> tuple[list[Record], str | None]:
    rows, more = await details.items(tx, execution_id, kind, _ITEMS.read(cursor) or (-2, 0), limit)
    return rows, _ITEMS.write((rows[-1]["step"], rows[-1]["position"])) if more and rows else None


async def rejects(
    tx: Tx, execution_id: UUID, limit: int, cursor: str | None
) -> views.Page[views.Rejected]:
    totals = json.loads((await row_of(tx, execution_id))["totals"] or "[]")
    names = {index: step[0] or None for index, step in enumerate(totals, -1)}
    rows, onward = await _items(tx, execution_id, "reject", limit, cursor)
    data = [
        views.Rejected(
            step=names.get(row["step"]),
            record=_record(row),
            reason=row["reason"] or "",
            item=views.parsed(row["payload"]),
        )
        for row in rows
    ]
    return views.Page[views.Rejected](data=data, next=onward)


async def result(tx: Tx, execution_id: UUID, limit: int, cursor: str | None) -> views.Result:
    """An execution that has not succeeded has no items to show: they could be a part."""
    found = await detail(tx, execution_id)
    rows: list[Record] = []
    onward = None
    if found.status is Status.SUCCEEDED:
        rows, onward = await _items(tx, execution_id, "result", limit, cursor)
    data = [views.parsed(row["payload"]) for row in rows]
    return views.Result(data=data, next=onward, status=found.status, outputs=found.outputs)


async def all_rejects(database: Database, execution_id: UUID) -> AsyncIterator[views.Rejected]:
    cursor: str | None = ""
    while cursor is not None:
        page = await database.query(rejects, execution_id, 1000, cursor)
        cursor = page.next
        for reject in page.data:
            yield reject


async def interactions(database: Database, execution_id: UUID) -> AsyncIterator[views.Interaction]:
    await database.query(row_of, execution_id)
    for unit in await database.query(details.units, execution_id):
        stop: int | None = 0
        while stop is not None:
            rows, stop = await database.query(details.requests, unit["id"], stop)
            for row in rows:
                yield _interaction(unit["step"], row)


def _interaction(step: str, row: Record) -> views.Interaction:
    shown = {"step_id": step, "record": _record(row), "interaction_id": row["key"]}
    if not row["current"]:
        return views.Interaction.model_validate({**shown, "state": "replaced"})
    waiting = "unanswered" if row["sends"] else "unsent"
    shown["state"] = "answered" if row["state"] == "answered" else waiting
    payloads = {"request_payload": row["request"], "response_payload": row["reply"]}
    return views.Interaction.model_validate(
        {**row, **shown, **{name: views.parsed(data) for name, data in payloads.items()}}
    )


def _record(row: Record) -> int | None:
    return int(row["origin"]) if row["origin"] > 0 else None
