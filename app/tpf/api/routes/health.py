"""What every role answers: liveness, readiness and metrics."""

import asyncio

from fastapi import APIRouter, HTTPException, Response

from tpf.api.service import Served
from tpf.runtime import scrape
from tpf.store import pipelines

_PATIENCE = 3

public_router = APIRouter(tags=["health"])


@public_router.get("/health/live")
async def live() -> dict[str, str]:
    """The process answers. It stays live while the database is away."""
    return {"status": "UP"}


@public_router.get("/health/ready")
async def ready(service: Served) -> dict[str, str]:
    """The database answers, and the server is not draining."""
    if service.draining:
        raise HTTPException(503, "The server is draining.")
    try:
        async with asyncio.timeout(_PATIENCE):
            await service.database.query(pipelines.is_paused, service.pipelines[0].id)
    except TimeoutError:
        raise HTTPException(503, "The database is slow to answer.") from None
    return {"status": "UP"}


@public_router.get("/metrics", response_class=Response)
async def metrics(service: Served) -> Response:
    """Prometheus text, for all of this server's processes."""
    text = await scrape.scrape(service.database, service.pipelines)
    return Response(text, media_type=scrape.CONTENT_TYPE)
