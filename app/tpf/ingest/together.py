"""Admits several objects as one input: a bundle of named members, or a batch of what is new."""

import time
from collections.abc import Iterable, Sequence
from itertools import islice
from uuid import UUID

from tpf.connectors.protocol import Entry, Skipped
from tpf.ingest.identity import decode_objects, encode_objects
from tpf.ingest.listing import Candidate, Listed
from tpf.ingest.poll import Ingest, PollReport, Source
from tpf.store import admissions, batches
from tpf.store.admissions import Arrival
from tpf.store.database import Database, Tx

_PATIENCE = 3
"""The settle periods for which a batch waits for other files that are still settling."""


class _Together(Ingest):
    def _look(self, report: PollReport, unchanged: list[Entry] | None = None) -> list[Candidate]:
        """What is new and ready."""
        changed = self._listing.changed(report, unchanged)
        ready = self._ready(changed, report)
        if ready and self._config.done_file:
            # A listing can miss what was written just before the marker, so list once more.
            now = set(self._listing.changed(Listed())).difference(changed)
            if any(not self._readiness.missing_marker(c.entry, bool(c.previous)) for c in now):
                report.settles_in = max(report.settles_in or 0, 0.1)
                return _hold(ready, "others are still arriving", report)
        return ready


def _hold(ready: Sequence[Candidate], reason: str, report: PollReport) -> list[Candidate]:
    for candidate in ready:
        report.held.setdefault(candidate.entry.key, reason)
    return []


class BundleIngest(_Together):
    """Its source key is its first member's, so a corrected bundle replaces its own outputs."""

    def __init__(self, database: Database, source: Source, names: Sequence[str]) -> None:
        super().__init__(database, source, names)
        self._names = list(dict.fromkeys(names))

    def poll(self, limit: int | None = None) -> PollReport:
        report, unchanged = PollReport(), list[Entry]()
        if not (ready := self._look(report, unchanged)):
            return report
        name_of = self.filter.name_of
        members = {name_of(e.key): Candidate(e, e.fingerprint) for e in unchanged}
        members |= {name_of(candidate.entry.key): candidate for candidate in ready}
        if len(members) == len(self._names):
            pinned = sorted(self._pinned(list(members.values()), report))
            members = {name_of(version.key): members[name_of(version.key)] for version, _ in pinned}
        if missing := [name for name in self._names if name not in members]:
            _hold(ready, f"its bundle waits for {', '.join(missing)}", report)
            return report
        versions, seen = zip(*pinned, strict=True)
        source_key = members[self._names[0]].entry.key
        bundle = Arrival(
            self.identity.of(*versions), source_key, encode_objects(versions), None, seen
        )
        report.add(self._admit([bundle]).result())
        return report

    def _around(self, entry: Entry) -> Iterable[Entry | Skipped]:
        return self.store.list()


class BatchIngest(_Together):
    """Each batch has a source key of its own, so that none replaces another's outputs."""

    def poll(self, limit: int | None = None) -> PollReport:
        report = PollReport()
        ready = self._look(report)
        if ready and report.settles_in is not None:
            longest = max(self._readiness.still_for(candidate.entry) for candidate in ready)
            if longest < _PATIENCE * self._config.settle:
                ready = _hold(ready, "its batch waits for others to hold still", report)
        limit = self._config.max_files if limit is None else limit
        pinned = self._pinned(ready, report)
        admit, pipeline_id = self.entrance.admit_together, self._source.pipeline_id
        # Under a cap, a page of duplicates must not keep what is new waiting.
        while not report.admitted and (page := list(islice(pinned, limit))):
            members = [self._arrival(*member) for member in page]
            if self.entrance.starts_work and self._database.call(self._release, members):
                self._readiness.begin_poll(())  # They all settle together.
                return self.poll(limit)
            report.add(self._database.call(admit, pipeline_id, members, self._join, self._clears))
        if report.admitted:
            report.settles_in = None
        return report

    async def _release(self, tx: Tx, members: Sequence[Arrival]) -> bool:
        """A corrected object takes the rest of its unfinished batch along, unless that can still
        run from retained copies, which may be the only ones."""
        resent = [each for each in members if each.sightings[0].previous]
        if not resent or self._source.retain:
            return False
        pipeline_id = self._source.pipeline_id
        ended = await batches.supersede(tx, pipeline_id, resent)
        for identity, objects in ended.items():
            keys = [version.key for version in decode_objects(objects)]
            await admissions.forget(tx, pipeline_id, identity, keys)
        return bool(ended)

    def _join(self, batch_id: UUID, members: Sequence[Arrival]) -> Arrival:
        versions = sorted(v for member in members for v in decode_objects(member.objects or b""))
        name = f"batch-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{batch_id.hex[-8:]}"
        return Arrival(batch_id, self.store.prefix + name, encode_objects(versions))
