"""Binds checkpoints, branches, observers, lineage and the error sink."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tpf.awaits.stage import cross
from tpf.flow.scope import Scope, Stage, Stream
from tpf.links import origins
from tpf.links.error_sink import REPORT, ErrorSink
from tpf.pipeline.handoffs import KEPT, branch_gates, checkpoint_kinds, deferred
from tpf.pipeline.plan import InputForm
from tpf.steps.callees import bind_blocking
from tpf.store import branches, checkpoints
from tpf.store.chores import Chore
from tpf.telemetry import metrics

if TYPE_CHECKING:
    from tpf.runtime.pipeline import Pipeline


def attach(pipeline: "Pipeline") -> None:
    plan = pipeline.plan
    # Triggers write these chores, whatever the plan is today.
    pipeline.chores[REPORT] = ErrorSink(plan.name, plan.config.error_sink)
    pipeline.chores[branches.CHILD_ENDED] = partial(_children_ended, pipeline)
    if (output := pipeline.output) is not None and not plan.has_one_item:
        pipeline.output = lambda stream, scope, publication, source: output(
            origins.recorded(stream, scope), scope, publication, source
        )
    if plan.input.form is InputForm.BATCHES:
        pipeline.input = partial(origins.of_batches, pipeline.input)
    for index, step in enumerate(plan.steps):
        if step.handoffs or step.config.checkpoint:
            _follow_step(pipeline, index)
    if any(map(deferred, plan.steps)):
        from tpf.links.handover import HAND_OVER, Handover

        pipeline.chores[HAND_OVER] = handover = Handover(
            pipeline.worker.database, plan, pipeline.id
        )
        pipeline.with_success.append(handover.begin)
        pipeline.before_rerun.append(handover.refuse_rerun)
    if checkpoint_kinds(plan):
        pipeline.with_success.append(partial(checkpoints.append, pipeline_id=pipeline.id))


def _follow_step(pipeline: "Pipeline", index: int) -> None:
    from tpf.links.checkpoints import Checkpoint
    from tpf.links.taps import Taps
    from tpf.runtime.branch_gates import bind_branch_gate

    plan, step, taps = pipeline.plan, pipeline.plan.steps[index], None
    if tapping := [each for each in step.handoffs if each.policy == "MID_STEP_TAP"]:
        taps = Taps(pipeline.worker.database, plan.name, step, tapping)
        pipeline.services.append(taps.run)
    kind = KEPT + step.name
    is_kept = deferred(step) or checkpoint_kinds(plan).get(step.name) == kind
    invariants = [(each.path, bind_blocking(each)) for each in step.invariants]
    after: list[Stage] = [Checkpoint(step, index, invariants, kind if is_kept else None, taps)]
    added = [
        bind_branch_gate(pipeline, n, index) for n, i in branch_gates(plan).items() if i == index
    ]
    after += [partial(cross, gate) for gate in added]
    pipeline.stages[index] = partial(_through, [pipeline.stages[index], *after])
    pipeline.gates[:] = [
        *(replace(g, then=(*g.then, *after)) if g.index == index else g for g in pipeline.gates),
        *added,
    ]


def _through(stages: Sequence[Stage], stream: Stream, scope: Scope) -> Stream:
    for stage in stages:
        stream = stage(stream, scope)
    return stream


def _children_ended(pipeline: "Pipeline", batch: Sequence[Chore]) -> list[None]:
    ids = [chore.execution_id for chore in batch if chore.execution_id]
    settled = pipeline.worker.database.call(branches.note_ended, ids)
    for gate in pipeline.gates:
        if gate.id in settled:
            metrics.count("await_resume_released", settled[gate.id].released, **gate.labels)
            gate.dispatcher.wake()
            gate.dispatcher.pulse.beat()
    return [None] * len(batch)
