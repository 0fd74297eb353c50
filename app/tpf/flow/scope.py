"""What the stages of one running execution share."""

import json
import threading
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import uuid5

from pydantic_core import to_json

from tpf.model.claim import Claim
from tpf.model.context import Context
from tpf.model.reference import PayloadRef
from tpf.model.text import storable
from tpf.telemetry.logs import logger

Stream = Generator[tuple[int, Any], None, None]
"""Items in order, each with its origin: n for the input's nth record, or one of these two."""
WHOLE_INPUT = 0
MANY_RECORDS = -1

INPUT = -1
"""The step index of what happens before the first step."""

_JOURNAL_ROWS = 500
_JOURNAL_BYTES = 4 << 20


class Interrupted(BaseException):
    """Unwinds the streams once `Scope.failure` is set. Users' `except Exception` misses it."""


class Failure(NamedTuple):
    error: BaseException
    step: int | None = None
    origin: int = WHOLE_INPUT


class Kept(NamedTuple):
    """An item that is stored with the execution: a reject, a result, a hand-off."""

    kind: str
    step: int
    position: int
    origin: int
    payload: bytes
    reason: str | None


@dataclass(slots=True)
class Totals:
    received: int = 0
    emitted: int = 0
    rejected: int = 0
    seconds: float = 0.0


class Scope:
    def __init__(
        self,
        claim: Claim,
        step_names: Sequence[str],
        write_journal: Callable[[Claim, list[Kept]], None],
        materialize: Callable[[PayloadRef, int], bytes],
    ) -> None:
        self.claim = claim
        self.step_names = step_names
        self.totals = [Totals() for _ in range(len(step_names) + 1)]
        """One per step; the last, at index `INPUT`, is the input's."""
        self.failure: Failure | None = None
        self.journal: list[Kept] = []
        self.cleanups: list[Callable[[], None]] = []
        """Called when the steps have ended, however they did."""
        self._write_journal = write_journal
        self._materialize = materialize
        self._journal_bytes = 0
        self._positions: dict[tuple[str, int], int] = {}
        self._lock = threading.RLock()

    def stop(
        self, error: BaseException, step: int | None = None, origin: int = WHOLE_INPUT
    ) -> Interrupted:
        """Records why the execution stops, unless it has a reason already. Raise the result."""
        if self.failure is None:
            self.failure = Failure(error, step, origin)
        return Interrupted()

    def check(self) -> None:
        if self.failure is not None:
            raise Interrupted

    def keep(
        self, kind: str, step: int, origin: int, payload: bytes, reason: str | None = None
    ) -> None:
        with self._lock:
            position = self._positions[kind, step] = self._positions.get((kind, step), 0) + 1
            self.journal.append(Kept(kind, step, position, origin, payload, reason))
            self._journal_bytes += len(payload)
            if len(self.journal) >= _JOURNAL_ROWS or self._journal_bytes > _JOURNAL_BYTES:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            rows, self.journal, self._journal_bytes = self.journal, [], 0
            try:
                if rows:
                    self._write_journal(self.claim, rows)
            except Exception as error:
                raise self.stop(error) from error

    def reject(self, step: int, origin: int, item: object, reason: str) -> None:
        try:
            payload = to_json(item, bytes_mode="base64", inf_nan_mode="strings", fallback=repr)
        except ValueError:
            payload = json.dumps(repr(item)).encode()
        self.totals[step].rejected += 1
        self.keep("reject", step, origin, payload, storable(str(reason)))

    def context(self, step: int, origin: Callable[[], int] = lambda: WHOLE_INPUT) -> Context:
        claim = self.claim
        name = self.step_names[step] if 0 <= step < len(self.step_names) else ""
        return Context(
            execution_id=str(claim.id),
            attempt=claim.attempt,
            source_key=claim.source_key,
            idempotency_key=str(uuid5(claim.identity, f"{claim.generation}:{name}")),
            reject=lambda item, reason: self.reject(step, origin(), item, reason),
            materialize=self._materialize,
            _logger=logger,
        )

    def totals_json(self, before: int | None = None) -> str:
        """`[[name, received, emitted, rejected, seconds], ...]`, the input first, named ""."""
        t = self.totals[INPUT]
        rows = [("", t.received, t.emitted, t.rejected, 0.0)]
        for name, t in zip(self.step_names[:before], self.totals, strict=False):
            rows.append((name, t.received, t.emitted, t.rejected, int(t.seconds * 1e6) / 1e6))
        return to_json(rows).decode()

    def restore_totals(self, stored: str) -> None:
        indexes = {"": INPUT} | {name: index for index, name in enumerate(self.step_names)}
        for name, *figures in json.loads(stored):
            if name in indexes:
                self.totals[indexes[name]] = Totals(*figures)


Stage = Callable[[Stream, Scope], Stream]
