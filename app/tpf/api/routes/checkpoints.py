"""Reads a pipeline's checkpoint items with a cursor."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query, Response

from tpf.api.cursors import Cursor, Int32, Int64
from tpf.api.inspecting import NotFound
from tpf.api.items import with_items
from tpf.api.service import After, Limit, Served
from tpf.api.views import View, parsed
from tpf.model.errors import InvalidData
from tpf.pipeline.handoffs import checkpoint_kinds
from tpf.store import checkpoints

router = APIRouter(prefix="/api/pipelines", tags=["pipelines"])

_CURSOR = Cursor(tuple[int, str, Int64, Int32, Int64])


class CheckpointItem(View):
    execution_id: UUID
    source_key: str
    position: int
    """From 1, within its execution."""
    item: Any


class CheckpointPage(View):
    data: list[CheckpointItem]
    next: str
    """Pass it as `cursor` to go on, now or later."""


@router.get("/{name}/checkpoints", response_model=CheckpointPage)
async def read_checkpoint(
    service: Served,
    name: str,
    step: Annotated[str | None, Query(description="The default is the output.")] = None,
    limit: Limit = 100,
    cursor: After = None,
) -> Response:
    """The items of succeeded executions, each once, in the order in which they succeeded."""
    pipeline = service.pipeline(name)
    kinds = checkpoint_kinds(pipeline.plan)
    if (kind := kinds.get(step or None)) is None:
        stored = ", ".join(each for each in kinds if each) or "none"
        raise NotFound(
            f"{name} does not store these items. Add `checkpoint: true` to the step. "
            f"The steps that can be read: {stored}."
        )
    after = checkpoints.Cursor()
    if place := _CURSOR.read(cursor):
        if place[:2] != (pipeline.id, kind):
            raise InvalidData("The cursor belongs to another pipeline or step.")
        after = checkpoints.Cursor(*place[2:])
    items, onward = await service.database.run(checkpoints.read_on, pipeline.id, kind, after, limit)
    page = CheckpointPage(
        data=[
            CheckpointItem(
                execution_id=item.execution_id,
                source_key=item.source_key,
                position=item.cursor.position,
                item=parsed(item.payload),
            )
            for item in items
        ],
        next=_CURSOR.write((pipeline.id, kind, *onward)),
    )
    return with_items(page)
