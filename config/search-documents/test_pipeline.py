"""Run with `pytest`. The real engine runs with folders in place of the buckets."""

import json
from pathlib import Path

from tpf.testing import Harness


def test_a_page_is_indexed_by_its_visible_text():
    with Harness(Path(__file__).with_name("pipeline.yaml")) as pipeline:
        pipeline.put("a.html", "<title>Tea</title><script>hidden()</script><p>Green tea</p>")
        pipeline.put("logo.png", b"\x89PNG")

        pipeline.run()

        [(key, output)] = pipeline.outputs().items()
        assert key.endswith("a.html.json")
        record = json.loads(output)
        assert (record["title"], record["terms"]) == ("Tea", {"tea": 2, "green": 1})
