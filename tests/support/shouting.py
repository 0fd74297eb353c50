"""A pipeline that copies text files in capitals, and the pruning of its history."""

import json
from uuid import UUID

from tpf.store import retention

STEPS = """
    from collections.abc import Iterator
    from pathlib import Path

    from pydantic import BaseModel

    import tpf


    class Pair(BaseModel):
        left: tpf.PayloadRef
        right: tpf.PayloadRef


    class Batch(BaseModel):
        files: list[tpf.PayloadRef]


    def lines(text: str) -> Iterator[str]:
        yield from text.splitlines(keepends=True)


    def shout(line: str) -> str:
        if line.startswith("bad"):
            raise tpf.PermanentError("No such word.")
        if line.startswith("later"):
            raise tpf.RetryAfter(3600, "The dictionary is closed.")
        if line.startswith("skip"):
            raise tpf.Reject("Not a word.")
        return line.upper()


    def pair(given: Pair, ctx: tpf.Context) -> str:
        return (ctx.materialize(given.left, 99) + ctx.materialize(given.right, 99)).decode()


    def batch(given: Batch, ctx: tpf.Context) -> str:
        return "".join(ctx.materialize(file, 99).decode() for file in given.files)
"""
SELECTIONS = {
    "pair": {"mode": "together", "keys": {"left": "a.txt", "right": "b.txt"}},
    "batch": {"mode": "together", "into": "files"},
}


def write_shouting(project, first="lines", target=None, top=None, **source):
    """`first` is `lines`, `pair` or `batch`. `source` and `target` add to those sections."""
    source["poll"] = {"settle": "PT0S"} | source.get("poll", {})
    inbox = {"provider": "filesystem", "location": {"root": "./inbox"}} | source
    outbox = {"provider": "filesystem", "location": {"root": "./outbox"}} | (target or {})
    selection = {"selection": SELECTIONS[first]} if first in SELECTIONS else {}
    document = {
        "appName": "shouting",
        "sources": {"inbox": inbox},
        "input": {"from": "inbox"} | selection,
        "steps": [
            {"name": "Read", "service": f"steps.{first}"},
            {"name": "Shout", "service": "steps.shout"},
        ],
        "publish": {"outbox": outbox},
        "output": {"to": "outbox"},
    }
    (project / "inbox").mkdir(exist_ok=True)
    project.write("steps.py", STEPS)
    project.write("pipeline.yaml", json.dumps(document | (top or {})))


def prune(h):
    [pipeline] = h.node.pipelines
    assert h.node.database.call(retention.prune, pipeline.id, 0, UUID(int=0)).executions
    assert h.executions() == []
