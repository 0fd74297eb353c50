"""Logs and counts how a run ended."""

from tpf.flow.scope import Scope
from tpf.model.status import Status
from tpf.pipeline.plan import Plan
from tpf.store.claims import Ending
from tpf.telemetry import logs, metrics


def report(plan: Plan, scope: Scope, ending: Ending) -> None:
    for step, totals in zip(plan.steps, scope.totals, strict=False):
        if totals.seconds:
            metrics.observe(
                "step_duration_seconds", totals.seconds, pipeline=plan.name, step=step.name
            )
    if ending.wait is None and (rejected := sum(totals.rejected for totals in scope.totals)):
        metrics.count("rejected_items", rejected, pipeline=plan.name)
    report_ending(plan.name, scope.claim.source_key, ending)


def report_ending(pipeline: str, source_key: str, ending: Ending) -> None:
    if ending.status is Status.WAIT_RETRY:
        metrics.count("execution_retries", pipeline=pipeline, reason=ending.error_code or "")
    else:
        metrics.count("executions_ended", pipeline=pipeline, status=ending.status.value)
    if ending.status is not Status.SUCCEEDED:
        retrying = ending.status is Status.WAIT_RETRY
        (logs.error if ending.status is Status.FAILED else logs.warning)(
            f"execution.{'retrying' if retrying else ending.status.lower()}",
            pipeline=pipeline,
            execution_id=str(ending.id),
            source_key=source_key,
            code=ending.error_code,
            error=ending.error_message,
            **({"wait": round(ending.wait or 0, 1)} if retrying else {}),
        )
