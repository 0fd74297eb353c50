"""Tells a caller that was built for other types, before anything is stored."""

from pydantic import PydanticUserError

from tpf.model.errors import PermanentError
from tpf.pipeline.plan import Plan


class SchemaMismatch(PermanentError):
    code = "SCHEMA_MISMATCH"


def check_schemas(plan: Plan, input_id: str | None, output_id: str | None) -> None:
    sides = (("input", input_id, plan.input.emits), ("output", output_id, plan.result))
    for side, given, shape in sides:
        try:
            ours = given and shape.schema_id
        except PydanticUserError:
            ours = "none"
        if given != ours:
            raise SchemaMismatch(
                f"The {side} of {plan.name} has schema id {ours}, not {given:.64}. "
                "`tpf schema FILE` prints its types."
            )
