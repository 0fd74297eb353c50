"""Archives or deletes the objects of executions that have succeeded, and their markers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from tpf.connectors.protocol import Entry, KeyTaken, Store, Version
from tpf.ingest.archive import copy_key
from tpf.ingest.filters import Filter
from tpf.ingest.identity import Identity, decode_objects
from tpf.ingest.markers import Markers
from tpf.model.errors import VersionGone
from tpf.pipeline.config.sources import SourceConfig
from tpf.store import clearing
from tpf.store.chores import Chore
from tpf.store.database import Database
from tpf.store.sightings import FORGOTTEN, Seen

_THREADS = 8


class _Task(NamedTuple):
    chore: int
    at: float
    seen: Seen
    admitted: Version | None
    """None for a duplicate."""


class Clearer:
    """Blocks. Whatever it has done can be done again after a crash, with the same result."""

    def __init__(
        self,
        database: Database,
        source: SourceConfig,
        store: Store,
        identity: Identity,
        filter_: Filter,
    ) -> None:
        self._database = database
        self._store = store
        self._identity = identity
        self._archive = source.after.prefix
        self._filter = filter_
        template = source.poll.done_file
        self._markers = Markers(template, store.prefix) if template else None

    def __call__(self, batch: Sequence[Chore]) -> list[Exception | None]:
        tasks, errors = self._tasks(batch), dict[int, Exception]()
        with ThreadPoolExecutor(_THREADS, "tpf-clear") as pool:
            outcomes = [pool.submit(self._clear, task) for task in tasks]
        gone = []
        for task, outcome in zip(tasks, outcomes, strict=True):
            try:
                if outcome.result():
                    gone.append(task.seen)
            except Exception as error:
                errors[task.chore] = error
        if gone:
            self._drop_shared_markers(seen.key for seen in gone)
            self._database.call(clearing.forget, batch[0].pipeline_id, gone)
        return [errors.get(chore.id) for chore in batch]

    def _tasks(self, batch: Sequence[Chore]) -> list[_Task]:
        """One for each key that a finished input was the last to be seen at."""
        finished = self._database.call(clearing.finished, batch)
        chores: dict[UUID, int] = {}
        admitted: dict[UUID, dict[str, Version]] = defaultdict(dict)
        for chore, (identity, _, objects) in sorted(finished.items()):
            chores.setdefault(identity, chore)
            admitted[identity] |= {v.key: v for v in decode_objects(objects or b"[]")}
        keys = [key for versions in admitted.values() for key in versions]
        return [
            _Task(chore, finished[chore].at, seen, admitted[seen.identity].get(seen.key))
            for seen in self._database.call(clearing.sighted, batch[0].pipeline_id, [*chores], keys)
            if (chore := chores.get(seen.identity, 0)) and seen.fingerprint != FORGOTTEN
        ]

    def _clear(self, task: _Task) -> bool:
        """Whether the object is gone. One that was replaced is left to the next poll."""
        store, key = self._store, task.seen.key
        if (entry := store.stat(key)) is None:
            return True
        try:
            if (version := self._version(task, entry)) is None:
                return False
            if self._archive is not None:
                name = self._filter.name_of(key)
                to = copy_key(self._archive, name, version, task.at, task.chore)
                with suppress(KeyTaken):  # The name is ours alone, so an earlier try copied it.
                    store.copy(version, to)
            # The marker goes first: left behind by a crash, it would vouch for the next version.
            if self._markers is not None and not self._markers.are_shared:
                marker = store.stat(self._markers.of(key)[0])
                if (now := store.stat(key)) is None or now.fingerprint == entry.fingerprint:
                    self._drop(marker)
            store.delete(version)
        except VersionGone:
            return store.stat(key) is None
        return True

    def _version(self, task: _Task, entry: Entry) -> Version | None:
        """What the key holds, if that is still the input that succeeded."""
        seen, admitted = task.seen, task.admitted
        if entry.fingerprint == seen.fingerprint:
            return admitted if admitted and not seen.duplicates else self._store.identify(entry)
        if admitted is None:
            return None
        now, identity_of = self._store.identify(entry), self._identity.of
        same = now.etag == admitted.etag and identity_of(now) == identity_of(admitted)
        return now if same else None

    def _drop_shared_markers(self, cleared: Iterable[str]) -> None:
        """Each stays until the last object that it could stand for has gone."""
        markers = self._markers
        if markers is None or not markers.are_shared:
            return
        keys = {marker for key in cleared for marker in markers.of(key)}
        idle = {key: found for key in keys if (found := self._store.stat(key))}
        for entry in self._store.list() if idle else ():
            if isinstance(entry, Entry) and not self._filter.why_not(entry):
                for key in markers.of(entry.key):
                    idle.pop(key, None)
                if not idle:
                    break
        for key, marker in idle.items():
            # An empty marker that was written anew during the listing has the same etag.
            if self._store.stat(key) == marker:
                self._drop(marker)

    def _drop(self, marker: Entry | None) -> None:
        if marker is not None:
            with suppress(VersionGone):
                self._store.delete(self._store.identify(marker))
