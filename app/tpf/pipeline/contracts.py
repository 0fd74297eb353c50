"""Settles a type that both the pipeline file and an annotation may state."""

from typing import Any

from tpf.pipeline.config.sources import ContractConfig
from tpf.pipeline.findings import Place
from tpf.pipeline.scope import Scope
from tpf.pipeline.shapes import Shape
from tpf.pipeline.signatures import UNSTATED


def stated_contract(scope: Scope, place: Place, contract: ContractConfig) -> Shape | None:
    """The type in `input.emits` or `output.consumes`, if there is one."""
    by_path = scope.named_shape((*place, "type"), contract.type) if contract.type else None
    if not contract.type_name or (
        contract.type and contract.type.endswith(f".{contract.type_name}")
    ):
        return by_path
    by_name = scope.named_shape((*place, "typeName"), contract.type_name)
    if by_path and by_name and set(by_path.classes) != set(by_name.classes):
        scope.error(
            (*place, "typeName"), f"typeName is {by_name.name}, but type is {by_path.name}."
        )
    return by_path or by_name


def agreed_output(
    scope: Scope, place: Place, who: str, annotation: Any, stated: Shape | None
) -> Shape | None:
    """What a function gives. It may return dicts for a type that the pipeline file states."""
    if annotation is UNSTATED:
        if stated is None:
            hint = "Annotate its return type, as in def step(item: A) -> B."
            scope.error(place, f"{who} does not say what it gives.", hint)
        return stated
    annotated = scope.shape(annotation)
    if stated is None:
        return annotated
    typed = Shape(v for v in annotated.variants if v.cls not in (dict, object))
    if typed.outside(stated).variants or not annotated.variants:
        hint = "Change one of them, or leave the type out of this file."
        scope.error(place, f"{who} gives {annotated.name}, but this says {stated.name}.", hint)
        return annotated
    return annotated if len(typed.variants) == len(annotated.variants) else stated
