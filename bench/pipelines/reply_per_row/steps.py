"""The steps of workload B."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

import tpf


class Payment(BaseModel):
    id: str
    recipient: str
    amount: Decimal
    currency: str


class Reply(BaseModel):
    id: str
    amount: Decimal
    status: str


def parse(file: Path) -> Iterator[Payment]:
    yield from tpf.read_records(file, Payment)


async def provider(payment: Payment) -> Reply:
    status = "APPROVED" if payment.amount < 900 else "DECLINED"
    return Reply(id=payment.id, amount=payment.amount, status=status)
