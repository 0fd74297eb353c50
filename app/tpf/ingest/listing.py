"""Lists a source, and picks out the objects that changed since they were last looked at."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from tpf.connectors.protocol import Entry, Skipped, Store
from tpf.ingest.filters import Filter
from tpf.store import publications, sightings
from tpf.store.database import Database

LONGEST_KEY = 2000
OWN_OUTPUT = "it is this pipeline's own output"
_PAGE = 5000


class Candidate(NamedTuple):
    entry: Entry
    previous: str | None
    """The fingerprint that the key had when it was last admitted."""


class OwnTarget(NamedTuple):
    key_there: Callable[[str], str | None]
    """The key that an object of the source has in the target."""
    holds: Callable[[str, Entry], bool] | None
    """Where the two may be on different servers: whether that key is this very object."""


@dataclass(slots=True)
class Listed:
    listed: int = 0
    """Objects that passed the filter."""
    known: int = 0
    """Those that are unchanged since an earlier poll."""
    filtered: Counter[str] = field(default_factory=Counter)
    skipped: dict[str, str] = field(default_factory=dict)
    """What the store could not offer, with the reason."""
    own_outputs: set[str] = field(default_factory=set)


class Listing:
    """Remembers a hash of each unchanged entry, so that a quiet poll asks the database nothing
    per object."""

    def __init__(
        self,
        database: Database,
        pipeline_id: int,
        store: Store,
        filter_: Filter,
        own_targets: Mapping[str, OwnTarget],
    ) -> None:
        self._database = database
        self._pipeline_id = pipeline_id
        self.entries: Callable[[], Iterable[Entry | Skipped]] = lambda: store.list()
        self._filter = filter_
        self._own_targets = own_targets
        self._unchanged: set[int] = set()
        self._revision: int | None = None

    def changed(self, report: Listed, unchanged: list[Entry] | None = None) -> list[Candidate]:
        """Oldest first. The other entries that pass the filter are added to `unchanged`."""
        database, pipeline_id = self._database, self._pipeline_id
        revisions = database.single(sightings.revised, pipeline_id, self._revision)
        revision, revised = database.start(revisions).result()
        candidates: dict[str, Candidate] = {}
        recalled: list[int] = []
        confirmed: list[int] = []
        pending: deque[tuple[list[Entry], Future[dict[int, str | None]]]] = deque()

        def collect() -> None:
            page, answer = pending.popleft()
            changed = answer.result()
            for index, entry in enumerate(page):
                if index in changed:
                    candidates[entry.key] = Candidate(entry, changed[index])
                else:
                    confirmed.append(hash(entry))
                    if unchanged is not None:
                        unchanged.append(entry)

        # The next page is listed while the database compares the last.
        remembered = self._unchanged if unchanged is None else set()
        for page in self._pages(report, remembered, revised, recalled):
            keys, fingerprints = [e.key for e in page], [e.fingerprint for e in page]
            asking = database.single(sightings.changed, pipeline_id, keys, fingerprints)
            pending.append((page, database.start(asking)))
            if len(pending) > 2:
                collect()
        while pending:
            collect()
        if revised or len(recalled) != len(remembered):
            remembered = set(recalled)
        remembered.update(confirmed)
        self._unchanged, self._revision = remembered, revision
        self._drop_own_outputs(candidates, report)
        report.known = len(remembered)
        report.listed = len(remembered) + len(candidates)
        return sorted(candidates.values(), key=lambda c: (c.entry.modified, c.entry.key))

    def _pages(
        self, report: Listed, remembered: set[int], revised: set[str], recalled: list[int]
    ) -> Iterator[list[Entry]]:
        page: list[Entry] = []
        why_not, recall = self._filter.why_not, recalled.append
        for entry in self.entries():
            if (mark := hash(entry)) in remembered and entry[0] not in revised:
                recall(mark)
            elif isinstance(entry, Skipped):
                report.skipped[entry.key] = entry.reason
            elif reason := why_not(entry):
                report.filtered[reason] += 1
            elif "\0" in entry.key or (
                len(entry.key) * 4 > LONGEST_KEY and len(entry.key.encode()) > LONGEST_KEY
            ):
                report.skipped[entry.key] = f"its key has a NUL or over {LONGEST_KEY} bytes"
            else:
                page.append(entry)
                if len(page) == _PAGE:
                    yield page
                    page = []
        if page:
            yield page

    def _drop_own_outputs(self, candidates: dict[str, Candidate], report: Listed) -> None:
        for target, (key_there, holds) in self._own_targets.items():
            if keys := {there: key for key in candidates if (there := key_there(key))}:
                for own in self._database.call(
                    publications.published_keys, self._pipeline_id, target, list(keys)
                ):
                    if holds is None or holds(own, candidates[keys[own]].entry):
                        del candidates[keys[own]]
                        report.filtered[OWN_OUTPUT] += 1
                        report.own_outputs.add(keys[own])
