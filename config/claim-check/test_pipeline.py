"""Run with `pytest`. The real engine runs on temporary folders and a throwaway database."""

import json
from pathlib import Path

import pytest

from tpf.testing import Harness


@pytest.fixture
def pipeline():
    with Harness(Path(__file__).with_name("pipeline.yaml")) as harness:
        yield harness


def test_the_text_stays_out_of_the_request_and_comes_back(pipeline):
    pipeline.hold("Await Review")
    pipeline.put("a.txt", "One.\n\nTwo.")
    pipeline.run()

    [request] = pipeline.pending()
    assert (request.payload.text, request.payload.textRef.size_bytes) == (None, 10)
    pipeline.answer(request, request.payload)
    pipeline.run()

    lines = pipeline.outputs()["a.jsonl"].splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["One.", "Two."]
