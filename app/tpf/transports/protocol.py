"""What the dispatcher needs from a way of sending requests."""

from collections.abc import Callable, Sequence
from typing import Protocol

from tpf.model.interaction import Outcome, Request

Report = Callable[[Outcome], None]
"""May be called from any thread."""


class Transport(Protocol):
    capacity: int
    """How many requests one process may be sending at once."""
    attempts: int | None
    """How many failed sends end a request; None if only its deadline does."""

    def send(self, requests: Sequence[Request], report: Report) -> None:
        """Starts sending, without blocking the event loop, and reports once on each request."""

    async def close(self) -> None: ...
