"""One run of one execution: its steps on a thread, then its ending on the event loop."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress

from tpf.awaits.reading import Parked
from tpf.awaits.stage import resume
from tpf.flow.bridges import in_thread
from tpf.flow.scope import INPUT, Failure, Interrupted, Scope, Stream
from tpf.ingest.identity import decode_objects
from tpf.model.claim import Claim, LeaseLost
from tpf.model.errors import Outage, PermanentError, VersionGone
from tpf.model.status import Status
from tpf.payloads.errors import PayloadChanged
from tpf.publish.delivery import NotStaged
from tpf.publish.target import INTERIM, Publication
from tpf.runtime.endings import ending_of
from tpf.runtime.outputs import keep_results
from tpf.runtime.pipeline import Pipeline
from tpf.runtime.reporting import report
from tpf.store import admissions, journal, publications, units
from tpf.store.claims import Ending
from tpf.store.database import Tx


class Run:
    __slots__ = ("_unwound", "claim", "concluding", "pipeline", "publication", "scope")

    def __init__(self, pipeline: Pipeline, claim: Claim) -> None:
        self.pipeline = pipeline
        self.claim = claim
        self.scope = Scope(
            claim, pipeline.step_names, pipeline.write_journal, pipeline.materializer.read
        )
        self.publication: Publication | None = None
        self.concluding = False
        self._unwound = False

    def work(self) -> None:
        """Blocks while the steps run and their output is staged. Never raises."""
        pipeline, scope = self.pipeline, self.scope
        if self.claim.publishing is not None and not self.claim.publishing.endswith(INTERIM):
            return
        slot, stream = pipeline.worker.board.post(self.claim.id), None
        try:
            if self.claim.publishing is not None:
                closing = pipeline.publisher.close_interim(self.claim)
                pipeline.worker.database.start(closing).result()
                self.claim = scope.claim = self.claim._replace(publishing=None)
            stream = self._stream()
            if pipeline.output is None:
                keep_results(pipeline.plan, stream, scope)
            else:
                self.publication = Publication(self.claim)
                source = pipeline.below_prefix(self.claim.source_key)
                pipeline.output(stream, scope, self.publication, source)
                pipeline.publisher.look_ahead(self.publication)
            pipeline.check_rejects(scope)
        except Interrupted:
            pass
        except BaseException as error:
            scope.stop(error)
        finally:
            if scope.failure is not None:
                self._unwind(stream)
            for cleanup in reversed(scope.cleanups):
                cleanup()
            pipeline.worker.board.clear(slot)

    def interrupt(self) -> None:
        """Stops the steps at their next item, since the claim no longer stands."""
        if not self.concluding:
            self.scope.stop(LeaseLost())

    def _unwind(self, stream: Stream | None) -> None:
        self._unwound = True
        if stream is not None:
            with suppress(BaseException):
                stream.close()
        if self.publication is not None:
            self.pipeline.publisher.discard(self.publication.outputs, self.publication.notes)

    def _stream(self) -> Stream:
        """Starts after the last sealed await: the steps before it never run again."""
        pipeline, scope, stages = self.pipeline, self.scope, self.pipeline.stages
        sealed = pipeline.worker.database.call(self._rewind) if self.claim.fence > 1 else None
        if sealed is None:
            stream = pipeline.input(scope)
        else:
            gate = next(gate for gate in pipeline.gates if gate.id == sealed.gate_id)
            scope.restore_totals(sealed.totals or "[]")
            totals = gate.totals(scope)
            totals.emitted = totals.rejected = 0
            stream, stages = resume(gate, sealed, scope), [*gate.then, *stages[gate.index + 1 :]]
        for stage in stages:
            stream = stage(stream, scope)
        return stream

    async def _rewind(self, tx: Tx) -> units.Unit | None:
        for check in self.pipeline.before_rerun:
            await check(tx, self.claim)
        place_of = {gate.id: (gate.index, gate.for_branches) for gate in self.pipeline.gates}
        found = await units.keep_sealed(tx, self.claim, list(place_of))
        last = max(found, key=lambda unit: place_of[unit.gate_id], default=None)
        index, follows_step = place_of[last.gate_id] if last else (INPUT, False)
        if last is not None:
            last = await self._follow_edit(tx, last, index, follows_step)
        await journal.erase_from(tx, self.claim.id, index + follows_step)
        return last

    async def _follow_edit(
        self, tx: Tx, unit: units.Unit, index: int, follows_step: bool
    ) -> units.Unit:
        """Rejects are stored by their step's index, which an edit may have changed since the seal.
        Those of a step that is gone count as the input's."""
        scope, names = self.scope, self.pipeline.step_names
        stored = json.loads(unit.totals or "[]")[1:]
        if [row[0] for row in stored] == names[: index + 1]:
            return unit
        places = {name: place for place, name in enumerate(names[: index + follows_step])}
        past = stored if follows_step else stored[:-1]
        moves = [INPUT, *(places.get(row[0], INPUT) for row in past)]
        await journal.move_rejects(tx, self.claim.id, moves)
        kept = [row for row in stored if row[0] in places or row is stored[-1]]
        scope.restore_totals(json.dumps([json.loads(unit.totals or "[]")[0], *kept]))
        scope.totals[INPUT].rejected += sum(row[3] for row in past if row[0] not in places)
        await units.set_totals(tx, unit.id, totals := scope.totals_json(index + 1))
        return unit._replace(totals=totals)

    async def conclude(self) -> None:
        """Publishes and records the outcome. Waits out any outage of the database."""
        pipeline, claim, scope = self.pipeline, self.claim, self.scope
        totals = scope.totals_json() if claim.publishing is None else None
        self.concluding = True
        try:
            if scope.journal:
                try:
                    await pipeline.journal.submit((claim, scope.journal))
                except Exception as error:
                    scope.stop(error)
            if scope.failure is None:
                await self._publish(totals)
            elif self.publication is not None and not self._unwound:
                await pipeline.publisher.withdraw(self.publication)
        except NotStaged:
            scope.stop(Outage("Its output was lost before it was published, and is made again."))
        except Exception as error:
            scope.stop(error)
        if scope.failure is None:
            ending: Ending | None = Ending(claim.id, claim.fence, Status.SUCCEEDED, totals)
        else:
            ending = await self._ending_of(scope.failure, totals)
        if ending is not None and await pipeline.endings.submit(ending):
            report(pipeline.plan, [(scope, ending)])
            if ending.wait is not None:
                pipeline.worker.hints.fire("due")

    async def _publish(self, totals: str | None) -> None:
        publisher = self.pipeline.publisher
        if self.claim.publishing is not None:
            self.publication = await publisher.recorded(self.claim)
            if not self.claim.delivered:
                await publisher.finish(self.publication)
        elif self.publication is not None:
            await publisher.publish(self.publication, totals)
        if self.publication is not None and self.pipeline.on_published is not None:
            database = self.pipeline.worker.database
            await database.insist(publications.set_flag, self.claim, "delivered")
            await in_thread(self._announce, self.pipeline.on_published, self.publication)

    def _announce(self, hook: Callable[[Scope, Publication], None], outputs: Publication) -> None:
        """This is the user's code too, so the execution answers for a crash or an exit in it."""
        board = self.pipeline.worker.board
        slot = board.post(self.claim.id)
        try:
            hook(self.scope, outputs)
        except BaseException as error:
            self.scope.stop(error)
        finally:
            board.clear(slot)

    async def _ending_of(self, failure: Failure, totals: str | None) -> Ending | None:
        """None if there is nothing more to record."""
        database, error = self.pipeline.worker.database, failure.error
        if isinstance(error, LeaseLost):
            return None
        if isinstance(error, Parked):
            with suppress(LeaseLost):
                await database.insist(units.park, self.claim, error.unit, totals or "[]")
            return None
        if isinstance(error, VersionGone) and self.claim.objects is not None:
            return await self._superseded(totals)
        if isinstance(error, PayloadChanged):
            admitted = decode_objects(self.claim.objects or b"[]")
            if any((version.key, version.etag) == error.input for version in admitted):
                return await self._superseded(totals)
        return ending_of(self.pipeline.plan, self.claim, failure, totals)

    async def _superseded(self, totals: str | None) -> Ending:
        database, claim = self.pipeline.worker.database, self.claim
        keys = [version.key for version in decode_objects(claim.objects or b"[]")]
        await database.insist(admissions.forget, claim.pipeline_id, claim.identity, keys)
        message = f"{claim.source_key} was replaced or removed before it had been read."
        if has_begun := await database.insist(units.has_sent, claim.id):
            message += " Some of its requests had been sent. Put it back to finish it."
        # The members of a superseded batch join the next, and would be published a second time.
        elif has_begun := claim.identity == claim.id and claim.generation > 0:
            message += " Put it back to finish reprocessing the batch."
        failure = Failure(PermanentError(message, code=VersionGone.code))
        ending = ending_of(self.pipeline.plan, claim, failure, totals)
        return (
            ending if has_begun else ending._replace(status=Status.SUPERSEDED, uses_attempt=False)
        )


