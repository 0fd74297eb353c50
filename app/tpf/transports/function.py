"""Sends a request by calling the user's function, whose result is the reply."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID

from pydantic import ValidationError

from tpf.flow.bridges import threads, user_loop
from tpf.model.backoff import LONGEST_OUTAGE_WAIT, backoff
from tpf.model.errors import NotReady, Outage, PermanentError, Reject, RetryAfter
from tpf.model.interaction import Outcome, Reply, Request, Unsent
from tpf.model.text import describe
from tpf.transports.protocol import Report


class FunctionTransport:
    def __init__(
        self,
        call: Callable[[Request], Any],
        encode: Callable[[Any], bytes],
        *,
        is_async: bool,
        attempts: int,
        first_wait: float,
    ) -> None:
        self.capacity = 5000 if is_async else 256
        self.attempts: int | None = attempts
        self._attempts = attempts
        self._call = call
        self._encode = encode
        self._is_async = is_async
        self._first_wait = first_wait
        self._tasks: dict[tuple[UUID, int], asyncio.Task[None]] = {}
        self._ended: list[tuple[Request, Outcome]] = []

    def send(self, requests: Sequence[Request], report: Report) -> None:
        if self._is_async:
            user_loop().call_soon_threadsafe(self._start_tasks, requests, report)
        else:
            for request in requests:
                threads.submit(self._ask, request, report)

    async def close(self) -> None:
        """Calls that are still running end with the process."""

    def _start_tasks(self, requests: Sequence[Request], report: Report) -> None:
        create_task = asyncio.get_running_loop().create_task
        for request in requests:
            self._tasks[request.key, request.sends] = create_task(self._ask_async(request, report))

    async def _ask_async(self, request: Request, report: Report) -> None:
        outcome: Outcome
        try:
            outcome = Reply(request.key, self._encode(await self._call(request)))
        except BaseException as error:
            outcome = self._failed(request, error)
        # Reported after the tasks that are ready now, so that they are all stored in one write.
        if not self._ended:
            user_loop().call_soon(self._report_ended, report)
        self._ended.append((request, outcome))

    def _report_ended(self, report: Report) -> None:
        ended, self._ended = self._ended, []
        for request, outcome in ended:
            self._tasks.pop((request.key, request.sends), None)
            report(outcome)

    def _ask(self, request: Request, report: Report) -> None:
        try:
            report(Reply(request.key, self._encode(self._call(request))))
        except BaseException as error:
            report(self._failed(request, error))

    def _failed(self, request: Request, error: BaseException) -> Outcome:
        message = describe(error)
        if isinstance(error, Reject):
            return Reply(request.key, None, message)
        if isinstance(error, RetryAfter):
            return Unsent(request.key, message, error.seconds, uses_attempt=False)
        if isinstance(error, Outage | NotReady):
            wait = backoff(0.25, request.sends - 1, LONGEST_OUTAGE_WAIT)
            return Unsent(request.key, message, wait, uses_attempt=False)
        last = request.failures + 1 >= self._attempts
        if last or isinstance(error, PermanentError | ValidationError):
            return Unsent(request.key, message, None)
        return Unsent(request.key, message, backoff(self._first_wait, request.failures))
