"""A file service as a stage: its items go on once their files are published."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

from tpf.flow.bridges import produced_by_thread
from tpf.flow.channel import Channel
from tpf.flow.scope import Scope, Stream
from tpf.model.reference import PayloadRef
from tpf.payloads.invocation import each
from tpf.publish.files import FileLayout, FileRounds, StagedFile
from tpf.publish.naming import Template
from tpf.publish.target import Target
from tpf.runtime.file_calls import FileCalls, Returned
from tpf.steps.call import Call
from tpf.steps.mapping import Result, Results
from tpf.steps.step import Step

if TYPE_CHECKING:
    from tpf.runtime.pipeline import Pipeline

_ROUND_FILES = 500
_ROUND_BYTES = 16 << 20


def file_layouts(pipeline: "Pipeline") -> dict[int, FileLayout]:
    """By the index of each step that returns files."""
    layouts, stretch = {}, 0
    for index, step in enumerate(pipeline.plan.steps):
        stretch += step.awaits is not None
        if step.files and (plan := step.files.output):
            target = pipeline.publisher.targets[plan.target_name]
            if target.on_conflict != plan.target.on_conflict:
                target = Target(target.name, plan.target, target.store)
            layouts[index] = FileLayout(
                target, Template(plan.key_template), plan.max_bytes, stretch
            )
    return layouts


class FileStep(Step):
    def __init__(self, pipeline: "Pipeline", index: int, layouts: dict[int, FileLayout]) -> None:
        worker, plan = pipeline.worker, pipeline.plan
        super().__init__(plan.steps[index], index, worker.board)
        self._pipeline = pipeline
        self._layout = layout = layouts.get(index)
        self._publisher = shared = pipeline.publisher
        self._completed: list[FileLayout] = []
        """Once this step ends, no further file of the run can join these."""
        if layout is None:
            return
        stretch = {at: other for at, other in layouts.items() if other.stretch == layout.stretch}
        if index == max(stretch):
            self._completed = list(stretch.values())
        if layout.target is not shared.targets[layout.target.name]:
            # A constant key overwrites, which the target's other users must not inherit.
            self._publisher = shared.with_target(layout.target)

    def _results(self, upstream: Stream, scope: Scope, call: Call) -> Results:
        pipeline, rounds = self._pipeline, None
        if self._layout is not None:
            source = pipeline.below_prefix(scope.claim.source_key)
            database = pipeline.worker.database
            rounds = FileRounds(database, self._publisher, self._layout, scope, source)
        calls = FileCalls(
            self._plan, self._index, self._service, pipeline.materializer, scope, rounds
        )
        results = self._calls(calls.bound(), upstream, scope, call)
        return results if rounds is None else self._published(results, rounds, scope)

    def _published(self, results: Results, rounds: FileRounds, scope: Scope) -> Results:
        """The step runs ahead, so what it returns during one round makes up the next."""
        try:
            with produced_by_thread(partial(_pour, results), _ROUND_FILES) as channel:
                while chunk := channel.take():
                    yield from self._publish(chunk, rounds)
            scope.check()
            if self._completed:
                rounds.retire_leftovers(self._completed, self._index)
        finally:
            rounds.discard_unpublished()

    def _publish(self, chunk: list[Result], rounds: FileRounds) -> Iterator[Result]:
        files = [f for _, value, _ in chunk if isinstance(value, Returned) for f in value.files]
        if files:
            rounds.publish(files, self._index)
        for origin, value, passed in chunk:
            yield origin, self._item(value) if isinstance(value, Returned) else value, passed

    def _item(self, returned: Returned) -> Any:
        assert self._plan.files is not None
        plan, values = self._plan.files.output, returned.values
        assert plan is not None
        return values | {name: each(values[name], self._reference) for name in plan.files}

    def _reference(self, file: StagedFile) -> PayloadRef:
        output, staged = file.output, file.output.staged
        return self._pipeline.materializer.published(
            output.target, staged.key, output.checksum, output.size, staged.content_type
        )


def _pour(results: Results, channel: Channel[Result]) -> None:
    with closing(results):
        for result in results:
            files = result[1].files if isinstance(result[1], Returned) else []
            size = sum(file.output.size for file in files)
            channel.put(result, max(len(files), 1) + size * _ROUND_FILES / _ROUND_BYTES)
