"""Where a broker's consumer, on its own thread, hands in the replies that it has read."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from enum import Enum, auto
from typing import Any

from tpf.model.errors import Outage
from tpf.telemetry import logs

_OUTAGE_SECONDS = 0.5
_QUIET_SECONDS = 30


class Fate(Enum):
    SETTLED = auto()
    """Stored, or counted as one that can never be."""
    FOREIGN = auto()
    """It answers another pipeline's request."""
    AGAIN = auto()
    """It could not be stored now, and may be later."""


Settle = Callable[[Sequence[bytes]], Coroutine[Any, Any, list[Fate]]]


class Mailbox:
    def __init__(self, settle: Settle, labels: Mapping[str, str]) -> None:
        """Made on the event loop that runs `settle`."""
        self.closed = threading.Event()
        self.labels = labels
        self._settle = settle
        self._loop = asyncio.get_running_loop()
        self._quiet_until = 0.0

    def hand_in(self, messages: Sequence[bytes]) -> list[Fate]:
        """Blocks, through any outage of the database. Once closed, it stores nothing."""
        while not self.closed.is_set() and not self._loop.is_closed():
            try:
                return asyncio.run_coroutine_threadsafe(self._settle(messages), self._loop).result()
            except Outage as error:
                self.complain(str(error))
                self.closed.wait(_OUTAGE_SECONDS)
            except Exception as error:  # The consumer must outlive it, or no reply would be read.
                logs.error("reply.failed", **self.labels, exc_info=error)
                break
        return [Fate.AGAIN] * len(messages)

    def complain(self, message: str) -> None:
        """Logs trouble that lasts, without filling the log."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            logs.warning("broker.unavailable", **self.labels, error=message)
