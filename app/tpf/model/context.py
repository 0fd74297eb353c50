"""What user code may ask of the execution that it runs in."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from tpf.model.reference import PayloadRef

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class BadRow:
    """A row that a reader could not turn into a record: the payload of its reject."""

    line: int
    column: str | None
    cells: dict[str, Any]


@dataclass(frozen=True, slots=True)
class TimedOut(Generic[T]):
    """Stands in for a reply that did not come in time. The request's outcome is unknown."""

    request: T


@dataclass(slots=True)
class Context:
    """Given to any step, mapper or transport function that has a parameter of this type."""

    execution_id: str
    attempt: int
    source_key: str
    idempotency_key: str
    """In a transport function, the request's key; elsewhere, stable per execution and step."""
    reject: Callable[[object, str], None]
    """`reject(item, reason)` sets an item aside, stored with its payload."""
    materialize: Callable[[PayloadRef, int], bytes]
    """`materialize(ref, max_bytes)` returns the verified bytes of a reference."""
    _logger: Callable[[], Any] = field(repr=False)

    @property
    def log(self) -> Any:
        """A structlog logger that carries the execution's id."""
        return self._logger().bind(execution_id=self.execution_id)


current_context: ContextVar[Callable[[], Context] | None] = ContextVar("context", default=None)
"""Finds the running step's context, for library calls that are not handed one."""
