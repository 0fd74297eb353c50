"""Run with `pytest`. The real engine runs on temporary folders and a throwaway database."""

from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pytest

from tpf.testing import Harness


@pytest.fixture
def pipeline():
    with Harness(Path(__file__).with_name("pipeline.yaml")) as harness:
        yield harness


def test_two_archives_may_hold_the_same_name(pipeline):
    for month in ("march", "april"):
        with ZipFile(data := BytesIO(), "w") as archive:
            archive.writestr("readme.txt", month)
        pipeline.put(f"{month}.zip", data.getvalue())

    pipeline.run()

    assert pipeline.outputs("outbox") == {
        "march/readme.txt": b"march",
        "april/readme.txt": b"april",
    }
