"""Follows an output item back to its source."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Path

from tpf.api.service import Served
from tpf.runtime.lineage import Lineage, trace

router = APIRouter(prefix="/api/executions", tags=["executions"])


@router.get("/{id}/items/{n}/lineage")
async def lineage(service: Served, id: UUID, n: Annotated[int, Path(ge=1, lt=2**63)]) -> Lineage:
    """The steps, awaits and parents that the nth item to leave the last step came through."""
    return await service.database.query(trace, id, n)
