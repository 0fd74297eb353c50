"""The stage after a step: checks each item that the step gave, keeps it and offers it on."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tpf.flow.scope import Scope, Stream
from tpf.links.branches import Offer
from tpf.links.taps import Taps
from tpf.model.errors import PermanentError
from tpf.pipeline.handoffs import required
from tpf.pipeline.plan import StepPlan

Invariant = tuple[str, Any]
"""An import path, and a blocking call that takes a maker of the context and an item."""


class Checkpoint:
    def __init__(
        self,
        step: StepPlan,
        index: int,
        invariants: Sequence[Invariant],
        kind: str | None,
        taps: Taps | None,
    ) -> None:
        """`kind` is the kind of journal item to keep, if any."""
        self._step = step
        self._index = index
        self._invariants = invariants
        self._kind = kind
        self._taps = taps

    def __call__(self, upstream: Stream, scope: Scope) -> Stream:
        index, kind, taps, encode = self._index, self._kind, self._taps, self._step.gives.encode
        totals, offers = scope.totals[index], bool(required(self._step))
        position = origin = 0
        context = partial(scope.context, index, lambda: origin)
        try:
            for origin, item in upstream:
                # The class cannot tell a step's own item from one that passed it by.
                if totals.emitted != position:
                    position = totals.emitted
                    for path, holds in self._invariants:
                        if not holds(context, item):
                            raise self._violation(scope, path, position, origin, item)
                    if kind is not None:
                        scope.keep(kind, index, origin, encode(item))
                    if taps is not None:
                        taps.offer(scope.claim, position, origin, item)
                    if offers:
                        item = Offer(position, origin, item)
                yield origin, item
        except (Exception, SystemExit) as error:
            raise scope.stop(error, index, origin) from error
        finally:
            upstream.close()

    def _violation(
        self, scope: Scope, path: str, position: int, origin: int, item: Any
    ) -> PermanentError:
        """The message goes to logs and sinks, so it has the item's id and not its content."""
        scope.reject(self._index, origin, item, f"It breaks the invariant {path}.")
        ids = [name for name in self._step.gives.fields if name == "id" or name.endswith("_id")]
        value = getattr(item, ids[0], None) if ids else None
        label = "" if value is None else f" ({ids[0]}={value!s:.80})"
        return PermanentError(
            f"Item {position:,}{label} breaks the invariant {path}. "
            f"See it with: tpf executions rejects {scope.claim.id}",
            code="INVARIANT_VIOLATED",
        )
