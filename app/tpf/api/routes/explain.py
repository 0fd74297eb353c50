"""Says what happened to a key."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query

from tpf.api.service import Served
from tpf.api.views import View
from tpf.model.status import Status
from tpf.runtime import explanation

router = APIRouter(prefix="/api/pipelines", tags=["pipelines"])


class Explanation(View):
    key: str
    """The whole key that was explained."""
    state: str
    """The execution's status, or `EXCLUDED`, `NOT_READY`, `READY`, `DUPLICATE`, `BASELINE`,
    `OUTPUT` or `UNKNOWN`."""
    lines: list[str]
    """Plain text."""
    execution_id: UUID | None
    """It may have been pruned."""
    status: Status | None
    """For an admitted input or its duplicate: the execution's."""
    source_key: str | None
    """The execution's, which differs from `key` for an output, a duplicate or a member."""


@router.get("/{name}/explain")
async def explain(
    service: Served, name: str, key: Annotated[str, Query(min_length=1, max_length=4000)]
) -> Explanation:
    """For an input, admitted or not, or an output: by its key, path or URL."""
    found = await explanation.explain(service.database, service.pipeline(name), [key])
    return Explanation.model_validate(found.as_json())
