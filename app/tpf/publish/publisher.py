"""The two phases of publishing: reserve the keys under the fence, then make the outputs visible.

Small publications to free keys, which is nearly all of them, go through both phases in batches.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from uuid import UUID, uuid4

from tpf.connectors.protocol import Staged
from tpf.flow.bridges import in_thread
from tpf.flow.group_commit import GroupCommit
from tpf.flow.spool import PAGE
from tpf.model.claim import Claim
from tpf.model.errors import PermanentError, RetryAfter
from tpf.publish.delivery import Delivery, NotStaged, conflict
from tpf.publish.litter import Litter
from tpf.publish.naming import REPLACED
from tpf.publish.target import MANIFEST, Draft, Output, Publication, Target, new_outputs
from tpf.store import publications, staging
from tpf.store.database import Database
from tpf.store.publications import Busy, Holder, Outdated, Reservation, Row
from tpf.telemetry import metrics

_BATCHED_OUTPUTS = 50
_BUSY_SECONDS = 5


class Publisher:
    def __init__(
        self,
        database: Database,
        worker_id: UUID,
        pipeline: str,
        pipeline_id: int,
        targets: Mapping[str, Target],
        litter: Litter | None = None,
    ) -> None:
        self.targets = targets
        self.litter = Litter(pipeline) if litter is None else litter
        self._pipeline = pipeline
        self._database = database
        self._worker_id = worker_id
        self._tag = worker_id.hex
        self._pipeline_id = pipeline_id
        self._labels = {
            name: {"pipeline": pipeline, "target": name, "provider": target.store.provider}
            for name, target in targets.items()
        }
        self._reserving = GroupCommit(self._reserve_batch, limit=500)
        self._committing = GroupCommit(self._commit_batch, limit=500)

    @property
    def littered(self) -> bool:
        """Whether staging may have been left behind, for a sweep to find."""
        return bool(self.litter)

    def with_target(self, target: Target) -> "Publisher":
        """Another publisher, which has this target too, or in place of the one of its name."""
        targets = {**self.targets, target.name: target}
        owner = (self._worker_id, self._pipeline, self._pipeline_id)
        return Publisher(self._database, *owner, targets, self.litter)

    def draft(
        self, publication: Publication, target: Target, key: str, family: str, kind: str | None
    ) -> Draft:
        def record(note: str) -> None:
            arguments = (self._worker_id, publication.claim, target.name, note)
            publication.notes.append(self._database.call(staging.note, *arguments))

        return Draft(publication, target, key, family, kind, self._tag, record)

    def look_ahead(self, publication: Publication) -> None:
        """Blocks. With several outputs, a taken key must be found before any becomes visible."""
        if len(publication.outputs) > 1:
            self._refuse_file_as_folder(publication)
        if 1 < len(publication.outputs) <= _BATCHED_OUTPUTS:
            publication.contested = any(
                self.targets[output.target].store.stat(output.staged.key)
                for output in publication.outputs
            )

    def _refuse_file_as_folder(self, publication: Publication) -> None:
        folders: set[tuple[str, str]] = set()
        for output in publication.outputs:
            folder = output.staged.key if self.targets[output.target].store.hashes else ""
            while folder := folder.rpartition("/")[0]:
                folders.add((output.target, folder))
        for output in publication.outputs if folders else ():
            if (output.target, output.staged.key) in folders:
                address = self.targets[output.target].store.address(output.staged.key)
                raise conflict(f"{address} would have to be both an output and a folder of others.")

    def discard(self, outputs: Iterable[Output], notes: Collection[int] = ()) -> None:
        """Blocks, and never raises. What cannot be destroyed now is destroyed later, and so is
        whatever else the notes lead to, unless an open round needs it."""
        try:
            self._destroy(outputs)
        except Exception:
            self.litter.add(partial(self._destroy, outputs))
        if notes:
            self.litter.add(partial(self.sweep, self._worker_id, frozenset(notes)))

    def _destroy(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            self.targets[output.target].store.discard(output.staged)

    async def withdraw(self, publication: Publication) -> None:
        """Destroys staging that was never reserved."""
        await in_thread(self.discard, publication.outputs, publication.notes)

    async def publish_plain(self, batch: Sequence[Publication]) -> list[bool]:
        """Publishes together those that are small and whose keys are free, and says which that
        were. Each of the others must then be given to `publish`."""
        started = time.monotonic()
        plain = [p for p in batch if len(p.outputs) <= _BATCHED_OUTPUTS and not p.contested]
        for publication, free in zip(plain, await self._reserving.submit_all(plain), strict=True):
            publication.reserved = free is True
            publication.contested = True
        await self._committing.submit_all([p for p in plain if p.reserved])
        done = [p.visible is not None and len(p.visible) == len(p.outputs) for p in batch]
        await self._wind_up(list(compress(batch, done)), started)
        return done

    async def publish(self, publication: Publication, totals: str | None = None) -> None:
        """Takes charge of the staging: afterwards it is visible, recorded or destroyed."""
        publication.totals = totals or publication.totals
        if not publication.contested and (await self.publish_plain([publication]))[0]:
            return
        started, were_free = time.monotonic(), publication.reserved
        try:
            try:
                if not were_free:
                    await self._reserve(publication)
            except Exception:
                # An answer may have been lost, and then a successor needs the staging.
                arguments = (publication.claim.id, publication.round)
                if not await self._database.insist(publications.is_reserved, *arguments):
                    await self.withdraw(publication)
                raise
            await self._deliver(publication, check=not were_free)
        except Exception:
            unrecorded = [output for output in publication.outputs if not output.staged.handle]
            await in_thread(self.discard, unrecorded, publication.notes)
            for name in {output.target for output in publication.outputs}:
                metrics.count("object_publish_failed", **self._labels[name])
            raise
        await self._wind_up([publication], started)

    async def recorded(self, claim: Claim) -> Publication:
        """The round that an earlier run reserved and did not finish."""
        assert claim.publishing is not None
        publication, after = Publication(claim, claim.publishing), 0
        while rows := await self._database.run(
            publications.rows_of, claim.id, claim.publishing, after, PAGE
        ):
            after = rows[-1].position
            for row in rows:
                if row.target not in self.targets:
                    raise PermanentError(
                        f'It was publishing to the target "{row.target}", which the pipeline no '
                        "longer has. Restore the target, then retry."
                    )
                publication.outputs.append(Output.from_row(row))
        return publication

    async def finish(self, publication: Publication) -> None:
        started = time.monotonic()
        await self._deliver(publication, check=False)
        await self._wind_up([publication], started)

    async def close_interim(self, claim: Claim) -> None:
        """Finishes the round of files in which an earlier run stopped."""
        publication = await self.recorded(claim)
        with suppress(NotStaged):
            await self.finish(publication)
        await self._database.insist(publications.close_round, claim, publication.round)

    def sweep(self, worker_id: UUID, only: Collection[int] | None = None) -> None:
        """Blocks. Removes what a worker staged and no publication needs: all that a dead one
        left, or what some of a live one's notes lead to."""
        for name, target in self.targets.items():
            notes, keep = self._database.call(staging.left_by, worker_id, self._pipeline_id, name)
            if only is None:
                target.store.sweep(worker_id.hex, list(notes.values()), keep)
            elif notes := {id_: note for id_, note in notes.items() if id_ in only}:
                target.store.sweep(uuid4().hex, list(notes.values()), keep)  # Nobody's tag.
            self._database.call(staging.forget, list(notes))

    async def _deliver(self, publication: Publication, *, check: bool) -> None:
        delivery = Delivery(self._database, self.targets, publication, self.discard)
        done = frozenset(publication.visible or ())
        await in_thread(partial(delivery.run, check_first=check, done=done))

    async def _reserve(self, publication: Publication) -> None:
        for page in publication.outputs.pages():
            await in_thread(self._persist, page)
        patience = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                await self._database.insist(
                    publications.reserve,
                    _reservation(publication),
                    lambda: ([o.row() for o in page] for page in publication.outputs.pages()),
                    partial(self._may_take, publication.claim),
                )
                return
            except Busy:
                if time.monotonic() > patience:
                    raise RetryAfter(5, "Another execution is publishing to its keys.") from None
                await asyncio.sleep(0.05)
            except Outdated:
                await self._step_aside(publication)

    def _may_take(self, claim: Claim, row: Row, holder: Holder) -> None:
        target = self.targets[row.target]
        address = target.store.address(row.key)
        # A rerun replaces its own files, but not those of the steps before an await.
        is_rerun = holder.fence != claim.fence and holder.family == row.family
        if holder.execution_id == claim.id and not is_rerun:
            raise conflict(
                f"Two outputs of this execution would both be {address}. "
                "Use a key template that keeps them apart."
            )
        if target.on_conflict == "overwrite" or holder.execution_id == claim.id:
            return
        if holder.owner != claim.source_key:
            raise conflict(
                f"{address} belongs to the source {holder.owner}. Use a naming.keyTemplate that "
                "keeps sources apart, such as one with {sourceStem}."
            )
        if target.on_conflict == "fail":
            raise conflict(f"{address} was published before, and the target has onConflict: fail.")
        if holder.arrival > claim.arrival:
            raise Outdated

    async def _step_aside(self, publication: Publication) -> None:
        """The latest version holds the keys, so these outputs go straight under `.replaced/`."""
        await self._database.insist(publications.set_flag, publication.claim, "outdated")
        if any(output.staged.key_is_fixed for output in publication.outputs):
            raise RetryAfter(0, "A later version of its source has published already.")
        moved = new_outputs()
        for output in publication.outputs:
            target = self.targets[output.target]
            output.staged.key = target.aside(output.staged.key, publication.round)
            moved.append(output._replace(family=REPLACED))
        publication.outputs = moved
        publication.families.clear()

    def _persist(self, outputs: Iterable[Output]) -> None:
        by_target: dict[str, list[Staged]] = defaultdict(list)
        for output in outputs:
            by_target[output.target].append(output.staged)
        for name, staged in by_target.items():
            self.targets[name].store.persist(staged)

    async def _reserve_batch(self, batch: list[Publication]) -> list[bool]:
        await in_thread(self._persist, [o for p in batch for o in p.outputs])
        rows = [(_reservation(p), [o.row() for o in p.outputs]) for p in batch]
        return await self._database.insist(publications.reserve_free, self._pipeline_id, rows)

    async def _commit_batch(self, batch: list[Publication]) -> list[None]:
        await in_thread(self._commit_to_free_keys, batch)
        return [None] * len(batch)

    def _commit_to_free_keys(self, batch: Sequence[Publication]) -> None:
        """`Delivery` sees to what fails here, and to manifests."""
        by_target: dict[str, list[tuple[set[int], Output]]] = defaultdict(list)
        for publication in batch:
            visible = publication.visible = publication.visible or set()
            for output in publication.outputs:
                if output.items != MANIFEST and output.position not in visible:
                    by_target[output.target].append((visible, output))
        for name, writes in by_target.items():
            errors = self.targets[name].store.commit([(o.staged, None) for _, o in writes])
            for (visible, output), error in zip(writes, errors, strict=True):
                if error is None:
                    visible.add(output.position)

    async def _wind_up(self, published: Sequence[Publication], started: float) -> None:
        if notes := [note for publication in published for note in publication.notes]:
            await self._database.insist(staging.forget, notes)
        seconds = time.monotonic() - started
        sums = {name: [0, 0, 0] for name in self.targets}
        for publication in published:
            for output in publication.outputs:
                figures = sums[output.target]
                figures[0] += 1
                figures[1] += output.size
                figures[2] += max(output.items, 0)
        for name, (objects, size, items) in sums.items():
            if objects:
                labels = self._labels[name]
                metrics.count("object_publish_published", objects, **labels)
                metrics.count("object_publish_published_bytes", size, **labels)
                metrics.count("object_publish_grouped_items", items, **labels)
                metrics.observe("object_publish_write_duration_seconds", seconds, **labels)


def _reservation(publication: Publication) -> Reservation:
    return Reservation(
        publication.claim,
        publication.round,
        publication.families,
        publication.totals,
        publication.completes,
    )
