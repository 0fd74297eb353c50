"""A toy pipeline together with the pipelines that it hands items to."""

import json
import textwrap

import pytest

from tests.support.toy import step, write_pipeline

CODE = """
def child(row: Row) -> Reply:
    calls.append(row.id)
    if (HERE / f"refuse-{row.id}").exists():
        raise tpf.PermanentError(f"No {row.id}.")
    return Reply(id=row.id)

def echo(row: Row) -> Row:
    return row

def shuffle(rows: Iterator[Row]) -> Iterator[Row]:
    import random
    rows = list(rows)
    random.shuffle(rows)
    yield from rows
"""


def to(function, settings=None, **policies):
    """A step that hands its items to each named pipeline, under its policy."""
    handed = step(function) if isinstance(function, str) else dict(function)
    for name, policy in policies.items():
        key = "observeBy" if policy in ("CHECKPOINT_ONLY", "MID_STEP_TAP") else "branchTo"
        handed.setdefault(key, []).append({"pipeline": name, "policy": policy})
    return handed | (settings or {})


def write_linked(project, *steps, children=None, code="", **settings):
    """`children` has the steps of each pipeline without a source. Returns the files."""
    write_pipeline(project, *steps, code=CODE + textwrap.dedent(code), **settings)
    for name, own in (children or {}).items():
        own = [step(each) if isinstance(each, str) else each for each in own]
        project.write(f"{name}.yaml", json.dumps({"appName": name, "steps": own}))
    return ["pipeline.yaml", *(f"{name}.yaml" for name in children or {})]


def of(harness, pipeline):
    return [execution for execution in harness.executions() if execution.pipeline == pipeline]


def received(harness, pipeline):
    """The ids in the results of a pipeline's executions, sorted as numbers."""
    found = (result["id"] for each in of(harness, pipeline) for result in each.results)
    return " ".join(sorted(found, key=int))


@pytest.fixture
def linked(project, harness):
    """`write_linked`, loaded into a harness."""
    return lambda *steps, **settings: harness(*write_linked(project, *steps, **settings))
