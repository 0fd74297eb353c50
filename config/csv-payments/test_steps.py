"""Steps are plain functions, so `pytest` tests them with no database."""

import asyncio
from decimal import Decimal

import steps


def ask_provider(amount):
    payment = steps.Payment(
        source="test.csv", id="1", recipient="Supplier A", amount=Decimal(amount), currency="EUR"
    )
    return asyncio.run(steps.provider(payment))


def test_a_payment_at_the_limit_is_approved():
    result = steps.finalize(steps.record_approved(ask_provider("5000.00")))
    assert (result.status, result.reference) == ("APPROVED", "PAY-1")


def test_a_payment_over_the_limit_is_unapproved_with_the_reason():
    result = steps.finalize(steps.record_unapproved(ask_provider("5000.01")))
    assert result.status == "UNAPPROVED"
    assert "at most 5000" in result.message
