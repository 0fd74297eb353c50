"""Admits a process's standard input once, as a new input whatever its bytes."""

from uuid import UUID

from tpf.connectors.protocol import Entry
from tpf.connectors.stdio import has_input
from tpf.ingest.identity import encode_objects
from tpf.ingest.poll import Ingest, PollReport, Source
from tpf.store.admissions import Arrival
from tpf.store.database import Database


class StdinIngest(Ingest):
    def __init__(self, database: Database, source: Source, identity: UUID) -> None:
        super().__init__(database, source)
        self._identity = identity
        self._is_due = has_input()

    def poll(self, limit: int | None = None) -> PollReport:
        report = PollReport()
        for entry in self.store.list() if self._is_due else ():
            assert isinstance(entry, Entry)
            version = self.store.identify(entry)
            body = b"".join(self.store.read(version))
            arrival = Arrival(self._identity, version.key, encode_objects([version]), body)
            report.listed = 1
            report.add(self._admit([arrival]).result())
        self._is_due = False
        return report
