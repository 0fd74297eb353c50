"""Streams inputs in and results out, as NDJSON."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response

from tpf.api.guards import lift_body_limit
from tpf.api.service import Chosen, Served
from tpf.api.streams.responses import MEDIA_TYPE, IngestResponse, SubscribeResponse
from tpf.api.streams.schemas import check_schemas

router = APIRouter(prefix="/pipeline", tags=["pipeline"])

_LINES = {MEDIA_TYPE: {"schema": {"type": "string"}}}
_EVENTS: dict[int | str, dict[str, Any]] = {200: {"description": "Events.", "content": _LINES}}
_SchemaId = Annotated[str | None, Header(description="From `tpf schema`. Another is refused.")]


@router.post(
    "/ingest",
    response_class=Response,
    responses=_EVENTS,
    openapi_extra={"requestBody": {"content": {**_LINES, "text/plain": _LINES[MEDIA_TYPE]}}},
)
async def ingest(
    service: Served,
    pipeline: Chosen,
    request: Request,
    results: Annotated[bool, Query(description="False ends once all are stored.")] = True,
    idempotency_key: Annotated[str | None, Header(max_length=200, pattern="^[ -~]+$")] = None,
    tpf_input_schema_id: _SchemaId = None,
    tpf_output_schema_id: _SchemaId = None,
) -> Response:
    """Takes one input a line. Each gets `accepted` once it is stored, then `result` or `error`."""
    check_schemas(pipeline.plan, tpf_input_schema_id, tpf_output_schema_id)
    lift_body_limit(request)
    return IngestResponse(service, pipeline, request, idempotency_key, results)


@router.get("/subscribe", response_class=Response, responses=_EVENTS)
async def subscribe(
    service: Served, pipeline: Chosen, request: Request, tpf_output_schema_id: _SchemaId = None
) -> Response:
    """The output of executions that succeed from now on. The response does not end."""
    check_schemas(pipeline.plan, None, tpf_output_schema_id)
    return SubscribeResponse(service, pipeline, request)
