"""Run with `pytest`. The real engine runs on temporary folders and a throwaway database."""

from pathlib import Path

import pytest

from tpf.testing import Harness


@pytest.fixture
def pipeline():
    with Harness(Path(__file__).with_name("pipeline.yaml")) as harness:
        yield harness


def test_stray_blanks_are_removed(pipeline):
    pipeline.put("a.txt", "\n  One  \r\nTwo\n\n")

    [execution] = pipeline.run()

    assert execution.status == "SUCCEEDED"
    assert pipeline.outputs("outbox") == {"normalized-a.txt": b"One\nTwo\n"}
