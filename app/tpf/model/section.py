"""What every section of a pipeline file has in common."""

import ast
import inspect
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise
from textwrap import dedent
from typing import Annotated, Any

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
    )

    @classmethod
    def meanings(cls) -> dict[str, str]:
        """Each key's docstring. Pydantic would read these at import: a seventh of start-up."""
        found = {}
        for owner in filter(lambda base: issubclass(base, Section), reversed(cls.__mro__)):
            with suppress(OSError):  # Installed without its source.
                definition: Any = ast.parse(dedent(inspect.getsource(owner))).body[0]
                for statement, following in pairwise(definition.body):
                    match statement, following:
                        case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                            found[name] = inspect.cleandoc(text)
        fields = cls.model_fields.items()
        return {field.alias or name: found[name] for name, field in fields if name in found}

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        described = handler.resolve_ref_schema(handler(schema))
        for key, meaning in cls.meanings().items():
            described["properties"][key]["description"] = meaning
        return described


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
