import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from tpf.pipeline.reference import pipeline_schema, reference_page

ROOT = Path(__file__).parents[2]


@pytest.fixture
def payments(project):
    project.copy_example("csv-payments")
    return project


def test_check_shows_the_types_and_tries_the_connections(payments):
    shown = payments.tpf("check", "--connect", "pipeline.yaml").stdout
    assert "Path -> Payment (many)" in shown
    assert "database: reached." in shown
    assert 'csv-payments, target "outbox": reached.' in shown


def test_check_names_what_it_cannot_reach(payments):
    (payments / "inbox").rename(payments / "elsewhere")
    closed = {"TPF_DATABASE_URL": f"postgresql://tpf:hunter2@/tpf?host={payments.root}"}
    shown = payments.tpf("check", "--connect", "--json", "pipeline.yaml", env=closed, expect=2)
    report = json.loads(shown.stdout)
    assert [bool(each["error"]) for each in report["connections"]] == [True, True, False]
    assert not report["ok"]
    assert "hunter2" not in shown.stdout + shown.stderr


def test_errors_exit_with_2_and_printing_steps_leave_json_alone(payments):
    payments.write("steps.py", payments.read("steps.py") + "print('loading')\n")
    payments.write("pipeline.yaml", payments.read("pipeline.yaml").replace("include", "inclde"))
    [error] = json.loads(payments.tpf("check", "--json", "pipeline.yaml", expect=2).stdout)[
        "errors"
    ]
    assert (error["file"], error["suggestion"]) == ("pipeline.yaml", 'Did you mean "include"?')
    shown = payments.tpf("check", "pipeline.yaml", "absent.yaml", expect=2).stderr
    assert f'pipeline.yaml:{error["line"]}: unknown key "inclde"' in shown
    assert "absent.yaml:1: cannot read this file" in shown


def test_schema_ids_are_the_same_in_every_process(payments):
    first, second = (json.loads(payments.tpf("schema", "pipeline.yaml").stdout) for _ in "12")
    assert first == second
    assert first["input"] == {"type": "Path", "schemaId": None, "schema": None}
    assert len(first["output"]["schemaId"]) == 16
    assert "amount" in first["output"]["schema"]["required"]


def test_an_inferred_block_compiles(project):
    project.write("sales.csv", "Order Id;Total;Day\n007;1,234;2026-01-31\n008;;2026-02-01\n")
    options = ("--payload", '{"csv": {"decimal": ","}}')
    block = project.tpf("schema", "--infer", "sales.csv", *options).stdout
    project.write("pipeline.yaml", f"appName: a\ninput: {{emits: {{typeName: Sales}}}}\n{block}")
    schema = json.loads(project.tpf("schema", "pipeline.yaml").stdout)["input"]["schema"]
    assert schema["required"] == ["order_id", "day"]
    assert schema["properties"]["order_id"]["type"] == "string"
    assert "Cannot read" in project.tpf("schema", "--infer", "absent.csv", expect=2).stderr


def test_the_editors_schema_takes_the_examples_and_refuses_a_wrong_location():
    validator = jsonschema.Draft202012Validator(pipeline_schema())
    for file in ROOT.glob("config/*/pipeline.yaml"):
        validator.validate(YAML(typ="safe").load(file))
    source = {"provider": "s3", "location": {"root": "inbox"}}
    assert not validator.is_valid({"appName": "a", "sources": {"in": source}})


def test_the_reference_page_is_current():
    page = (ROOT / "docs/reference.md").read_text()
    assert page == reference_page(), "Run: tpf schema --reference > docs/reference.md"