async def conclude_plain(pipeline: Pipeline, runs: Sequence[Run]) -> list[Run]:
    """Concludes together the runs that went well and have nothing special to do. Returns the
    others, each of which must then `conclude` alone."""
    if pipeline.on_published is not None:
        return list(runs)
    plain = [run for run in runs if run.scope.failure is None and run.claim.publishing is None]
    for run in plain:
        run.concluding = True
    keeping = [run for run in plain if run.scope.journal]
    kept = await pipeline.journal.submit_all([(run.claim, run.scope.journal) for run in keeping])
    for run, error in zip(keeping, kept, strict=True):
        run.scope.journal = []
        if error is not None:
            run.scope.stop(error)
    succeeded: list[tuple[Run, str | None]] = []
    publishing: list[tuple[Run, Publication]] = []
    for run in plain:
        if run.scope.failure is not None:
            continue
        if run.publication is None:
            succeeded.append((run, run.scope.totals_json()))
        else:
            run.publication.totals = run.scope.totals_json()
            publishing.append((run, run.publication))
    done = await pipeline.publisher.publish_plain([publication for _, publication in publishing])
    succeeded += [(run, None) for run, _ in compress(publishing, done)]
    endings = [Ending(*run.claim[:2], Status.SUCCEEDED, totals) for run, totals in succeeded]
    recorded = await pipeline.endings.submit_all(endings)
    if errors := [stood for stood in recorded if isinstance(stood, Exception)]:
        raise errors[0]
    scopes = [run.scope for run, _ in succeeded]
    report(pipeline.plan, list(compress(zip(scopes, endings, strict=True), recorded)))
    ended = {run for run, _ in succeeded}
    return [run for run in runs if run not in ended]
