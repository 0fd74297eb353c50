"""Run with `pytest`. The real engine runs on temporary folders and a throwaway database."""

from pathlib import Path

import pytest

from tpf.testing import Harness

HEADER = "ID,Recipient,Amount,Currency\n"


@pytest.fixture
def pipeline():
    with Harness(Path(__file__).with_name("pipeline.yaml")) as harness:
        yield harness


def test_each_payment_gets_a_result(pipeline):
    pipeline.put("march.csv", HEADER + "1,Supplier A,5000.00,EUR\n2,Supplier B,5000.01,EUR\n")

    [execution] = pipeline.run()

    assert execution.status == "SUCCEEDED"
    _, at_the_limit, over_it = pipeline.outputs()["march.csv.out"].decode().splitlines()
    assert at_the_limit == "1,Supplier A,5000.00,EUR,APPROVED,PAY-1,"
    assert over_it.startswith("2,Supplier B,5000.01,EUR,UNAPPROVED")


def test_a_provider_that_stays_silent_fails_the_file(pipeline):
    pipeline.hold("Await Provider")
    pipeline.put("march.csv", HEADER + "1,Supplier A,10.00,EUR\n")
    pipeline.run()

    [request] = pipeline.pending()
    assert request.payload.recipient == "Supplier A"
    pipeline.time_out(request)
    [execution] = pipeline.run()

    assert execution.status == "FAILED"
    assert pipeline.outputs() == {}
