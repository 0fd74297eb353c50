"""What the transports for Kafka and SQS are built from, and how each reports a refused send."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tpf.model.errors import UsageError
from tpf.model.interaction import Request, Unsent
from tpf.transports.mailbox import Mailbox
from tpf.transports.resending import Resending


class Broker(NamedTuple):
    name: str
    requests: str
    replies: str
    """Both are topics, or the URLs of queues."""
    config: Mapping[str, Any]
    envelope: Callable[[Request], bytes]
    mailbox: Mailbox
    resending: Resending

    def refused(self, request: Request, reason: str, advice: str | None = None) -> Unsent:
        """With `advice`, sending it again cannot help."""
        message = f'{self.name} did not take a request for "{self.requests}": {reason}.'
        if advice is not None:
            return Unsent(request.key, f"{message} {advice}", None)
        return self.resending.after(request, message)

    def unusable(self, reason: object) -> UsageError:
        return UsageError(f'await.transport.config of "{self.mailbox.labels["step"]}": {reason}')
