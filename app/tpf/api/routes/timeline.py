"""Gives an execution as spans of time, which overlap where its stages did."""

import json
from datetime import datetime
from typing import Literal
from uuid import UUID

from fastapi import APIRouter

from tpf.api import inspecting
from tpf.api.service import Served
from tpf.api.views import View
from tpf.model.status import Status
from tpf.store import details, lineage, moments
from tpf.store.database import Tx

router = APIRouter(prefix="/api/executions", tags=["executions"])

_CHILDREN = 50

Kind = Literal["queued", "working", "waiting", "parked", "writing", "publishing"]


class Span(View):
    kind: Kind
    steps: list[str]
    start: datetime
    end: datetime | None
    """Null while it lasts."""


class Relative(View):
    id: UUID
    pipeline: str
    step: str
    policy: str
    status: Status | None = None


class Timeline(View):
    now: datetime
    spans: list[Span]
    parent: Relative | None
    children: list[Relative]
    """The first 50."""


@router.get("/{id}/timeline")
async def timeline(service: Served, id: UUID) -> Timeline:
    """When it was queued, worked, waited and published, and the executions linked to it."""
    return await service.database.query(_timeline, id)


async def _timeline(tx: Tx, execution_id: UUID) -> Timeline:
    parent = await lineage.parent(tx, execution_id)
    children = await moments.children(tx, execution_id, _CHILDREN)
    return Timeline(
        now=await moments.now(tx),
        spans=await _spans(tx, execution_id),
        parent=Relative.model_validate(parent._asdict()) if parent else None,
        children=[Relative.model_validate(dict(child)) for child in children],
    )


async def _spans(tx: Tx, execution_id: UUID) -> list[Span]:
    row = await inspecting.row_of(tx, execution_id)
    spans = []

    def add(kind: Kind, steps: list[str], start: datetime | None, end: datetime | None) -> None:
        if start is not None:
            end = end or row["finished_at"]
            spans.append(Span(kind=kind, steps=steps, start=start, end=end and max(start, end)))

    add("queued", [], row["created_at"], row["started_at"])
    ahead, since = _names(row["totals"]), row["started_at"]
    for unit in await details.units(tx, execution_id):
        step, ahead = unit["step"], ahead or _names(unit["totals"])
        # A unit's totals stop at its own step, which for branches is the one that hands items on.
        fed_by = _names(unit["totals"]) or ahead[: ahead.index(step) if step in ahead else None]
        before = [name for name in ahead if name in fed_by and name != step]
        add("working", before, since or unit["created_at"], unit["sealed_at"])
        ahead = [name for name in ahead if name not in (*fed_by, step)]
        traffic = await moments.traffic(tx, unit["id"])
        settled = unit["sealed"] and not unit["unsent"] and not unit["in_flight"]
        last_reply = traffic.last_answered if settled and not unit["timed_out"] else None
        released = None if unit["id"] == row["parked_on"] else unit["released_at"]
        add("waiting", [step], traffic.first_sent, last_reply or released)
        add("parked", [step], unit["parked_at"], released)
        # The next steps start on the first reply, or again on waking if the execution parked.
        if unit["parked_at"]:
            since = released
        else:
            since = traffic.first_answered or (unit["sealed_at"] if settled else None)
    reserved = await moments.reserved_at(tx, execution_id)
    # An earlier run's outputs say nothing of this one.
    if row["status"] != Status.SUCCEEDED:
        reserved = None
    add("writing" if reserved else "working", ahead, since, reserved)
    add("publishing", [], reserved, None)
    return spans


def _names(totals: str | None) -> list[str]:
    return [step[0] for step in json.loads(totals or "[]")[1:]]
