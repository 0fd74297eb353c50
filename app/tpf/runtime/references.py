"""Binds file services and claim checks around their steps."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tpf.flow.scope import Stage

if TYPE_CHECKING:
    from tpf.runtime.pipeline import Pipeline


def attach(pipeline: "Pipeline") -> None:
    steps = pipeline.plan.steps
    if any(step.files for step in steps):
        from tpf.runtime.file_steps import FileStep, file_layouts

        layouts = file_layouts(pipeline)
        for index, step in enumerate(steps):
            if step.files:
                pipeline.stages[index] = FileStep(pipeline, index, layouts)
    if any(step.before or step.after for step in steps):
        _attach_claim_checks(pipeline)


def _attach_claim_checks(pipeline: "Pipeline") -> None:
    from tpf.payloads.claim_checks import ClaimChecks

    stages, materializer = pipeline.stages, pipeline.materializer
    for index, step in enumerate(pipeline.plan.steps):
        if step.before:
            before = ClaimChecks(step.before, step.accepts, index, materializer)
            stages[index] = _chained(before, stages[index])
        if not step.after:
            continue
        after = ClaimChecks(step.after, step.gives.classes, index, materializer)
        stages[index] = _chained(stages[index], after)
        # A resumed run skips the await's own stage.
        pipeline.gates[:] = [
            replace(gate, then=(*gate.then, after)) if gate.index == index else gate
            for gate in pipeline.gates
        ]


def _chained(first: Stage, second: Stage) -> Stage:
    return lambda stream, scope: second(first(stream, scope), scope)
