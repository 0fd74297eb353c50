"""Decides when a request whose send failed is sent again."""

from typing import NamedTuple

from tpf.model.backoff import backoff
from tpf.model.interaction import Request, Unsent

_LONGEST_WAIT = 300


class Resending(NamedTuple):
    attempts: int | None
    """None: until the request's deadline."""
    first_wait: float

    def after(self, request: Request, message: str) -> Unsent:
        if self.attempts is not None and request.failures + 1 >= self.attempts:
            return Unsent(request.key, message, None)
        wait = backoff(self.first_wait, request.failures, _LONGEST_WAIT)
        return Unsent(request.key, message, wait)
