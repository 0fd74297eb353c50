"""Lists the requests that wait for an answer."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query, Response
from pydantic import Field

from tpf.api.cursors import Cursor, Int32
from tpf.api.inspecting import NotFound
from tpf.api.items import with_items
from tpf.api.service import After, Chosen, Limit, Served
from tpf.api.views import Page, View, parsed
from tpf.store import details

router = APIRouter(prefix="/pipeline/interactions", tags=["interactions"])

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_PLACE = Cursor(tuple[Annotated[int, Field(ge=0, lt=2 * 10**17)], Int32, UUID])


class Pending(View):
    interaction_id: UUID
    execution_id: UUID
    step_id: str
    source_key: str
    request_payload: Any
    deadline_epoch_ms: int


@router.get("/pending", response_model=Page[Pending])
async def pending(
    service: Served,
    pipeline: Chosen,
    step: Annotated[
        str | None, Query(alias="stepId", description="One await step, of any transport.")
    ] = None,
    limit: Limit = 100,
    cursor: After = None,
) -> Response:
    """The unanswered requests of `interaction-api` steps, the earliest deadline first."""
    steps = {
        pipeline.gates[s.name]: s.name
        for s in pipeline.plan.steps
        if s.config.await_
        and (s.name == step if step else s.config.await_.transport.type == "interaction-api")
    }
    if step and not steps:
        raise NotFound(f"{pipeline.plan.name} has no await step of that name.")
    place = _PLACE.read(cursor)
    after = (_EPOCH + place[0] * _MICROSECOND, place[1], place[2]) if place else None
    rows = await service.database.query(details.pending, list(steps), limit + 1, after)
    data = [
        Pending(
            interaction_id=row["key"],
            execution_id=row["execution_id"],
            step_id=steps[row["gate_id"]],
            source_key=row["source_key"],
            request_payload=parsed(row["request"]),
            deadline_epoch_ms=int(row["deadline"].timestamp() * 1000),
        )
        for row in rows[:limit]
    ]
    onward = None
    if len(rows) > limit:
        deadline, position, key, *_ = rows[limit - 1]
        onward = _PLACE.write(((deadline - _EPOCH) // _MICROSECOND, position, key))
    return with_items(Page[Pending](data=data, next=onward))
