"""Records where each published item came from, as runs, and only where that is not obvious.

A run is `[length, first origin, increment]`. A journal row holds some thousands of them, and its
`origin` is the number of the last item that they cover.
"""

import json
from collections.abc import Callable, Sequence

from tpf.flow.scope import INPUT, WHOLE_INPUT, Scope, Stream

KIND = "origins"
IN_BATCHES = "batches"
"""The kind of one journal item, which says that an origin is the first record of a batch."""
OBJECT_START = "start"
"""The kind that says at which record one of several objects starts."""
_RUNS_PER_ROW = 4096

Run = Sequence[int]


def obvious(input_items: int, steps: Sequence[tuple[int, int]]) -> Run:
    """The run that goes without saying, given what each step received and emitted: one item is
    made of the whole input, and of several, the nth is made of the nth record."""
    count = input_items + sum([emitted - received for received, emitted in steps])
    return (count, WHOLE_INPUT if count == 1 else 1, 1)


def of_batches(read: Callable[[Scope], Stream], scope: Scope) -> Stream:
    scope.keep(IN_BATCHES, INPUT, WHOLE_INPUT, b"true")
    return read(scope)


def recorded(stream: Stream, scope: Scope) -> Stream:
    runs: list[Run] = []
    length, first, increment, expected, covered = 0, 1, 1, 1, 0
    for pair in stream:
        if (origin := pair[0]) == expected:
            length += 1
            expected += increment
        elif length == 1 and origin == first:
            length, increment, expected = 2, 0, origin
        else:
            if length:
                runs.append((length, first, increment))
                if len(runs) == _RUNS_PER_ROW:
                    covered, runs = _keep(scope, covered, runs), []
            length, first, increment, expected = 1, origin, 1, origin + 1
        yield pair
    runs.append((length, first, increment))
    steps = [(totals.received, totals.emitted) for totals in scope.totals[:INPUT]]
    if covered or runs != [obvious(scope.totals[INPUT].emitted, steps)]:
        _keep(scope, covered, runs)


def _keep(scope: Scope, covered: int, runs: list[Run]) -> int:
    covered += sum(run[0] for run in runs)
    payload = json.dumps(runs, separators=(",", ":")).encode()
    scope.keep(KIND, len(scope.step_names), covered, payload)
    return covered


def origin_in(runs: Sequence[Run], last: int, item: int) -> int | None:
    """The origin of an item, given runs that end with item `last`."""
    for length, first, increment in reversed(runs):
        if last - length < item <= last:
            return first + increment * (item - (last - length) - 1)
        last -= length
    return None
