"""A request on its way out, and what can come of sending it."""

from typing import NamedTuple
from uuid import UUID


class Request(NamedTuple):
    key: UUID
    """Both the interaction's id and its idempotency key."""
    execution_id: UUID
    source_key: str
    payload: bytes
    """JSON."""
    deadline: float
    """Seconds since the epoch."""
    sends: int
    """How often it has been handed to a transport, this time included."""
    failures: int


class Reply(NamedTuple):
    key: UUID
    payload: bytes | None
    rejection: str | None = None
    """Set in place of `payload` when the answer is to set the item aside."""


class Accepted(NamedTuple):
    """The other side has the request, and will reply by another way."""

    key: UUID


class Unsent(NamedTuple):
    """Sending failed."""

    key: UUID
    error: str
    wait: float | None
    """Seconds until it is sent again; None if it must not be."""
    uses_attempt: bool = True


Outcome = Reply | Accepted | Unsent
