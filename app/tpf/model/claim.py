"""An execution as the worker that claimed it sees it."""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID


class Claim(NamedTuple):
    id: UUID
    fence: int
    """Rises whenever the execution starts or stops running. Every write checks it."""
    pipeline_id: int
    identity: UUID
    source_key: str
    objects: bytes | None
    """The admitted versions, if the input came from a source."""
    body: bytes | None
    """The input itself, if it is stored with the execution."""
    arrival: int
    """Orders the versions of one source object."""
    created_at: datetime
    attempt: int
    failures: int
    """Attempts used since a person last retried it."""
    outages: int
    reopened: int
    """How often it was made to run again after it had ended."""
    generation: int
    """How often it was reprocessed."""
    suspect: bool
    """It may have killed a process."""
    outdated: bool
    """A later version of its source has published already."""
    publishing: str | None
    """The round of a publication that was reserved and is not finished."""
    delivered: bool


class LeaseLost(Exception):
    """The execution was cancelled, or now belongs to another worker."""
