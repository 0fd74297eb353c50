"""Binds a plan's output to the publish stage."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

from tpf.flow.scope import INPUT, WHOLE_INPUT, Scope, Stream
from tpf.formats.writing import open_writer, outer_compression
from tpf.pipeline.plan import OutputPlan, Plan
from tpf.publish.groups import Layout, stage_groups, stage_value
from tpf.publish.publisher import Publisher
from tpf.publish.renderers import Collected, Formatted, Renderer, Streamed, Write
from tpf.publish.target import Publication
from tpf.steps.callees import bind_blocking
from tpf.store import journal
from tpf.store.database import Database


def _field(name: str) -> Callable[[Any], object]:
    attribute = attrgetter(name)
    return lambda item: item[name] if isinstance(item, dict) else attribute(item)


def _as_bytes(output: OutputPlan, item: bytes | str) -> bytes:
    chunks: list[bytes] = []
    writer = open_writer(output.target.payload, chunks.append)
    writer.add(item)
    writer.close()
    return b"".join(chunks)


class ObjectOutput:
    """Stages what leaves the last step, and the rejects if they have a target."""

    def __init__(
        self, plan: Plan, output: OutputPlan, database: Database, publisher: Publisher
    ) -> None:
        self._plan = plan
        self._output = output
        self._database = database
        self._publisher = publisher
        self._target = publisher.targets[output.target_name]
        self._columns = [c for c in plan.result.classes if c not in (bytes, str, dict)]
        self._by = _field(by) if (by := output.target.grouping.by) else None
        self._mapper = None
        options = output.target.payload
        self._is_value = (
            plan.has_one_item
            and set(plan.result.classes) <= {bytes, str}
            and options.charset == "utf-8"
            and not (output.mapper or options.format or options.write_empty)
            and not outer_compression(options)
        )
        if (mapper := output.mapper) is not None:
            render = mapper.open_group or mapper.render
            assert render is not None
            self._mapper = (bind_blocking(mapper.group_key), bind_blocking(render))

    def stage(self, stream: Stream, scope: Scope, publication: Publication, source: str) -> None:
        """`source` is the source key below its prefix."""
        if self._is_value:
            value = None
            for _, item in stream:
                value = item if type(item) is bytes else _as_bytes(self._output, item)
            stage_value(self._publisher, publication, self._target, source, value)
        else:
            self._stage_groups(stream, scope, publication, source)
        if self._output.rejects is not None:
            self.stage_rejects(self._output.rejects, scope, publication, source)

    def _stage_groups(
        self, stream: Stream, scope: Scope, publication: Publication, source: str
    ) -> None:
        group_key, options = self._by, self._output.target.payload
        context = partial(scope.context, len(self._plan.steps))
        if self._mapper is not None:
            group_key = partial(self._mapper[0], context)

        def open_group(name: str, first: Any, write: Write) -> Renderer:
            if self._mapper is None or self._output.mapper is None:
                return Formatted(options, write, self._columns)
            if self._output.mapper.render is not None:
                return Collected(options, write, partial(self._mapper[1], context, name))
            if first is None:
                return Formatted(options, write)
            return Streamed(options, write, self._mapper[1](context, name, first))

        layout = Layout(self._target, source, group_key, open_group, self._plan.result)
        stage_groups(self._publisher, publication, layout, stream)

    def stage_rejects(
        self, rejects: OutputPlan, scope: Scope, publication: Publication, source: str
    ) -> None:
        layout = Layout(
            self._publisher.targets[rejects.target_name],
            source,
            None,
            lambda _, __, write: Formatted(rejects.target.payload, write),
            suffix=".rejects" if rejects.target_name == self._target.name else "",
        )
        stage_groups(self._publisher, publication, layout, self._rejects(scope))

    def _rejects(self, scope: Scope) -> Iterator[tuple[int, dict[str, Any]]]:
        if not any(totals.rejected for totals in scope.totals):
            return
        scope.flush()
        after = (INPUT - 1, 0)
        while page := self._database.call(journal.page, scope.claim.id, "reject", after):
            after = (page[-1].step, page[-1].position)
            for kept in page:
                named = 0 <= kept.step < len(scope.step_names)
                row = {
                    "source": scope.claim.source_key,
                    "step": scope.step_names[kept.step] if named else None,
                    "record": kept.origin if kept.origin > WHOLE_INPUT else None,
                    "reason": kept.reason,
                    "item": kept.payload.decode(),
                }
                yield kept.origin, row


def keep_results(plan: Plan, stream: Stream, scope: Scope) -> None:
    """With no target, what leaves the last step is stored as the execution's result."""
    dump, step = plan.result.dump, len(plan.steps)
    for origin, item in stream:
        scope.keep("result", step, origin, dump(item))
