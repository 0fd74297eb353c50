"""Small pipelines for testing the engine: lines of text in, JSON Lines out."""

import json
import textwrap

import pytest

PRELUDE = """
import asyncio, os, signal, threading, time
from collections.abc import AsyncIterator, Iterator
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

import tpf

HERE = Path(__file__).parent
calls = []


class Row(BaseModel):
    id: str
    amount: Decimal = Decimal(0)


class Reply(BaseModel):
    id: str


def parse(file: Path) -> Iterator[Row]:
    for word in file.read_text().split():
        id, _, amount = word.partition("=")
        yield Row(id=id, amount=amount or 0)


async def provider(row: Row, ctx: tpf.Context) -> Reply:
    calls.append((row.id, ctx.idempotency_key))
    return Reply(id=row.id)


def first_time(name):
    \"\"\"True once for each name, across processes.\"\"\"
    try:
        (HERE / name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def until(name):
    while not (HERE / name).exists():
        time.sleep(0.01)

"""


def step(function, **settings):
    return {"name": function, "service": f"steps.{function}", **settings}


def ask(function="provider", *, name="ask", key=None, step=None, **settings):
    """An await step. `settings` go under `await`, and `step` beside it."""
    transport = {"type": "function", "service": f"steps.{function}"}
    return {
        "name": name,
        "kind": "await",
        "idempotency": key or {"fields": ["id"]},
        "await": {"transport": transport, **settings},
        **(step or {}),
    }


def write_pipeline(project, *steps, code="", source=None, target=None, **settings):
    """Steps are function names or mappings. `code` follows PRELUDE in steps.py."""
    inbox = {"provider": "filesystem", "location": {"root": "inbox"}, "poll": {"settle": 0}}
    outbox = {
        "provider": "filesystem",
        "location": {"root": "outbox"},
        "naming": {"keyTemplate": "{groupKey}.out"},
        "payload": {"format": "jsonl"},
    }
    document = {
        "appName": "toy",
        "sources": {"inbox": inbox | (source or {})},
        "input": {"from": "inbox"},
        "steps": [step(each) if isinstance(each, str) else each for each in steps],
        "publish": {"outbox": outbox | (target or {})},
        "output": {"to": "outbox"},
        "retry": {"backoff": 0},
    } | settings
    (project / "inbox").mkdir(exist_ok=True)
    project.write("steps.py", PRELUDE + textwrap.dedent(code))
    stated = {key: value for key, value in document.items() if value is not None}
    project.write("pipeline.yaml", json.dumps(stated, indent=1))


def numbers(count):
    return " ".join(map(str, range(1, count + 1)))


def rows(project, key="a.out"):
    return [json.loads(line) for line in project.read(f"outbox/{key}").splitlines()]


def ids(project, key="a.out"):
    return " ".join(row["id"] for row in rows(project, key))


def asked(pipeline):
    """The ids that `provider` was called with."""
    return sorted(id for id, _ in pipeline.module().calls)


@pytest.fixture
def toy(project, harness):
    """`write_pipeline`, loaded into a harness."""

    def load(*steps, **settings):
        write_pipeline(project, *steps, **settings)
        return harness(real_time=True)

    return load
