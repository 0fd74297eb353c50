"""What a stream tells its caller. The fields are those of `Event` in orchestrator.proto."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Literal, NamedTuple

ITEM_BYTES = 1 << 20
"""The items in one event stay below this, unless one alone is larger."""


class Event(NamedTuple):
    event: Literal["accepted", "result", "error", "live", "item", "dropped"]
    line: int = 0
    execution_id: str = ""
    duplicate: bool = False
    items: Sequence[bytes] = ()
    """Each is JSON."""
    more: bool = False
    count: int = 0  # type: ignore[assignment]
    code: str = ""
    message: str = ""


Emit = Callable[[list[Event]], Awaitable[None]]
"""Returns when the caller can take more, which is what paces a stream."""


def portions(sizes: Sequence[int]) -> Iterator[slice]:
    """Cuts a sequence into runs of about `ITEM_BYTES`. An empty one gives one empty run."""
    start = total = 0
    for index, size in enumerate(sizes):
        if index > start and total + size > ITEM_BYTES:
            yield slice(start, index)
            start, total = index, 0
        total += size
    yield slice(start, len(sizes))
