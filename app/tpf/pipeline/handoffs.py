"""Adds to a step's plan its checkpoint, and the pipelines that get its items."""

from dataclasses import replace

from tpf.pipeline.config.steps import BranchConfig, ObserverConfig
from tpf.pipeline.findings import Place
from tpf.pipeline.plan import HandoffPlan, Plan, StepPlan
from tpf.pipeline.scope import Scope

KEPT = "checkpoint:"
"""With a step's name, the kind of journal item that holds what the step gave."""


def with_handoffs(scope: Scope, at: Place, plan: StepPlan) -> StepPlan:
    step = plan.config
    is_checkpoint = step.checkpoint is not None or at[1] == len(scope.config.steps) - 1
    invariants = []
    for index, path in enumerate(step.checkpoint.invariants if step.checkpoint else ()):
        place = (*at, "checkpoint", "invariants", index)
        if found := scope.item_function(place, path, plan.gives, ("process",)):
            invariants.append(found.callee)
            if found.may_skip:
                scope.error(place, f"{path} may give None.", "An invariant gives True or False.")

    tagged = len(plan.gives.variants) > 1
    handoffs: list[HandoffPlan] = []
    stated: list[BranchConfig | ObserverConfig] = [*step.branch_to, *step.observe_by]
    for place, each in zip(handoff_places(at, plan), stated, strict=True):
        if any(each.pipeline == earlier.pipeline for earlier in handoffs):
            scope.error(place, f'"{each.pipeline}" would get each item of this step twice.')
        if each.policy == "PRIMARY_REQUIRED" and any(h.policy == each.policy for h in handoffs):
            scope.error(place, "a step has one primary branch.", "Make this one AUX_REQUIRED.")
        if each.policy == "CHECKPOINT_ONLY" and not is_checkpoint:
            hint = 'Add "checkpoint: true" to it, or observe it with MID_STEP_TAP.'
            scope.error(place, f'step "{step.name}" is no checkpoint.', hint)
        handoffs.append(HandoffPlan(each.pipeline, each.policy, tagged))
    if handoffs:
        scope.check_storable(at, plan.gives, "go to another pipeline")
        if any(each.policy.endswith("REQUIRED") for each in handoffs):
            scope.check_storable(at, plan.leaves.outside(plan.gives), "wait for required branches")
    elif step.checkpoint is not None:
        scope.check_storable(at, plan.gives, "be a checkpoint")
    return replace(
        plan, is_checkpoint=is_checkpoint, invariants=tuple(invariants), handoffs=tuple(handoffs)
    )


def handoff_places(at: Place, plan: StepPlan) -> list[Place]:
    """Where each of the step's hand-offs is written."""
    branches = [(*at, "branchTo", n) for n in range(len(plan.config.branch_to))]
    return [*branches, *((*at, "observeBy", n) for n in range(len(plan.config.observe_by)))]


def required(step: StepPlan) -> list[HandoffPlan]:
    return [each for each in step.handoffs if each.policy in ("PRIMARY_REQUIRED", "AUX_REQUIRED")]


def deferred(step: StepPlan) -> list[HandoffPlan]:
    """The hand-offs that are made once the execution has succeeded."""
    return [each for each in step.handoffs if each.policy in ("AUX_OPTIONAL", "CHECKPOINT_ONLY")]


def branch_gates(plan: Plan) -> dict[str, int]:
    """The name of each await for a step's required branches, and that step's index."""
    return {f"{step.name} (branches)": n for n, step in enumerate(plan.steps) if required(step)}


def checkpoint_kinds(plan: Plan) -> dict[str | None, str]:
    """The kind of journal item that holds each readable checkpoint. None names the output."""
    kinds: dict[str | None, str] = {}
    for step in plan.steps:
        if step.is_checkpoint and (step.config.checkpoint or deferred(step)):
            kinds[step.name] = KEPT + step.name
    last = plan.steps[-1] if plan.steps else None
    if plan.output is None:
        kinds[None] = "result"
        if last is not None and not last.bypassed:
            kinds[last.name] = "result"
    elif last is not None and last.name in kinds:
        kinds[None] = kinds[last.name]
    return kinds
