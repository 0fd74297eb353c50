"""Run with `pytest`. The real engine runs with folders in place of the standard streams."""

import json
from pathlib import Path

from tpf.testing import Harness


def test_a_name_is_greeted():
    with Harness(Path(__file__).with_name("pipeline.yaml")) as pipeline:
        pipeline.put("request.json", '{"name": "Ada"}')

        pipeline.run()

        [output] = pipeline.outputs().values()
        assert json.loads(output) == {"message": "Hello, Ada!"}
