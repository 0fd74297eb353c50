"""A table as the publisher sees a store: an execution's data files are one staged output.

Its key stands for the input, so a rerun takes the place of the earlier run. Its handle names the
execution and the round, and is its checksum too. The key holds it while the table has that marker.
"""

import json
import random
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from uuid import UUID

from tpf.connectors.iceberg import commits, data_files
from tpf.connectors.iceberg.catalog import TablePlace
from tpf.connectors.protocol import Entry, Staged, Version
from tpf.flow.scope import Scope
from tpf.model.errors import Outage
from tpf.publish.delivery import NotStaged
from tpf.publish.table_rows import TableRows
from tpf.publish.target import Output, Publication
from tpf.store import staging, tables
from tpf.store.database import Database

_COMMIT_TRIES = 20


def _parsed(handle: str) -> tuple[UUID, str]:
    execution_id, _, round_ = handle.partition("/")
    return UUID(execution_id), round_


class TableStore:
    """The part of `Store` that publishing uses when a key may be overwritten."""

    provider = "iceberg"
    hashes = True

    def __init__(
        self,
        place: TablePlace,
        mode: str,
        database: Database,
        worker_id: UUID,
        patience: float,
    ) -> None:
        self._place = place
        self._mode = mode
        self._database = database
        self._worker_id = worker_id
        self._patience = patience
        self._committing = threading.Lock()

    def stage_rows(self, rows: TableRows, scope: Scope, publication: Publication, to: str) -> None:
        """`to` is the target's name. Adds one output, unless the table would not change."""
        claim, place, call = scope.claim, self._place, self._database.call
        key, handle = f"{place.name}#{claim.identity}", f"{claim.id}/{publication.round}"
        before = call(tables.loaded_by, claim.pipeline_id, to, key)
        # A round that was given up may still be committed by a worker that wakes late.
        earlier = {before, claim.id if claim.fence > 1 else None} - {None}
        with place.explained():
            table = rows.prepare(place) if rows.count else place.load() if earlier else None
            if table is None or not (rows.count or commits.has_rows_of(table, map(str, earlier))):
                return
            publication.notes.append(call(staging.note, self._worker_id, claim, to, handle))
            files = data_files.DataFiles(table, publication.round)
            try:
                rows.write(table, files, str(claim.id), scope.check)
                files.finish()
            except BaseException:
                with suppress(Exception):
                    self._remove(handle)
                raise
        metadata = {
            "table": str(table.metadata.table_uuid),
            "spec": str(table.spec().spec_id),
            "mode": self._mode,
            "rows": str(rows.count),
            "replaces": json.dumps(sorted(map(str, earlier))),
        }
        staged = Staged(key, handle, metadata=metadata, key_is_fixed=True)
        position = len(publication.outputs) + 1
        publication.outputs.append(Output(position, to, to, staged, handle, files.size, rows.count))

    def address(self, key: str) -> str:
        return f"the table {self._place.name}"

    def stat(self, key: str) -> Entry | None:
        with self._place.explained():
            table = self._place.load()
        handle = commits.markers(table).get(key) if table else None
        return Entry(key, 0, 0, handle) if handle else None

    def identify(self, entry: Entry) -> Version:
        return Version(entry.key, entry.size, entry.modified, entry.fingerprint)

    def persist(self, staged: Sequence[Staged]) -> None:
        """Each file was flushed when it was closed."""

    def commit(self, writes: Sequence[tuple[Staged, Version | None]]) -> list[Exception | None]:
        errors: list[Exception | None] = []
        for staged, _ in writes:
            try:
                with self._turn(), self._place.explained():
                    self._commit(staged)
            except Exception as error:
                errors.append(error)
            else:
                errors.append(None)
        return errors

    def discard(self, staged: Staged) -> None:
        self._remove(staged.handle or "")

    def sweep(self, tag: str, notes: Sequence[str], keep: Collection[str]) -> None:
        for handle in notes:
            self._remove(handle)

    def _commit(self, staged: Staged) -> None:
        """The order makes it happen once: look at the table, see that the round is still open,
        and commit only onto what was seen. A marker is removed only after its round has closed."""
        handle, call, metadata = staged.handle or "", self._database.call, staged.metadata
        execution_id, round_ = _parsed(handle)
        for failures in range(_COMMIT_TRIES):
            table = self._place.load()
            arrival = call(tables.begin_commit, execution_id, round_, handle)
            if table is None or str(table.metadata.table_uuid) != metadata["table"]:
                raise NotStaged
            markers = commits.markers(table)
            if markers.get(staged.key) != handle:
                files = data_files.staged_files(table, round_) if int(metadata["rows"]) else []
                if files is None or str(table.spec().spec_id) != metadata["spec"]:
                    if self.stat(staged.key) == Entry(staged.key, 0, 0, handle):
                        return
                    raise NotStaged
                over = call(tables.finished, [_parsed(each) for each in markers.values()])
                if not commits.commit(
                    table,
                    files,
                    metadata["mode"],
                    later=partial(self._later, arrival),
                    earlier=json.loads(metadata["replaces"]),
                    marker=(staged.key, handle),
                    spent=[key for key, each in markers.items() if _parsed(each)[1] in over],
                    summary={"tpf.execution-id": str(execution_id)},
                ):
                    time.sleep(random.uniform(0, min(0.02 * 2**failures, 1)))
                    continue
            data_files.remove_list(table, round_)
            return
        raise Outage(f"Other writers keep changing the table {self._place.name}.")

    def _later(self, arrival: int, execution_ids: Collection[str]) -> list[str]:
        ours = []
        for each in execution_ids:
            with suppress(ValueError):  # Another writer's rows.
                ours.append(UUID(each))
        found = self._database.call(tables.arrived_after, ours, arrival) if ours else []
        return list(map(str, found))

    def _remove(self, handle: str) -> None:
        """Once a commit was begun, it may land at any later time: those files must stay."""
        call, (execution_id, round_) = self._database.call, _parsed(handle)
        if call(tables.is_litter, execution_id, round_, handle):
            with self._place.explained():
                if (table := self._place.load()) is not None:
                    data_files.remove(table, round_)
            call(tables.forget_note, execution_id, handle)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        database = self._database
        with self._committing:
            waiting = tables.take_turn(database.url, self._place.name, self._patience)
            connection = database.start(waiting).result()
            try:
                yield
            finally:
                database.loop.call_soon_threadsafe(connection.terminate)
