"""One look at a source: lists it, and admits what is new and ready, oldest first."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from tpf.connectors.protocol import Entry, Skipped, Store
from tpf.ingest.filters import Filter
from tpf.ingest.identity import Identity, encode_objects
from tpf.ingest.readiness import Readiness
from tpf.model.errors import NotReady, VersionGone
from tpf.pipeline.config.sources import SourceConfig
from tpf.store import admissions, publications
from tpf.store.admissions import Admission, Arrival, Sighting, Verdict
from tpf.store.database import Database

LONGEST_KEY = 2000
_LISTING_PAGE = 5000


class Candidate(NamedTuple):
    entry: Entry
    previous: str | None
    """The fingerprint that the key had when it was last admitted."""


@dataclass(slots=True)
class PollReport:
    listed: int = 0
    """Objects that passed the filter."""
    known: int = 0
    """Those that are unchanged since an earlier poll."""
    resent: int = 0
    """Those that were written again, and are the same input as before."""
    admitted: list[UUID] = field(default_factory=list)
    filtered: Counter[str] = field(default_factory=Counter)
    skipped: dict[str, str] = field(default_factory=dict)
    """What the store could not offer, with the reason."""
    held: dict[str, str] = field(default_factory=dict)
    """What is new and not ready, with the reason."""
    settles_in: float | None = None
    """Seconds until everything that is settling will have, if it holds still."""


class Ingest:
    """Blocks, so it runs on a thread. One instance serves one poll at a time."""

    def __init__(
        self,
        database: Database,
        pipeline: str,
        pipeline_id: int,
        source_name: str,
        source: SourceConfig,
        store: Store,
        own_targets: Mapping[str, Callable[[str], str | None]],
    ) -> None:
        """`own_targets` maps a source key to the key that the same object has in each target."""
        self.store = store
        self.filter = Filter(source, store.prefix)
        self.identity = Identity(pipeline, source_name, store, source.identity.fields)
        self._database = database
        self._pipeline_id = pipeline_id
        self._config = source.poll
        self._readiness = Readiness(store, source.poll)
        self._own_targets = own_targets

    def poll(self, limit: int | None = None) -> PollReport:
        report = PollReport()
        candidates = self._without_own_outputs(self._new(report), report)
        candidates.sort(key=lambda candidate: (candidate.entry.modified, candidate.entry.key))
        ready = self._ready(candidates, report)
        limit = self._config.max_files if limit is None else limit
        writing: Future[list[Admission]] | None = None
        batch: list[Arrival] = []
        # The next batch is hashed while the last is written. A cap needs each verdict in time.
        for arrival in self._arrivals(ready, report):
            if limit is not None and len(report.admitted) >= limit:
                break
            batch.append(arrival)
            room = self._config.batch_size if limit is None else limit - len(report.admitted)
            if len(batch) >= min(room, self._config.batch_size):
                self._tally(writing, report)
                writing, batch = self._admit(batch), []
                if limit is not None:
                    self._tally(writing, report)
                    writing = None
        self._tally(writing, report)
        if batch:
            self._tally(self._admit(batch), report)
        return report

    def _new(self, report: PollReport) -> list[Candidate]:
        """Lists the next page while the database compares the last."""
        candidates: list[Candidate] = []
        pending: list[tuple[list[Entry], Future[list[tuple[int, str | None]]]]] = []

        def collect() -> None:
            entries, answer = pending.pop(0)
            changed = answer.result()
            candidates.extend([Candidate(entries[index], stored) for index, stored in changed])
            report.listed += len(entries)
            report.known += len(entries) - len(changed)

        for page in self._pages(report):
            keys, fingerprints = [e.key for e in page], [e.fingerprint for e in page]
            asking = self._database.run(admissions.changed, self._pipeline_id, keys, fingerprints)
            pending.append((page, self._database.start(asking)))
            if len(pending) > 2:
                collect()
        while pending:
            collect()
        return list({candidate.entry.key: candidate for candidate in candidates}.values())

    def _pages(self, report: PollReport) -> Iterator[list[Entry]]:
        page: list[Entry] = []
        why_not = self.filter.why_not
        for entry in self.store.list():
            if isinstance(entry, Skipped):
                report.skipped[entry.key] = entry.reason
            elif reason := why_not(entry):
                report.filtered[reason] += 1
            elif "\0" in entry.key or (
                len(entry.key) * 4 > LONGEST_KEY and len(entry.key.encode()) > LONGEST_KEY
            ):
                report.skipped[entry.key] = f"its key has a NUL or over {LONGEST_KEY} bytes"
            else:
                page.append(entry)
                if len(page) == _LISTING_PAGE:
                    yield page
                    page = []
        if page:
            yield page

    def _without_own_outputs(
        self, candidates: list[Candidate], report: PollReport
    ) -> list[Candidate]:
        for target, key_there in self._own_targets.items():
            keys = {there: c.entry.key for c in candidates if (there := key_there(c.entry.key))}
            if keys and (
                found := self._database.call(
                    publications.published_keys, self._pipeline_id, target, list(keys)
                )
            ):
                own = {keys[key] for key in found}
                candidates = [c for c in candidates if c.entry.key not in own]
                report.listed -= len(own)
                report.filtered["it is this pipeline's own output"] += len(own)
        return candidates

    def _ready(self, candidates: Sequence[Candidate], report: PollReport) -> list[Candidate]:
        self._readiness.begin_poll({candidate.entry.key for candidate in candidates})
        ready = []
        for candidate in candidates:
            entry = candidate.entry
            wait = self._readiness.settles_in(entry)
            if reason := self._readiness.missing_marker(entry, bool(candidate.previous)):
                report.held[entry.key] = reason
            elif wait:
                report.held[entry.key] = f"it must hold still for {self._config.settle:g} s"
                report.settles_in = max(wait, report.settles_in or 0)
            else:
                ready.append(candidate)
        return ready

    def _arrivals(self, ready: Sequence[Candidate], report: PollReport) -> Iterator[Arrival]:
        store = self.store
        for entry, previous in ready:
            try:
                # An old listing must not pass for an earlier version that has come back.
                if previous and not store.hashes:
                    now = store.stat(entry.key)
                    if now is None or now.etag != entry.etag:
                        raise VersionGone
                version = store.identify(entry)
            except NotReady as error:
                report.held[entry.key] = str(error)
            except VersionGone:
                report.held[entry.key] = "it changed or vanished while it was being looked at"
            else:
                yield Arrival(
                    self.identity.of(version),
                    entry.key,
                    encode_objects([version]),
                    None,
                    [Sighting(entry.key, entry.fingerprint, previous)],
                )

    def _admit(self, batch: list[Arrival]) -> Future[list[Admission]]:
        return self._database.start(self._database.run(admissions.admit, self._pipeline_id, batch))

    @staticmethod
    def _tally(writing: Future[list[Admission]] | None, report: PollReport) -> None:
        for verdict, execution_id in writing.result() if writing else ():
            if verdict is Verdict.DUPLICATE:
                report.resent += 1
            elif execution_id is None:
                report.known += 1
            else:
                report.admitted.append(execution_id)
