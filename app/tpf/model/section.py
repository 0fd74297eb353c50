"""What every section of a pipeline file has in common."""

from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, WithJsonSchema
from pydantic.alias_generators import to_camel


class Section(BaseModel):
    """camelCase in YAML, snake_case in Python, immutable; an unknown key is an error."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
    )


def parse_duration(value: object) -> float:
    """Seconds in an ISO 8601 duration such as PT30S, or in a plain number."""
    try:
        return TypeAdapter(timedelta).validate_python(value).total_seconds()
    except ValueError:
        raise ValueError("expected a duration such as PT30S, PT5M or P1D") from None


Seconds = Annotated[
    float,
    Field(ge=0),
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": ["string", "number"], "format": "duration"}),
]
