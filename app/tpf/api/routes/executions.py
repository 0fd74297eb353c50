"""Lists, shows, retries and cancels executions."""

from typing import Annotated, Literal
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from tpf.api import inspecting, operating, views
from tpf.api.items import with_items
from tpf.api.service import After, Limit, Served
from tpf.model.errors import UsageError
from tpf.model.status import Status
from tpf.store.history import Filter

router = APIRouter(prefix="/api/executions", tags=["executions"])

_KEY = "A source key. `*` stands for any text, and `?` for one character."
Text = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class Selection(BaseModel):
    """A misspelt filter is refused, since ignoring it would select more."""

    model_config = ConfigDict(extra="forbid")

    pipeline: Text | None = None
    status: list[Status] = []
    key: Text | None = Field(None, description=_KEY)


class SelectionBody(Selection):
    status: list[Status] | Status = []  # type: ignore[assignment]


async def _selected(
    query: Annotated[Selection, Query()], body: SelectionBody | None = None
) -> Filter:
    if body is not None and body != SelectionBody():
        if query != Selection():
            raise UsageError("Give the filter in the query or in the body, not in both.")
        statuses = body.status if isinstance(body.status, list) else [body.status]
        return Filter(body.pipeline, statuses, body.key)
    return Filter(query.pipeline, query.status, query.key)


@router.get("")
async def list_executions(
    service: Served,
    pipeline: str | None = None,
    status: Annotated[list[Status | Literal[""]] | None, Query()] = None,
    key: Annotated[str | None, Query(description=_KEY, max_length=4096)] = None,
    limit: Limit = 100,
    cursor: After = None,
) -> views.Page[views.Execution]:
    """Newest first. An empty filter is no filter."""
    wanted = Filter(pipeline or None, [Status(s) for s in status or () if s], key or None)
    return await service.database.query(inspecting.executions, wanted, limit, cursor)


@router.post("/retry")
async def retry_many(
    service: Served, wanted: Annotated[Filter, Depends(_selected)]
) -> views.Changed:
    """Needs a filter. With no status: those that failed, or wait for a retry."""
    return await operating.by_filter(service.database, "retry", wanted)


@router.post("/cancel")
async def cancel_many(
    service: Served, wanted: Annotated[Filter, Depends(_selected)]
) -> views.Changed:
    """Needs a filter. With no status: those that are live or failed."""
    return await operating.by_filter(service.database, "cancel", wanted)


@router.get("/{id}")
async def show(service: Served, id: UUID) -> views.Detail:
    """The execution with its source objects, outputs, steps and await units."""
    return await service.database.query(inspecting.detail, id)


@router.get("/{id}/replay")
async def replay(service: Served, id: UUID) -> views.Replay:
    """What was admitted, where it parked, what came of its replies, and what it published."""
    return await service.database.query(inspecting.replay, id)


@router.get("/{id}/rejects", response_model=views.Page[views.Rejected])
async def rejects(service: Served, id: UUID, limit: Limit = 100, cursor: After = None) -> Response:
    """The items that were set aside, with their reasons."""
    return with_items(await service.database.query(inspecting.rejects, id, limit, cursor))


@router.get("/{id}/result", response_model=views.Result)
async def result(service: Served, id: UUID, limit: Limit = 100, cursor: After = None) -> Response:
    """What it published, or with no target its items. Empty until it has succeeded."""
    return with_items(await service.database.query(inspecting.result, id, limit, cursor))


@router.post("/{id}/retry")
async def retry(service: Served, id: UUID) -> views.Execution:
    """Runs it again, with all its attempts. Recorded replies are kept."""
    return await operating.by_id(service.database, "retry", id)


@router.post("/{id}/cancel")
async def cancel(service: Served, id: UUID) -> views.Execution:
    """Ends a live execution, or dismisses a failed one."""
    return await operating.by_id(service.database, "cancel", id)
