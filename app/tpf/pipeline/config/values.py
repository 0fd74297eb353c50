"""Kinds of value that several sections take."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from tpf.model.section import Seconds


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("expected a duration longer than zero, such as PT30S")
    return seconds


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _as_text(value: object) -> object:
    return value if isinstance(value, dict | list) else str(value)


Period = Annotated[Seconds, AfterValidator(_positive)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)]
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
Text = Annotated[str, BeforeValidator(_as_text), WithJsonSchema({"type": ["string", "number"]})]
Url = Annotated[str, Field(pattern=r"^https?://[^\s/]+\S*$")]
