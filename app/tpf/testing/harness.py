"""A test's hold on its pipelines: gives them input, runs them, and reads what they did."""

import dataclasses
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, Self, TypeVar

from tpf.ingest.poll import PollReport
from tpf.model.errors import UsageError
from tpf.model.status import LIVE
from tpf.pipeline.compiler import compile_pipelines
from tpf.pipeline.findings import suggest
from tpf.pipeline.plan import Plan, StepPlan
from tpf.runtime.registration import Registered, store_of
from tpf.settings import Settings
from tpf.store import admissions, inspection, recovery
from tpf.store.database import Operation
from tpf.store.ids import new_id
from tpf.telemetry import logs
from tpf.testing import doubles, engine, replies
from tpf.testing.background import finish
from tpf.testing.databases import throwaway_database
from tpf.testing.records import Execution, PendingRequest, execution_of
from tpf.workers.node import Node

T = TypeVar("T")


@contextmanager
def _entered(context: AbstractAsyncContextManager[T]) -> Iterator[T]:
    value = finish(context.__aenter__())
    try:
        yield value
    finally:
        finish(context.__aexit__(None, None, None))


class Harness:
    """Use it in a `with` block. Where a method takes `pipeline`, the default is the first file."""

    def __init__(
        self,
        *files: str | os.PathLike[str],
        in_place: bool = False,
        real_time: bool = False,
        database_url: str | None = None,
        accept_changes: bool = False,
    ) -> None:
        """`in_place` uses the stores and transports that the files name. `real_time` keeps their
        `settle` and `backoff`. `database_url` is used as it is, in place of a throwaway one."""
        self.polls: dict[str, PollReport] = {}
        """What the last poll found, by pipeline."""
        self._plans = compile_pipelines([Path(file) for file in files])
        self._accept_changes = accept_changes
        self._working = False
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tpf-test-")))
            if not in_place:
                self._plans = [doubles.sandboxed(plan, folder) for plan in self._plans]
            if not real_time:
                self._plans = [doubles.hurried(plan) for plan in self._plans]
            self.database_url = database_url or stack.enter_context(
                throwaway_database(os.environ.get("TPF_DATABASE_URL"))
            )
            self._settings = Settings(state_dir=folder / ".tpf", database_url=self.database_url)
            self._opened = stack.enter_context(ExitStack())
            self._open()
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def put(self, key: str, content: str | bytes | Path, *, pipeline: str | None = None) -> Path:
        """Writes an input below the source's prefix: text, bytes or a copy of a file."""
        plan = self._pipeline(pipeline).plan
        if plan.input.source is None or plan.input.source.provider != "filesystem":
            raise UsageError(f"{plan.name} reads no folder. Use submit(), or its store's client.")
        store = store_of(plan, plan.input.source)
        file = Path(store.container) / (store.prefix + key)
        file.parent.mkdir(parents=True, exist_ok=True)
        data = content.read_bytes() if isinstance(content, Path) else content
        # Renamed into place, since the engine may be polling.
        temporary = file.with_name(f".{new_id().hex}")
        temporary.write_bytes(data.encode() if isinstance(data, str) else data)
        return temporary.replace(file)

    def submit(self, value: Any, *, pipeline: str | None = None) -> None:
        """Queues one input of a pipeline that has no source."""
        found, identity = self._pipeline(pipeline), new_id()
        if found.plan.input.source is not None:
            raise UsageError(f"{found.plan.name} reads a source. Use put().")
        shape = found.plan.input.emits
        body = shape.encode(shape.coerce(value))
        arrival = admissions.Arrival(identity, str(identity), None, body, [])
        self.node.database.call(admissions.admit, found.id, [arrival])

    def replace(self, step: str, function: Any, *, pipeline: str | None = None) -> None:
        """Calls `function` in place of a step's service, or of an await step's transport."""
        self._change(pipeline, step, lambda found: doubles.replaced(found, function))

    def hold(self, step: str, *, pipeline: str | None = None) -> None:
        """Makes an await step's requests wait for `answer` or `time_out`."""
        self._change(pipeline, step, doubles.held)

    def module(self, name: str = "steps", *, pipeline: str | None = None) -> ModuleType:
        """A module beside the pipeline file, as the pipeline loaded it."""
        file = str(self._pipeline(pipeline).plan.file.with_name(f"{name}.py"))
        for module in reversed(list(sys.modules.values())):
            if getattr(module, "__dict__", {}).get("__file__") == file:
                return module
        raise UsageError(f"The pipeline has not imported {file}.")

    def run(self, *, poll: bool = True, timeout: float = 60) -> list[Execution]:
        """Polls, then works until every execution has ended or waits for an answer. Returns the
        executions that it worked on or that still wait, oldest first."""
        before = {row["id"]: row["fence"] for row in self._rows()}
        if poll:
            self.poll()
        with self.working() as wait:
            wait(timeout=timeout)
        return self._executions(lambda r: r["status"] in LIVE or r["fence"] != before.get(r["id"]))

    def poll(self) -> dict[str, PollReport]:
        """Admits what is new, and runs nothing."""
        logs.configure("console", "warning")
        self.polls = finish(engine.poll(self.node))
        return self.polls

    @contextmanager
    def working(self) -> Iterator[Callable[..., None]]:
        """Runs the engine beside the block. Yields `wait(until=None, timeout=60)`, which returns
        when `until()` is true, or by default when nothing is left to do."""
        logs.configure("console", "warning")
        with _entered(engine.worker(self.node)) as worker:

            def wait(until: Callable[[], object] | None = None, timeout: float = 60) -> None:
                started = time.monotonic()
                while not (until() if until else not finish(engine.has_work(self.node))):
                    if worker.done():
                        worker.result()
                    if (spent := time.monotonic() - started) > timeout:
                        live = self._executions(lambda row: row["status"] in LIVE)
                        raise TimeoutError(f"Still waiting after {timeout:g} s: {live[:10]}")
                    time.sleep(min(0.01 + spent / 20, 0.2))

            self._working = True
            try:
                yield wait
            finally:
                self._working = False

    def pending(self) -> list[PendingRequest]:
        """The requests that were sent and have no reply, in input order."""
        return replies.pending(self.node)

    def answer(self, request: PendingRequest, reply: Any) -> bool:
        """False if it had a reply already. A `tpf.Reject` as the reply sets the item aside."""
        return replies.answer(self.node, request, reply)

    def time_out(self, request: PendingRequest) -> None:
        replies.time_out(self.node, request)

    def retry(self, *executions: Execution) -> list[Execution]:
        """Reopens them, and runs."""
        self.node.database.call(recovery.retry, [execution.id for execution in executions])
        return [] if self._working else self.run(poll=False)

    def cancel(self, *executions: Execution) -> None:
        self.node.database.call(recovery.cancel, [execution.id for execution in executions])

    def executions(self) -> list[Execution]:
        """All of them, oldest first."""
        return self._executions(lambda _: True)

    def outputs(
        self, target: str | None = None, *, pipeline: str | None = None
    ) -> dict[str, bytes]:
        """What the pipeline has published to a target, by key. The default is `output.to`."""
        found = self._pipeline(pipeline)
        targets = found.plan.config.publish
        target = target or (found.plan.output.target_name if found.plan.output else "")
        if target not in targets or targets[target].kind != "object":
            raise UsageError(f'{found.plan.name} has no target of objects called "{target}".')
        store = store_of(found.plan, targets[target])
        try:
            entries = map(store.stat, self._query(inspection.published, found.id, target))
            return {e.key: b"".join(store.read(store.identify(e))) for e in entries if e}
        finally:
            store.close()

    def _open(self) -> None:
        self._opened.close()
        opening = Node.open(self._settings, self._plans, accept_changes=self._accept_changes)
        self.node = self._opened.enter_context(_entered(opening))

    def _pipeline(self, name: str | None) -> Registered:
        for found in self.node.pipelines:
            if name in (None, found.plan.name):
                return found
        names = [plan.name for plan in self._plans]
        raise UsageError(f'There is no pipeline "{name}". {suggest(str(name), names)}')

    def _change(self, name: str | None, step: str, change: Callable[[StepPlan], StepPlan]) -> None:
        plan = self._pipeline(name).plan
        if self._working:
            raise UsageError("Steps cannot be changed inside working().")
        if step not in (names := [each.name for each in plan.steps]):
            raise UsageError(f'{plan.name} has no step "{step}". {suggest(step, names)}')
        steps = tuple(change(each) if each.name == step else each for each in plan.steps)
        changed = dataclasses.replace(plan, steps=steps)
        self._plans = [changed if each.name == plan.name else each for each in self._plans]
        self._open()

    def _query(self, operation: Operation[..., T], *args: Any) -> T:
        return finish(self.node.database.query(operation, *args))

    def _rows(self) -> list[Any]:
        return self._query(inspection.executions, [found.id for found in self.node.pipelines])

    def _executions(self, wanted: Callable[[Any], bool]) -> list[Execution]:
        plans: dict[int, Plan] = {found.id: found.plan for found in self.node.pipelines}
        return [execution_of(plans[row["pipeline_id"]], row) for row in self._rows() if wanted(row)]
