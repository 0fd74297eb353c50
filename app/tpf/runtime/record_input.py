"""Makes of the admitted objects one stream of rows or of Arrow batches."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from tpf.flow.scope import INPUT, WHOLE_INPUT, Scope, Stream
from tpf.formats.reading import read_batches, read_rows
from tpf.links.origins import OBJECT_START
from tpf.model.context import BadRow
from tpf.pipeline.plan import InputForm, InputPlan
from tpf.runtime.inputs import ObjectInput
from tpf.store import journal
from tpf.store.database import Database

Starts = list[tuple[int, str]]


class RecordInput:
    """Records are numbered from 1 across the objects, bad rows included. A batch has the number
    of its first record, and counts as its rows."""

    def __init__(self, plan: InputPlan, objects: ObjectInput, database: Database) -> None:
        assert plan.source is not None
        self._options = plan.source.payload
        self._row = plan.row or dict
        self._in_batches = plan.form is InputForm.BATCHES
        self._objects = objects
        self._database = database
        self._starts: WeakKeyDictionary[Scope, Starts] = WeakKeyDictionary()

    def __call__(self, scope: Scope) -> Stream:
        totals = scope.totals[INPUT]
        starts = self._starts[scope] = []
        try:
            for version in self._objects.versions(scope):
                if version.key != scope.claim.source_key:
                    starts.append((first := totals.emitted + totals.rejected + 1, version.key))
                    scope.keep(OBJECT_START, INPUT, first, version.key.encode())
                with self._objects.staged(scope, version) as path:
                    for item in self._read(path, version.key, scope):
                        scope.check()
                        origin = totals.emitted + totals.rejected + 1
                        totals.emitted += len(item) if self._in_batches else 1
                        yield origin, item
        except Exception as error:
            raise scope.stop(error, INPUT) from error

    def source_keys(self, scope: Scope) -> Callable[[int], str]:
        """Finds the key of the object that an item's origin lies in."""

        @cache
        def starts() -> Starts:
            # An execution that resumes after an await does not read its input again.
            return self._starts[scope] if scope in self._starts else self._kept_starts(scope)

        def source_key(origin: int) -> str:
            known = starts()
            at = bisect_right(known, origin, key=lambda start: start[0]) if known else 0
            return known[at - 1][1] if at else scope.claim.source_key

        return source_key

    def _read(self, path: Path, name: str, scope: Scope) -> Iterator[Any]:
        totals = scope.totals[INPUT]

        def reject(row: BadRow, reason: str) -> None:
            # A batch's bad rows are found ahead of it, so only their line tells where they were.
            origin = WHOLE_INPUT if self._in_batches else totals.emitted + totals.rejected + 1
            scope.reject(INPUT, origin, row, reason)

        read = read_batches if self._in_batches else read_rows
        return read(path, self._row, self._options, name=name, reject=reject)

    def _kept_starts(self, scope: Scope) -> Starts:
        found: Starts = []
        call, execution_id = self._database.call, scope.claim.id
        while page := call(journal.page, execution_id, OBJECT_START, (INPUT, len(found))):
            found += [(kept.origin, kept.payload.decode()) for kept in page]
        return found
