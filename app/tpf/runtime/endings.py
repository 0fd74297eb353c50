"""Decides what a failure means for its execution."""

import traceback
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

import tpf
from tpf.flow.scope import INPUT, Failure, Scope
from tpf.model.backoff import LONGEST_OUTAGE_WAIT, backoff
from tpf.model.claim import Claim
from tpf.model.errors import NotReady, Outage, PermanentError, RetryAfter, TpfError
from tpf.model.status import Status
from tpf.model.text import describe, storable
from tpf.pipeline.config.document import RejectLimit
from tpf.pipeline.plan import Plan
from tpf.store.claims import Ending

_OWN_CODE = str(Path(tpf.__file__).parent)


def check_rejects(limit: RejectLimit, scope: Scope) -> None:
    if not (rejected := sum([totals.rejected for totals in scope.totals])):
        return
    last = [t for t in (scope.totals[INPUT], *scope.totals[:INPUT]) if t.rejected][-1]
    survivors = last.emitted if last.received != last.rejected else 0
    items = max(
        rejected + survivors, *(max(t.received, t.emitted + t.rejected) for t in scope.totals)
    )
    if limit.count is not None:
        excess = rejected > limit.count and f"more than maxRejects ({limit.count})"
    elif limit.percent is not None:
        excess = rejected * 100 > limit.percent * items and f"over maxRejects ({limit.percent:g}%)"
    else:
        excess = rejected >= items and "every one"
    if excess:
        raise PermanentError(
            f"{rejected:,} of {items:,} items were rejected, {excess}. "
            f"See why with: tpf executions rejects {scope.claim.id}",
            code="TOO_MANY_REJECTS",
        )


def ending_of(plan: Plan, claim: Claim, failure: Failure, totals: str | None = None) -> Ending:
    error, index, origin = failure
    step = plan.steps[index] if index is not None and 0 <= index < len(plan.steps) else None
    retry = step.retry if step else plan.config.retry
    code = error.code if isinstance(error, TpfError) else "STEP_ERROR" if step else "ERROR"
    message = describe(error)
    if not isinstance(error, TpfError):
        message += _place(traceback.extract_tb(error.__traceback__))
    if step is not None:
        record = f", record {origin:,}" if origin > 0 else ""
        message = f'Step "{step.name}"{record}: {message}'

    status, wait, uses_attempt = Status.WAIT_RETRY, None, False
    if isinstance(error, Outage | NotReady):
        code, wait = Outage.code, backoff(0.25, claim.outages, LONGEST_OUTAGE_WAIT)
    elif isinstance(error, RetryAfter):
        wait = error.seconds
    elif isinstance(error, ValidationError | UnicodeDecodeError):
        status, code, uses_attempt = Status.FAILED, "INVALID_DATA", True
    elif isinstance(error, PermanentError) or claim.failures + 1 >= retry.attempts:
        status, uses_attempt = Status.FAILED, True
    else:
        wait, uses_attempt = backoff(retry.backoff, claim.failures), True
    name = step.name if step else None
    return Ending(
        claim.id, claim.fence, status, totals, code, storable(message), name, wait, uses_attempt
    )


def _place(frames: Sequence[traceback.FrameSummary]) -> str:
    """The last line of the user's own code that the exception came through."""
    theirs = [frame for frame in frames if not frame.filename.startswith(_OWN_CODE)]
    own = [frame for frame in theirs if "/lib/python" not in frame.filename] or theirs
    return f" ({Path(own[-1].filename).name}:{own[-1].lineno})" if own else ""
