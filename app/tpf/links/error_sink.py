"""Reports failed executions and failed optional branches, until the sink has taken them."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from tpf.flow.bridges import wait_for
from tpf.model.errors import TpfError, UsageError
from tpf.pipeline.config.document import ErrorSinkConfig
from tpf.store.chores import Chore
from tpf.telemetry import logs, metrics

REPORT = "error-report"
"""A trigger writes these chores, each with its report as JSON, in the commit of the failure."""
TIMEOUT = 5


class ErrorSink:
    def __init__(self, pipeline: str, config: ErrorSinkConfig) -> None:
        if config.type == "grpc" and find_spec("grpc") is None:
            raise UsageError("A grpc error sink needs an extra: pip install 'tpf-pipeline[grpc]'")
        self._pipeline = pipeline
        self._config = config

    def __call__(self, batch: Sequence[Chore]) -> list[None]:
        """One call for the batch, so that a sink that hangs delays other chores by one timeout."""
        reports, url = [json.loads(chore.payload or b"") for chore in batch], self._config.url
        if url is None:
            _log(reports)
            return [None] * len(batch)
        status = "failed"
        try:
            if self._config.type == "rest":
                wait_for(_post(url, reports))
            else:
                from tpf.links.grpc_sink import send

                send(url, reports, TIMEOUT)
            status = "delivered"
        finally:
            metrics.count("error_sink_reports", len(batch), pipeline=self._pipeline, status=status)
        return [None] * len(batch)


def _log(reports: Sequence[dict[str, Any]]) -> None:
    """The engine has logged `execution.failed` already."""
    for report in reports:
        if report["kind"] == "BRANCH_FAILED":
            logs.error(
                "branch.failed",
                pipeline=report["parentPipeline"],
                execution_id=report["parentExecutionId"],
                branch=report["pipeline"],
                child_id=report["executionId"],
                code=report["errorCode"],
                error=report["errorMessage"],
            )


async def _post(url: str, reports: Sequence[dict[str, Any]]) -> None:
    """Its errors leave the URL out, since that may hold a password or a token."""
    import aiohttp

    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT)) as session,
            # A followed redirect would turn the POST into a GET, and lose the reports.
            session.post(url, json={"errors": reports}, allow_redirects=False) as response,
        ):
            if 200 <= response.status < 300:
                return
            reason = f"answered {response.status}"
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        reason = f"could not be reached ({type(error).__name__})"
    raise TpfError(f"The error sink {reason}. See errorSink.url.")
