"""The steps of all six pipelines. `tpf check *.yaml` compares the types where they meet."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

import tpf

REVIEW_ABOVE = Decimal("1000")


class OrderRequest(BaseModel, frozen=True):
    order_id: str
    customer: str
    quantity: int
    unit_price: Decimal


class OrderCreated(BaseModel, frozen=True):
    order_id: str
    customer: str
    total: Decimal


class ReadyOrder(BaseModel, frozen=True):
    order_id: str
    customer: str
    total: Decimal
    shipping: str


class FraudVerdict(BaseModel, frozen=True):
    order_id: str
    needs_review: bool


class Notice(BaseModel, frozen=True):
    order_id: str
    text: str


class Points(BaseModel, frozen=True):
    order_id: str
    customer: str
    points: int


class Sample(BaseModel, frozen=True):
    shipping: str
    total: Decimal


def parse(file: Path) -> Iterator[OrderRequest]:
    yield from tpf.read_records(file, OrderRequest)


def create(request: OrderRequest) -> OrderCreated:
    total = request.quantity * request.unit_price
    return OrderCreated(order_id=request.order_id, customer=request.customer, total=total)


def has_a_total(order: OrderCreated) -> bool:
    return order.total > 0


def make_ready(order: OrderCreated) -> ReadyOrder:
    return ReadyOrder(**vars(order), shipping="express" if order.total >= 100 else "standard")


def check_fraud(order: OrderCreated) -> FraudVerdict:
    return FraudVerdict(order_id=order.order_id, needs_review=order.total > REVIEW_ABOVE)


def write_notice(order: OrderCreated) -> Notice:
    text = f"{order.customer}, we have your order {order.order_id} for {order.total}."
    return Notice(order_id=order.order_id, text=text)


def award_points(order: ReadyOrder) -> Points:
    return Points(order_id=order.order_id, customer=order.customer, points=int(order.total // 10))


def sample(order: ReadyOrder) -> Sample:
    return Sample(shipping=order.shipping, total=order.total)
