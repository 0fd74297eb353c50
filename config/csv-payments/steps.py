"""The steps of the payments pipeline. Their annotations tell tpf how to connect them."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

import tpf

LIMIT = Decimal("5000")
CURRENCIES = {"EUR", "GBP", "USD"}


class Row(BaseModel):
    id: str
    recipient: str
    amount: Decimal
    currency: str


class Payment(Row):
    source: str


class Approved(BaseModel):
    payment: Payment
    reference: str


class Unapproved(BaseModel):
    payment: Payment
    reason: str


Status = Approved | Unapproved


class Paid(BaseModel):
    payment: Payment
    reference: str


class Unpaid(BaseModel):
    payment: Payment
    advice: str


class Result(Row):
    status: str
    reference: str = ""
    message: str = ""


def parse(file: Path, ctx: tpf.Context) -> Iterator[Payment]:
    for row in tpf.read_records(file, Row):
        yield Payment(source=ctx.source_key, **vars(row))


async def provider(payment: Payment) -> Status:
    """A stand-in. To call a real one, add `ctx: tpf.Context` and send `ctx.idempotency_key`."""
    if payment.currency not in CURRENCIES:
        return Unapproved(payment=payment, reason="Currency not supported")
    if not 0 < payment.amount <= LIMIT:
        return Unapproved(payment=payment, reason=f"Amount must be above 0 and at most {LIMIT}")
    return Approved(payment=payment, reference=f"PAY-{payment.id}")


def record_approved(status: Approved) -> Paid:
    return Paid(payment=status.payment, reference=status.reference)


def record_unapproved(status: Unapproved) -> Unpaid:
    return Unpaid(payment=status.payment, advice=f"{status.reason}. Nothing was paid.")


def finalize(outcome: Paid | Unpaid) -> Result:
    row = outcome.payment.model_dump(exclude={"source"})
    if isinstance(outcome, Paid):
        return Result(**row, status="APPROVED", reference=outcome.reference)
    return Result(**row, status="UNAPPROVED", message=outcome.advice)
