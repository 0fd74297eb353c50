"""Gives a pipeline's throughput and backlog over time."""

from datetime import datetime, timedelta
from typing import Literal

from fastapi import APIRouter

from tpf.api.service import Served
from tpf.api.views import View
from tpf.store import activity

router = APIRouter(prefix="/api/pipelines", tags=["pipelines"])

# The seconds in a bucket, and the number of buckets.
_SPANS = {"10m": (10, 60), "1h": (60, 60), "24h": (1800, 48), "7d": (10800, 56)}


class Bucket(View):
    start: datetime
    arrived: int
    succeeded: int
    failed: int
    """Ended in this bucket, and not retried or dismissed since."""
    backlog: int
    """Had arrived and not ended when the bucket closed."""


class Series(View):
    bucket_seconds: int
    estimated: bool
    """The figures are scaled up from a sample."""
    buckets: list[Bucket]


@router.get("/{name}/series")
async def series(
    service: Served, name: str, span: Literal["10m", "1h", "24h", "7d"] = "1h"
) -> Series:
    """Executions that arrived, ended and were open, oldest first. The last bucket is still open."""
    seconds, count = _SPANS[span]
    buckets, estimated = await service.database.query(
        activity.series, service.pipeline(name).id, timedelta(seconds=seconds), count
    )
    shown = [Bucket(**bucket._asdict()) for bucket in buckets]
    return Series(bucket_seconds=seconds, estimated=estimated, buckets=shown)
