"""Lists the steps that wait for a person, with the form that each one's reply takes."""

from typing import Any

from fastapi import APIRouter

from tpf.api.service import Served
from tpf.api.views import Page, View
from tpf.store import details

router = APIRouter(prefix="/api/inbox", tags=["interactions"])

_MOST_COUNTED = 100


class Question(View):
    pipeline: str
    step: str
    waiting: int
    """Unanswered requests, counted up to 100."""
    reply_schema: dict[str, Any]
    """The JSON Schema of a `responsePayload`."""


@router.get("")
async def inbox(service: Served) -> Page[Question]:
    """The `interaction-api` steps of the loaded pipelines."""
    data = []
    for pipeline in service.pipelines:
        for step in pipeline.plan.steps:
            config = step.config.await_
            if step.awaits and config and config.transport.type == "interaction-api":
                gates = [pipeline.gates[step.name]]
                rows = await service.database.query(details.pending, gates, _MOST_COUNTED, None)
                schema = (step.awaits.completion or step.awaits.reply).json_schema()
                data.append(
                    Question(
                        pipeline=pipeline.plan.name,
                        step=step.name,
                        waiting=len(rows),
                        reply_schema=schema,
                    )
                )
    return Page[Question](data=data)
