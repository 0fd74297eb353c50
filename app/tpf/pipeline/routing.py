"""Follows types through the steps: what enters each one, and what passes it by."""

from collections.abc import Sequence

from tpf.pipeline.config.steps import StepConfig
from tpf.pipeline.findings import Place
from tpf.pipeline.plan import StepPlan
from tpf.pipeline.scope import Scope
from tpf.pipeline.shapes import ListOf, Shape


def accepted(scope: Scope, at: Place, step: StepConfig, takes: Shape | None) -> Shape | None:
    """What may enter the step: `accepts`, else `input`, else what its function takes."""
    for key, names in (("input", [step.input] if step.input else []), ("accepts", step.accepts)):
        shapes = [scope.named_shape((*at, key), name) for name in names]
        if not shapes or None in shapes:
            continue
        stated = Shape(variant for shape in shapes if shape for variant in shape.variants)
        if takes and (extra := stated.outside(takes)).variants:
            message = f'step "{step.name}" takes {takes.name}, but its {key} says {extra.name}.'
            scope.error((*at, key), message, "Change one of them, or leave this key out.")
        else:
            takes = stated
    return takes


def route(
    scope: Scope, at: Place, step: StepConfig, accepts: Shape, flow: Shape
) -> tuple[Shape, Shape] | None:
    """The items of `flow` that enter the step, and those that pass it by."""
    passing = flow.outside(accepts)
    # Where a parent class flows, an item may turn out to be of the subclass that the step takes.
    narrower = [v for v in accepts.variants if any(map(v.is_a, passing.variants))]
    entering = Shape([*(v for v in flow.variants if v not in passing.variants), *narrower])
    if not entering.variants:
        reaches = f"only {flow.name}" if flow.variants else "nothing"
        message = f'step "{step.name}" takes {accepts.name}, but {reaches} reaches it.'
        scope.error(at, message, _way_to_reach(scope, at, accepts, flow))
        return None
    if list in entering.classes and list in passing.classes:
        hint = "Wrap each kind of list in a record of its own."
        scope.error(at, f'step "{step.name}" cannot tell the lists in {flow.name} apart.', hint)
    if step.terminal and passing.variants:
        hint = "Add a step for it before this one, or let this one take it too."
        scope.error(at, f'{passing.name} would pass the terminal step "{step.name}" by.', hint)
    return entering, passing


def report_forgotten(
    scope: Scope, first: Shape, steps: Sequence[StepPlan], expected: Shape | None
) -> bool:
    """Where steps take some of a step's types, the others must not slip out unnoticed."""
    reported = len(scope.findings.errors)
    sources: list[tuple[Place, str, Shape]] = [(("input",), "the input", first)]
    sources += [(("steps", n), f'step "{s.name}"', s.gives) for n, s in enumerate(steps)]
    for index, (place, who, gives) in enumerate(sources):
        later = steps[index:]
        taken = tuple(cls for step in later for cls in step.accepts)
        made = tuple(cls for step in later for cls in step.gives.classes)
        left = Shape(v for v in gives.variants if not issubclass(v.cls, taken + made))
        left = left.outside(expected) if expected else left
        some_taken = any(issubclass(cls, taken) for cls in gives.classes)
        if left.variants and some_taken and not any(step.config.terminal for step in later):
            hint = "Add a step for it; to publish it as it is, name it in output.consumes.type."
            scope.error(place, f"{who} gives {left.name}, which no later step takes.", hint)
    return len(scope.findings.errors) > reported


def _way_to_reach(scope: Scope, at: Place, accepts: Shape, flow: Shape) -> str:
    for variant in flow.variants:
        if isinstance(variant, ListOf) and not variant.item.outside(accepts).variants:
            return f"To pass items on one by one, return Iterator[{variant.item.name}]."
    for variant in accepts.variants:
        if isinstance(variant, ListOf) and not flow.outside(variant.item).variants:
            return f"To take all the items, annotate them as Iterator[{variant.item.name}]."
    wanted = set(accepts.classes)
    for step in scope.config.steps[int(at[1]) + 1 :]:
        if wanted & set(scope.guess_output(step).classes):
            return f'Did you mean to put it after "{step.name}"?'
    return "Change its annotation, or add a step before it that gives this type."
