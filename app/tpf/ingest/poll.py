"""One look at a source: lists it, and admits what is new and ready, oldest first."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TypeVar
from uuid import UUID

from tpf.connectors.protocol import Entry, Skipped, Store, Version
from tpf.flow.bridges import threads
from tpf.ingest.entrances import Entrance, Rehearsal
from tpf.ingest.filters import Filter
from tpf.ingest.identity import Identity, encode_objects
from tpf.ingest.listing import Candidate, Listed, Listing, OwnTarget
from tpf.ingest.readiness import Readiness
from tpf.model.errors import NotReady, VersionGone
from tpf.pipeline.config.sources import SourceConfig
from tpf.store.admissions import Admission, Arrival, Sighting, Verdict
from tpf.store.database import Database

T = TypeVar("T")

_FIRST_BATCH = 50
_BATCH_BYTES = 4 << 20
"""Past this, what has been hashed does not wait for the next file to be."""
_DOWNLOADS = 8


@dataclass(slots=True)
class PollReport(Listed):
    resent: int = 0
    """Objects that were written again, and are the same input as before."""
    admitted: list[UUID] = field(default_factory=list)
    held: dict[str, str] = field(default_factory=dict)
    """What is new and not ready, with the reason."""
    settles_in: float | None = None
    """Seconds until everything that is settling will have, if it holds still."""

    def add(self, answers: Sequence[Admission]) -> None:
        for verdict, execution_id in answers:
            if verdict is Verdict.DUPLICATE:
                self.resent += 1
            elif execution_id is None:
                self.known += 1
            elif execution_id not in self.admitted[-1:]:
                self.admitted.append(execution_id)


@dataclass(frozen=True, slots=True)
class Source:
    """A pipeline's source, opened."""

    pipeline: str
    pipeline_id: int
    name: str
    config: SourceConfig
    store: Store
    own_targets: Mapping[str, OwnTarget]
    own_folders: Mapping[str, str]
    retain: Callable[[Store, Version], None] | None = None


class Ingest:
    """Admits each object alone. Blocks, and serves one poll at a time."""

    def __init__(self, database: Database, source: Source, only: Collection[str] = ()) -> None:
        config = source.config
        self.store = store = source.store
        self.filter = Filter(config, store.prefix, source.own_folders, only)
        self.identity = Identity(source.pipeline, source.name, store, config.identity.fields)
        self.entrance = Entrance()
        self._database = database
        self._source = source
        self._config = config.poll
        self._clears = config.after.strategy != "none"
        self._readiness = Readiness(store, config.poll)
        self._listing = Listing(
            database, source.pipeline_id, store, self.filter, source.own_targets
        )

    def poll(self, limit: int | None = None) -> PollReport:
        report = PollReport()
        ready = self._ready(self._listing.changed(report), report)
        limit = self._config.max_files if limit is None else limit
        writing: Future[list[Admission]] | None = None
        batch: list[tuple[Version, Sighting]] = []
        # Batches start small, so that workers start soon, and the next is hashed while the last
        # is written. A cap needs each verdict in time.
        size, hashed = min(_FIRST_BATCH, self._config.batch_size), 0
        for pinned in self._pinned(ready if limit != 0 else (), report):
            batch.append(pinned)
            hashed += pinned[0].size * self.store.hashes
            is_full = len(batch) == size or hashed > _BATCH_BYTES
            if is_full or len(batch) + len(report.admitted) == limit:
                report.add(writing.result() if writing else ())
                writing, batch = self._admit([self._arrival(*each) for each in batch]), []
                size, hashed = min(2 * size, self._config.batch_size), 0
                if limit is not None:
                    report.add(writing.result())
                    writing = None
                    if len(report.admitted) >= limit:
                        break
        report.add(writing.result() if writing else ())
        if batch:
            report.add(self._admit([self._arrival(*each) for each in batch]).result())
        return report

    def look_at(self, entry: Entry, rehearsal: Rehearsal) -> PollReport:
        """What a poll would make of this object once it has held still. Spends this `Ingest`."""
        self.entrance = rehearsal
        self._config = self._config.model_copy(update={"settle": 0, "max_files": None})
        self._listing.entries = lambda: self._around(entry)
        return self.poll()

    def _around(self, entry: Entry) -> Iterable[Entry | Skipped]:
        """The objects that have a say in this one's admission."""
        return [entry]

    def _ready(self, candidates: Sequence[Candidate], report: PollReport) -> list[Candidate]:
        self._readiness.begin_poll({candidate.entry.key for candidate in candidates})
        ready, settle = [], self._config.settle
        for candidate in candidates:
            entry = candidate.entry
            wait = settle - self._readiness.still_for(entry)
            if reason := self._readiness.missing_marker(entry, bool(candidate.previous)):
                report.held[entry.key] = reason
            elif wait > 0:
                report.held[entry.key] = f"it must hold still for {settle:g} s"
                report.settles_in = max(wait, report.settles_in or 0)
            else:
                ready.append(candidate)
        return ready

    def _pinned(
        self, ready: Sequence[Candidate], report: PollReport
    ) -> Iterator[tuple[Version, Sighting]]:
        store, retain = self.store, self._source.retain if self.entrance.starts_work else None
        largest = self._source.config.payload.max_bytes

        def pin(candidate: Candidate) -> Version | str:
            """The version, or why it is held."""
            entry, previous = candidate
            try:
                # An old listing must not pass for an earlier version that has come back.
                if previous is not None and not store.hashes:
                    now = store.stat(entry.key)
                    if now is None or now.etag != entry.etag:
                        raise VersionGone
                version = store.identify(entry)
                if retain is not None and (largest is None or version.size <= largest):
                    retain(store, version)
            except NotReady as error:
                return str(error)
            except VersionGone:
                return "it changed or vanished while it was being looked at"
            return version

        downloads = store.provider != "filesystem" and (store.hashes or retain is not None)
        pinned = _map_ahead(pin, ready) if downloads else map(pin, ready)
        for (entry, previous), found in zip(ready, pinned, strict=True):
            if isinstance(found, str):
                report.held[entry.key] = found
            else:
                yield found, Sighting(entry.key, entry.fingerprint, previous)

    def _arrival(self, version: Version, sighting: Sighting) -> Arrival:
        objects = encode_objects([version])
        return Arrival(self.identity.of(version), version.key, objects, None, [sighting])

    def _admit(self, batch: list[Arrival]) -> Future[list[Admission]]:
        database, pipeline_id = self._database, self._source.pipeline_id
        return database.start(database.run(self.entrance.admit, pipeline_id, batch, self._clears))


def _map_ahead(function: Callable[[Candidate], T], items: Iterable[Candidate]) -> Iterator[T]:
    """As `map`, with a few calls under way at once."""
    running: deque[Future[T]] = deque()
    try:
        for item in items:
            running.append(threads.submit(function, item))
            if len(running) == _DOWNLOADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.exception()
