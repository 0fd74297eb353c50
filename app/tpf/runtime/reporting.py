"""Logs, counts and traces how a run ended."""

import time
from collections.abc import Sequence
from typing import Any

from tpf.flow.scope import Scope
from tpf.model.errors import Outage, TpfError
from tpf.model.status import Status
from tpf.pipeline.plan import Plan
from tpf.store.claims import Ending
from tpf.telemetry import logs, metrics, spans

RETRY_HINT = "If trying again cannot help, raise tpf.PermanentError, or tpf.Reject for one item."


def report(plan: Plan, ended: Sequence[tuple[Scope, Ending]]) -> None:
    name, successes = plan.name, []
    for index, step in enumerate(plan.steps):
        for scope, _ in ended:
            if seconds := scope.totals[index].seconds:
                metrics.observe("step_duration_seconds", seconds, pipeline=name, step=step.name)
    final = [scope for scope, ending in ended if ending.wait is None]
    if rejected := sum([totals.rejected for scope in final for totals in scope.totals]):
        metrics.count("rejected_items", rejected, pipeline=name)
    for scope, ending in ended:
        if spans.ENABLED:
            _trace(plan, scope, ending)
        if ending.status is Status.SUCCEEDED:
            successes.append({"execution_id": str(ending.id), "source_key": scope.claim.source_key})
        else:
            error = scope.failure.error if scope.failure else None
            report_ending(name, scope.claim.source_key, ending, error)
    if successes:
        metrics.count("executions_ended", len(successes), pipeline=name, status=Status.SUCCEEDED)
        logs.info_each("execution.succeeded", {"pipeline": name}, successes)


def report_ending(
    pipeline: str, source_key: str, ending: Ending, error: BaseException | None = None
) -> None:
    """For a run that did not succeed."""
    status, execution_id = ending.status, str(ending.id)
    retrying = status is Status.WAIT_RETRY
    if retrying:
        metrics.count("execution_retries", pipeline=pipeline, reason=ending.error_code or "")
    else:
        metrics.count("executions_ended", pipeline=pipeline, status=status)
    fields: dict[str, Any] = {"code": ending.error_code}
    if ending.error_step:
        fields["step"] = ending.error_step
    if retrying:
        # A failure's message is in the summary of `tpf run`; a retry's would be seen nowhere.
        fields["error"] = error if isinstance(error, Outage) else ending.error_message
        fields["wait"] = round(ending.wait or 0, 1)
        if ending.error_code == "STEP_ERROR":
            fields["hint"] = RETRY_HINT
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
