"""Logs, counts and traces how a run ended."""

import time
from typing import Any

from tpf.flow.scope import Scope
from tpf.model.errors import Outage, TpfError
from tpf.model.status import Status
from tpf.pipeline.plan import Plan
from tpf.store.claims import Ending
from tpf.telemetry import logs, metrics, spans


def report(plan: Plan, scope: Scope, ending: Ending) -> None:
    for step, totals in zip(plan.steps, scope.totals, strict=False):
        if totals.seconds:
            metrics.observe(
                "step_duration_seconds", totals.seconds, pipeline=plan.name, step=step.name
            )
    if ending.wait is None and (rejected := sum([totals.rejected for totals in scope.totals])):
        metrics.count("rejected_items", rejected, pipeline=plan.name)
    if spans.ENABLED:
        _trace(plan, scope, ending)
    error = scope.failure.error if scope.failure else None
    report_ending(plan.name, scope.claim.source_key, ending, error)


def report_ending(
    pipeline: str, source_key: str, ending: Ending, error: BaseException | None = None
) -> None:
    """On the event loop."""
    status, execution_id = ending.status, str(ending.id)
    retrying = status is Status.WAIT_RETRY
    if retrying:
        metrics.count("execution_retries", pipeline=pipeline, reason=ending.error_code or "")
    else:
        metrics.count("executions_ended", pipeline=pipeline, status=status)
    if status is Status.SUCCEEDED:
        logs.gather(
            "execution.succeeded",
            pipeline=pipeline,
            execution_id=execution_id,
            source_key=source_key,
        )
        return
    fields: dict[str, Any] = {"code": ending.error_code}
    if ending.error_step:
        fields["step"] = ending.error_step
    if retrying:
        # A failure's message is in the summary of `tpf run`; a retry's would be seen nowhere.
        fields["error"] = error if isinstance(error, Outage) else ending.error_message
        fields["wait"] = round(ending.wait or 0, 1)
    unexpected = not isinstance(error, TpfError) and ending.error_code != "INVALID_DATA"
    if unexpected and (logs.enabled("info") or not retrying):
        fields["exc_info"] = error
    (logs.error if status is Status.FAILED else logs.warning)(
        f"execution.{'retrying' if retrying else status.lower()}",
        pipeline=pipeline,
        execution_id=execution_id,
        source_key=source_key,
        **fields,
    )


def _trace(plan: Plan, scope: Scope, ending: Ending) -> None:
    claim = scope.claim
    steps = [
        spans.Part(
            step.name,
            totals.seconds,
            {f"tpf.items.{n}": getattr(totals, n) for n in ("received", "emitted", "rejected")},
            ending.error_code if ending.error_step == step.name else None,
        )
        for step, totals in zip(plan.steps, scope.totals, strict=False)
    ]
    seconds = max([time.time() - claim.created_at.timestamp(), *(step.seconds for step in steps)])
    attributes: dict[str, str | int] = {
        "tpf.pipeline": plan.name,
        "tpf.execution.id": str(claim.id),
        "tpf.execution.status": ending.status.value,
        "tpf.execution.attempt": claim.attempt,
        "tpf.source.key": claim.source_key,
    }
    spans.record(
        spans.Part(f"execution {plan.name}", seconds, attributes, ending.error_code), steps
    )
