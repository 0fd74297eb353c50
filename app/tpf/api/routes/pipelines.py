"""Shows, pauses, resumes and polls the loaded pipelines."""

from collections.abc import Sequence
from datetime import datetime

from fastapi import APIRouter, HTTPException

from tpf.api.service import Served, Service
from tpf.api.views import Page, View
from tpf.runtime.registration import Registered
from tpf.store import history, pipelines, poll_requests

router = APIRouter(prefix="/api/pipelines", tags=["pipelines"])


class Pipeline(View):
    name: str
    paused: bool
    source: str | None
    target: str | None
    steps: list[str]
    polled_at: datetime | None
    """The last poll that succeeded."""
    arrived_at: datetime | None
    poll_error: str | None


async def _shown(service: Service, loaded: Sequence[Registered]) -> list[Pipeline]:
    plans = {pipeline.id: pipeline.plan for pipeline in loaded}
    return [
        Pipeline.model_validate(
            {
                **row,
                "source": plan.input.source_name,
                "target": plan.output.target_name if plan.output else None,
                "steps": [step.name for step in plan.steps],
            }
        )
        for row in await service.database.query(history.pipeline_states, list(plans))
        for plan in [plans[row["id"]]]
    ]


async def _set_paused(service: Service, name: str, paused: bool) -> Pipeline:
    pipeline = service.pipeline(name)
    await service.database.run(pipelines.set_paused, pipeline.id, paused)
    return (await _shown(service, [pipeline]))[0]


@router.get("")
async def list_pipelines(service: Served) -> Page[Pipeline]:
    """Those that this server has loaded."""
    return Page[Pipeline](data=await _shown(service, service.pipelines))


@router.post("/{name}/pause")
async def pause(service: Served, name: str) -> Pipeline:
    """Nothing is polled, started or sent. Running executions go on, and replies are stored."""
    return await _set_paused(service, name, True)


@router.post("/{name}/resume")
async def resume(service: Served, name: str) -> Pipeline:
    """Ends a pause."""
    return await _set_paused(service, name, False)


@router.post("/{name}/poll", status_code=202)
async def poll(service: Served, name: str) -> Pipeline:
    """Asks the pollers to look now. `polledAt` moves when one has."""
    pipeline = service.pipeline(name)
    [shown] = await _shown(service, [pipeline])
    if shown.paused or shown.source is None:
        raise HTTPException(409, f"{name} {'is paused' if shown.paused else 'has no source'}.")
    await service.database.run(poll_requests.ask, pipeline.id, name)
    return shown
