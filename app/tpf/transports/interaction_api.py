"""Sends nothing: a request waits in the pending list for a person or a program."""

from collections.abc import Sequence

from tpf.model.interaction import Accepted, Request
from tpf.transports.protocol import Report


class InteractionApiTransport:
    capacity = 5000
    attempts: int | None = None

    def send(self, requests: Sequence[Request], report: Report) -> None:
        for request in requests:
            report(Accepted(request.key))

    async def close(self) -> None:
        """It holds nothing."""
