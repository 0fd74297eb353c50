"""Starts an execution from a value."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Header, Request

from tpf.api.service import Chosen, Served
from tpf.api.streams.schemas import check_schemas
from tpf.api.views import View
from tpf.runtime.submission import LONGEST_KEY

router = APIRouter(prefix="/pipeline", tags=["pipeline"])

_ANY_JSON = {"requestBody": {"required": True, "content": {"application/json": {"schema": {}}}}}


class Accepted(View):
    execution_id: UUID
    duplicate: bool


@router.post("/run-async", status_code=202, openapi_extra=_ANY_JSON)
async def run_async(
    service: Served,
    pipeline: Chosen,
    request: Request,
    idempotency_key: Annotated[
        str | None, Header(max_length=LONGEST_KEY, pattern="^[ -~]+$")
    ] = None,
    tpf_input_schema_id: Annotated[str | None, Header()] = None,
) -> Accepted:
    """Takes one input as JSON. The same `Idempotency-Key` again gives the same execution."""
    check_schemas(pipeline.plan, tpf_input_schema_id, None)
    submitted = await service.submissions[pipeline.id].submit(await request.body(), idempotency_key)
    return Accepted(execution_id=submitted.execution_id, duplicate=submitted.duplicate)
