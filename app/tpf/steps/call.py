"""One call of a step: its context, the time it spends, and what its exceptions mean."""

import asyncio
from time import monotonic
from typing import Any

from tpf.flow.channel import Closed
from tpf.flow.scope import WHOLE_INPUT, Interrupted, Scope
from tpf.flow.watchboard import Watchboard
from tpf.model.context import Context, current_context
from tpf.model.errors import Outage, PermanentError, Reject, RetryAfter, TpfError
from tpf.model.text import describe
from tpf.pipeline.plan import StepPlan

_CANCEL_GRACE = 2.0
"""How long an async step may ignore its cancellation before its process is replaced."""


def timeout_error(seconds: float) -> TpfError:
    return TpfError(f"It ran past its timeout of {seconds:g} s.", code="STEP_TIMEOUT")


class Call:
    """Only time in the step itself counts: not waiting for its input, nor for later steps."""

    __slots__ = (
        "_board",
        "_context",
        "_index",
        "_plan",
        "_scope",
        "_since",
        "_slot",
        "_timeout",
        "_timer",
        "_totals",
        "origin",
        "used",
    )

    def __init__(
        self, plan: StepPlan, index: int, scope: Scope, board: Watchboard, origin: int = WHOLE_INPUT
    ) -> None:
        self.origin = origin
        self.used = 0.0
        self._plan = plan
        self._index = index
        self._scope = scope
        self._board = board
        self._totals = scope.totals[index]
        self._timeout = plan.config.timeout
        self._context: Context | None = None
        self._since: float | None = None
        self._slot: int | None = None
        self._timer: asyncio.TimerHandle | None = None

    def context(self) -> Context:
        if self._context is None:
            self._context = self._scope.context(self._index, lambda: self.origin)
        return self._context

    def resume(self) -> None:
        if self._scope.failure is not None:
            raise Interrupted
        if self._since is not None:
            self.pause()
        current_context.set(self.context)
        self._since = monotonic()
        if self._timeout is not None:
            self._arm(self._since, self._timeout)

    def pause(self) -> None:
        if self._since is None:
            return
        spent, self._since = monotonic() - self._since, None
        self.used += spent
        self._totals.seconds += spent
        if self._timeout is not None:
            self._board.clear(self._slot)
            self._slot = None
            if self._timer is not None:
                self._timer.cancel()

    def _arm(self, now: float, timeout: float) -> None:
        left = timeout - self.used
        if self._plan.service is not None and self._plan.service.is_async:
            task = asyncio.current_task()
            assert task is not None
            self._timer = asyncio.get_running_loop().call_later(left, self._expire, timeout, task)
            left += _CANCEL_GRACE
        self._slot = self._board.post(self._scope.claim.id, self._index, now + left)

    def _expire(self, timeout: float, task: asyncio.Task[Any]) -> None:
        self._scope.stop(timeout_error(timeout), self._index, self.origin)
        task.cancel()

    def set_aside(self, item: object, error: BaseException) -> None:
        """For `A -> B`: rejects the item where the exception allows it, and else fails."""
        tolerated = (
            self._plan.config.on_error == "reject"
            and isinstance(error, Exception)
            and not isinstance(error, Outage | RetryAfter)
        )
        if not tolerated and not isinstance(error, Reject):
            raise self.failed(error)
        self._scope.reject(self._index, self.origin, item, describe(error))

    def failed(self, error: BaseException) -> BaseException:
        """What to raise in place of an exception that came out of the step."""
        if isinstance(error, Interrupted | GeneratorExit | Closed):
            return error
        if isinstance(error, asyncio.CancelledError) and _is_being_cancelled():
            return error
        if isinstance(error, Reject):
            error = PermanentError(
                f"It raised Reject({describe(error)!r}), which would cut its stream short. "
                "Call ctx.reject(item, reason) to set one item aside and go on."
            )
        return self._scope.stop(error, self._index, self.origin)


def _is_being_cancelled() -> bool:
    try:
        task = asyncio.current_task()
    except RuntimeError:
        return False
    return task is not None and task.cancelling() > 0
