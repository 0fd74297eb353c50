"""Run with `pytest`. The real engine runs on temporary folders and a throwaway database."""

from pathlib import Path

import pytest

from tpf.testing import Harness

HEADER = "order_id,customer,quantity,unit_price\n"


@pytest.fixture
def pipelines():
    with Harness(*Path(__file__).parent.glob("*.yaml")) as harness:
        yield harness


def test_an_order_reaches_every_branch_and_the_observer(pipelines):
    pipelines.put("monday.csv", HEADER + "7,Customer A,3,400.00\n", pipeline="order-checkout")

    results = {execution.pipeline: execution.results for execution in pipelines.run()}

    assert list(pipelines.outputs(pipeline="order-ready")) == ["7.jsonl"]
    assert results["order-fraud-check"] == [{"order_id": "7", "needs_review": True}]
    assert "order 7" in results["order-notifications"][0]["text"]
    assert results["order-marketing"][0]["points"] == 120


def test_an_order_with_no_total_stops_its_file_before_any_branch_starts(pipelines):
    rows = "7,Customer A,3,400.00\n8,Customer B,0,5.00\n"
    pipelines.put("monday.csv", HEADER + rows, pipeline="order-checkout")

    [execution] = pipelines.run()

    assert execution.status == "FAILED"
    assert "(order_id=8) breaks the invariant steps.has_a_total" in execution.error
