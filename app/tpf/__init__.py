"""Files in, typed Python steps, files out: exactly once, on Postgres."""

from tpf.formats.reading import read_records
from tpf.model.context import Context, TimedOut
from tpf.model.errors import PermanentError, Reject, RetryAfter
from tpf.model.published import PublishedObject
from tpf.model.reference import PayloadRef
from tpf.model.referenceable import Referenceable
from tpf.model.snapshot import ObjectSnapshot

__all__ = [
    "Context",
    "ObjectSnapshot",
    "PayloadRef",
    "PermanentError",
    "PublishedObject",
    "Referenceable",
    "Reject",
    "RetryAfter",
    "TimedOut",
    "read_records",
]
