"""Checks the hand-offs between pipelines that are compiled together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tpf.pipeline.compatibility import misfit
from tpf.pipeline.findings import Findings, Place, nearest
from tpf.pipeline.handoffs import handoff_places
from tpf.pipeline.plan import HandoffPlan, InputForm, Plan, StepPlan


def connect(compiled: Sequence[tuple[Plan, Findings]], names: Collection[str]) -> list[Plan]:
    """The finished plans. `names` also holds the pipelines that failed to compile."""
    plans = {plan.name: plan for plan, _ in compiled}
    finished = []
    for plan, findings in compiled:
        steps = []
        for index, step in enumerate(plan.steps):
            handoffs = []
            for place, each in zip(
                handoff_places(("steps", index), step), step.handoffs, strict=True
            ):
                if each.pipeline not in names:
                    _warn_absent(findings, place, each.pipeline, names)
                elif cycle := _way_back(plans, each.pipeline, plan.name, set()):
                    route = " -> ".join([plan.name, *cycle])
                    findings.error(place, f"these pipelines form a cycle: {route}.")
                receiver = plans.get(each.pipeline)
                handoffs.append(_fit(findings, place, step, each, receiver) if receiver else each)
            steps.append(replace(step, handoffs=tuple(handoffs)))
        finished.append(replace(plan, steps=tuple(steps), warnings=tuple(findings.warnings)))
    return finished


def _warn_absent(findings: Findings, place: Place, name: str, names: Collection[str]) -> None:
    meant = nearest(name, names)
    hint = f'Did you mean "{meant}"?' if meant else "Its items wait until some worker loads it."
    findings.warn(place, f'"{name}" is not among these files, so its input is not checked.', hint)


def _way_back(plans: Mapping[str, Plan], start: str, goal: str, seen: set[str]) -> list[str]:
    if start == goal:
        return [goal]
    if start in seen or start not in plans:
        return []
    seen.add(start)
    for step in plans[start].steps:
        for handoff in step.handoffs:
            if rest := _way_back(plans, handoff.pipeline, goal, seen):
                return [start, *rest]
    return []


def _fit(
    findings: Findings, place: Place, step: StepPlan, handoff: HandoffPlan, receiver: Plan
) -> HandoffPlan:
    takes = receiver.input.emits
    if receiver.input.form is not InputForm.VALUE:
        message = f'"{receiver.name}" reads the source "{receiver.input.source_name}".'
        findings.error(place, message, "A pipeline that is handed items has no input.from.")
        return handoff
    tagged = len(takes.variants) > 1
    for variant in step.gives.variants:
        own = next((v for v in takes.variants if not tagged or v.tag == variant.tag), None)
        if reason := misfit(variant, own) if own else f"none is called {variant.tag}":
            message = f'"{receiver.name}" takes {takes.name}, which {variant.name} does not fit'
            findings.error(place, f"{message}: {reason}.")
    return replace(handoff, tagged=tagged)
