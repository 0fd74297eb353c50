"""Tells a caller that was built for other types, before anything is stored."""

from tpf.model.errors import PermanentError
from tpf.pipeline.plan import Plan


class SchemaMismatch(PermanentError):
    code = "SCHEMA_MISMATCH"


def check_schemas(plan: Plan, input_id: str | None, output_id: str | None) -> None:
    sides = (("input", input_id, plan.input.emits), ("output", output_id, plan.result))
    for side, given, shape in sides:
        if given and given != shape.schema_id:
            raise SchemaMismatch(
                f"The {side} of {plan.name} has schema id {shape.schema_id}, not {given:.64}. "
                "`tpf schema FILE` prints its types."
            )
