"""Carries the place in a list from one page to the next, as opaque text."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Generic, TypeVar

from pydantic import Field, TypeAdapter

from tpf.model.errors import InvalidData

T = TypeVar("T")
Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class Cursor(Generic[T]):
    def __init__(self, place: type[T]) -> None:
        self._adapter = TypeAdapter(place)

    def write(self, place: T) -> str:
        return urlsafe_b64encode(self._adapter.dump_json(place)).decode().rstrip("=")

    def read(self, text: str | None) -> T | None:
        try:
            return self._adapter.validate_json(urlsafe_b64decode(text + "==")) if text else None
        except ValueError:
            raise InvalidData("The cursor is not the `next` of a page of this list.") from None
