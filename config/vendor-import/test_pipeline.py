"""Run with `pytest`. The real engine runs on temporary folders and a throwaway database."""

import gzip
from decimal import Decimal
from pathlib import Path

import pytest
from pyiceberg.catalog import load_catalog

from tpf.testing import Harness

HEADER = "transaction_id,amount,currency,date\n"


@pytest.fixture
def pipeline():
    with Harness(Path(__file__).with_name("pipeline.yaml")) as harness:
        yield harness


def amounts(pipeline):
    uri = "postgresql+psycopg2://" + pipeline.database_url.partition("://")[2]
    with load_catalog("tpf", type="sql", uri=uri) as catalog:
        rows = catalog.load_table("staging.vendor.transactions").scan().to_arrow().to_pylist()
    return sorted((row["transaction_id"], row["amount"]) for row in rows)


def test_a_corrected_file_replaces_only_its_own_rows(pipeline):
    pipeline.put("north.csv.gz", gzip.compress(f"{HEADER}001,10.00,EUR,2026-03-01\n".encode()))
    pipeline.put("south.csv.gz", gzip.compress(f"{HEADER}002,20.00,EUR,2026-03-01\n".encode()))
    assert [execution.error for execution in pipeline.run()] == [None, None]

    pipeline.put("north.csv.gz", gzip.compress(f"{HEADER}001,12.50,EUR,2026-03-01\n".encode()))
    pipeline.run()

    assert amounts(pipeline) == [("001", Decimal("12.50")), ("002", Decimal("20.00"))]


def test_a_file_with_no_amounts_fails(pipeline):
    pipeline.put("north.csv.gz", gzip.compress(b"transaction_id,currency,date\n1,EUR,2026-03-01\n"))

    [execution] = pipeline.run()

    assert execution.status == "FAILED"
    assert '"amount" is missing' in execution.error
