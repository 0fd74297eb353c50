import dataclasses
import json
import math
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, TypedDict
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    computed_field,
    field_serializer,
    field_validator,
)

from tpf.model.context import TimedOut
from tpf.model.errors import InvalidData, PermanentError
from tpf.model.reference import PayloadRef
from tpf.pipeline.shapes import Shape


class Approved(BaseModel):
    id: str
    amount: Decimal


class Declined(BaseModel):
    id: str
    amount: Decimal


class Inner(BaseModel):
    blob: bytes
    ratio: float


@dataclasses.dataclass
class Mixed:
    text: str
    inner: Inner
    amount: Decimal
    day: date
    id: UUID | None


class Awkward(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    cents: Annotated[int, AfterValidator(lambda units: units * 100)]
    day: date
    hidden: str = Field(exclude=True)
    renamed: str = Field(validation_alias="in", serialization_alias="out")
    rate: Decimal

    @field_validator("day", mode="before")
    @classmethod
    def _local_date(cls, text):
        return datetime.strptime(text, "%d/%m/%Y").date()

    @field_serializer("rate")
    def _rounded(self, rate):
        return f"{rate:.2f}"

    @computed_field
    def double(self) -> int:
        return self.cents * 2


class Animal(BaseModel):
    name: str


class Dog(Animal):
    tricks: int


class Colour(Enum):
    RED = "red"


class Row(TypedDict):
    amount: Decimal
    colour: Colour


@dataclasses.dataclass(slots=True)
class Doubling:
    count: int

    def __post_init__(self):
        self.count *= 2


@dataclasses.dataclass
class Labelled:
    count: int
    label: str = dataclasses.field(init=False)

    def __post_init__(self):
        self.label = f"n{self.count}"


STATUS = Shape.of(Approved | Declined)
ONE = {"id": "a", "amount": Decimal("0.10")}


def through(shape, value):
    return shape.decode(shape.encode(value))


def test_variants_with_the_same_fields_keep_their_type():
    assert STATUS.encode(Declined(**ONE)) == b'{"Declined":{"id":"a","amount":"0.10"}}'
    assert type(through(STATUS, Declined(**ONE))) is Declined
    assert type(through(STATUS, Approved(**ONE))) is Approved


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    text=st.text(st.characters(codec=None, exclude_categories=()) | st.just("\0"), max_size=8),
    blob=st.binary(max_size=8),
    ratio=st.floats(),
    amount=st.decimals(allow_nan=False, allow_infinity=False),
    day=st.dates(),
    id=st.none() | st.uuids(),
)
def test_any_value_reads_back_exactly(text, blob, ratio, amount, day, id):
    value = Mixed("-".join(text), Inner(blob=blob, ratio=ratio), amount, day, id)
    data = Shape.of(Mixed).encode(value)
    json.loads(data, parse_constant=pytest.fail)
    assert repr(Shape.of(Mixed).decode(data)) == repr(value)


def test_a_lone_surrogate_survives_beside_bytes_and_nan():
    value = Mixed("a\ud800\0", Inner(blob=b"\xff", ratio=math.nan), Decimal(1), date.min, None)
    assert repr(through(Shape.of(Mixed | Approved), value)) == repr(value)


def test_validators_serializers_aliases_and_exclusions_change_nothing():
    given = {"cents": 3, "day": "02/01/2026", "hidden": "h", "in": "r", "rate": Decimal("0.125")}
    value = Awkward(**given)
    assert through(Shape.of(Awkward), value) == value
    assert through(Shape.of(Doubling), Doubling(2)) == Doubling(2)


def test_a_strangers_value_passes_the_types_validators():
    given = b'{"cents": 3, "day": "02/01/2026", "hidden": "h", "in": "r", "rate": "1"}'
    assert Shape.of(Awkward).parse(given).cents == 300


def test_a_strangers_number_keeps_its_digits():
    item = Shape.of(Approved).parse('{"id": "a", "amount": 12345678901234567890.10}')
    assert str(item.amount) == "12345678901234567890.10"


def test_a_subclass_keeps_its_own_fields():
    shape = Shape.of(Animal)
    assert shape.encode(Animal(name="a")) == b'{"name":"a"}'
    assert through(shape, Dog(name="a", tricks=2)) == Dog(name="a", tricks=2)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (SecretStr, SecretStr("hunter2")),
        (Animal, Dog(name="hunter2", tricks=1)),
        (Approved | Declined, Declined(id="hunter2", amount=1)),
        (dict[str, Any], {"hunter2": 1, "amount": Decimal("1.50")}),
    ],
)
def test_what_would_change_in_storage_is_refused_by_field(annotation, value):
    holder = dataclasses.make_dataclass("Holder", [("held", annotation)])
    with pytest.raises(PermanentError, match=r'Holder cannot be stored as JSON: "held') as refused:
        Shape.of(holder).encode(holder(value))
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[Approved | Declined], [Declined(**ONE), Approved(**ONE)]),
        (list[Approved], []),
        (Labelled, Labelled(2)),
        (Approved | TimedOut[Approved | Declined], TimedOut(Declined(**ONE))),
        (TimedOut[list[Approved]], TimedOut([Approved(**ONE)])),
        (str | bytes, b"\xff\x00"),
        (str, "a:b\udc80"),
        (Row, {"amount": Decimal("1.0"), "colour": Colour.RED}),
        (dict, {"a": [1, None, {"type": "b"}]}),
        (PayloadRef, PayloadRef(provider="s3", key="k", size_bytes=2)),
    ],
)
def test_other_kinds_of_item_read_back(annotation, value):
    assert through(Shape.of(annotation), value) == value


def test_an_untagged_value_must_fit_exactly_one_variant():
    with pytest.raises(InvalidData, match="fits Approved and Declined; say which"):
        STATUS.parse('{"id": "a", "amount": 1}')
    with pytest.raises(InvalidData, match='as Approved, "amount": Field required'):
        STATUS.parse('{"id": "a"}')
    assert Shape.of(Approved | Inner).parse('{"id": "a", "amount": "0.10"}') == Approved(**ONE)


@pytest.mark.parametrize("data", [b"", b"{", b"[" * 100_000, b"\xff", b'{"Approved":{}}', b"null"])
def test_broken_json_is_invalid_data(data):
    for read in (STATUS.decode, STATUS.parse, Shape.of(Approved).decode):
        with pytest.raises(InvalidData):
            read(data)


def test_coerce_builds_dicts_and_names_what_it_cannot_take():
    item = Approved(**ONE)
    assert STATUS.coerce(item) is item
    assert STATUS.coerce({"Declined": ONE}) == Declined(**ONE)
    assert Shape.of(list[Approved]).coerce([ONE]) == [item]
    with pytest.raises(PermanentError, match=r"Expected Approved \| Declined, but got str"):
        STATUS.coerce("a")
    with pytest.raises(PermanentError, match='"amount": Field required'):
        Shape.of(Approved).coerce({"id": "a"})


def test_the_schema_id_follows_the_fields_and_not_their_order():
    def made(*fields):
        return Shape.of(dataclasses.make_dataclass("Order", fields)).schema_id

    assert made(("a", int), ("title", str)) == made(("title", str), ("a", int))
    assert made(("a", int), ("title", str)) != made(("a", int), ("title", int))
