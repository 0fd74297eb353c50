"""Run with `pytest`. The real engine runs on temporary folders and a throwaway database."""

from pathlib import Path

import pytest

from tpf.testing import Harness


@pytest.fixture
def pipeline():
    with Harness(Path(__file__).with_name("pipeline.yaml")) as harness:
        yield harness


def test_an_invoice_waits_for_its_catalogue(pipeline):
    pipeline.put("invoice.csv", "article,quantity\ncrate,2\ndrum,1\n")
    assert pipeline.run() == []

    pipeline.put("catalogue.csv", "article,price\ncrate,4.50\n")
    [execution] = pipeline.run()

    assert pipeline.outputs()["invoice.csv"].splitlines()[1:] == [b"crate,2,9.00"]
    assert [reject.reason for reject in execution.rejects] == ["drum is not in the catalogue."]
