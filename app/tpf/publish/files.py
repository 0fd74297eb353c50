"""Publishes the files that a step returns, in rounds, while its execution still runs."""

import mimetypes
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO
from weakref import WeakKeyDictionary

from tpf.flow.scope import Scope
from tpf.model.claim import Claim
from tpf.payloads.errors import check_size
from tpf.publish.naming import Template
from tpf.publish.publisher import Publisher
from tpf.publish.target import INTERIM, Output, Publication, Target, new_round
from tpf.store import file_rounds, publications
from tpf.store.database import Database

_CHUNK = 1 << 20

_turns: WeakKeyDictionary[Scope, threading.Lock] = WeakKeyDictionary()
"""An execution has one round open at a time, however many of its steps return files."""
_turns_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class FileLayout:
    target: Target
    template: Template
    max_bytes: int | None
    stretch: int
    """How many awaits precede the step. The steps between two awaits are rerun together."""

    def family(self, claim: Claim) -> str:
        return f"{self.target.name}/files{self.stretch}:{self.template.period(claim)}"


@dataclass(slots=True, eq=False)
class StagedFile:
    output: Output
    """Once it is published, it has the key that it was given in the end."""
    notes: list[int]


class FileRounds:
    """One step's files in one run. Calls block; `stage` may come from many threads."""

    def __init__(
        self,
        database: Database,
        publisher: Publisher,
        layout: FileLayout,
        scope: Scope,
        source: str,
    ) -> None:
        self._database = database
        self._publisher = publisher
        self._layout = layout
        self._scope = scope
        self._source = source
        self._family = layout.family(scope.claim)
        self._outdated_round = new_round()
        self._unpublished: set[StagedFile] = set()
        with _turns_lock:
            self._turn = _turns.setdefault(scope, threading.Lock())

    def stage(self, name: str, file: IO[bytes]) -> StagedFile:
        layout, claim = self._layout, self._scope.claim
        check_size(name, os.fstat(file.fileno()).st_size, layout.max_bytes)
        key = layout.template.render(claim, self._source, fileName=name)
        kind = layout.target.config.payload.content_type or mimetypes.guess_type(f"/{name}")[0]
        alone = Publication(claim, self._outdated_round)
        draft = self._publisher.draft(alone, layout.target, key, self._family, kind)
        try:
            while chunk := file.read(_CHUNK):
                self._scope.check()
                draft.write(chunk)
                check_size(name, draft.size, layout.max_bytes)
            draft.items = 1
            staged = StagedFile(draft.finish({}), alone.notes)
        except BaseException:
            draft.abort()
            self._publisher.discard((), alone.notes)
            raise
        self._unpublished.add(staged)
        return staged

    def publish(self, files: Sequence[StagedFile], step: int) -> None:
        claim = self._scope.claim
        publication = Publication(claim, new_round() + INTERIM, completes=False)
        if not claim.outdated:
            publication.families.append(self._family)
        for position, file in enumerate(files, 1):
            publication.outputs.append(file.output._replace(position=position))
            publication.notes += file.notes
        self._publisher.look_ahead(publication)
        self._run(publication, files, step)
        for file, output in zip(files, publication.outputs, strict=True):
            file.output = output

    def retire_leftovers(self, layouts: Sequence[FileLayout], step: int) -> None:
        """Moves aside what earlier runs and versions published there, and this run did not."""
        claim = self._scope.claim
        families = list({layout.family(claim) for layout in layouts})
        if not claim.outdated and self._database.call(file_rounds.has_leftovers, claim, families):
            self._run(Publication(claim, new_round() + INTERIM, families=families), (), step)

    def discard_unpublished(self) -> None:
        files = list(self._unpublished)
        notes = [note for file in files for note in file.notes]
        self._publisher.discard([file.output for file in files], notes)

    def _run(self, publication: Publication, files: Sequence[StagedFile], step: int) -> None:
        with self._turn:
            # A round that failed may still be open, and only the next run can finish it.
            self._scope.check()
            self._unpublished.difference_update(files)
            try:
                self._database.start(self._round(publication)).result()
            except Exception as error:
                raise self._scope.stop(error, step) from error

    async def _round(self, publication: Publication) -> None:
        await self._publisher.publish(publication, None)
        await self._database.insist(publications.close_round, publication.claim, publication.round)
