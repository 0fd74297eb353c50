"""`tpf init`, and what all commands share."""

import json
import os
import re
import subprocess
import sys

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.support.machine import CHECKOUT


def test_init_writes_the_example_and_its_own_test_passes(standalone_project):
    project = standalone_project
    written = json.loads(project.tpf("init", "my demo", "--json").stdout)["files"]
    assert sorted(written) == [name for name in project.files("my demo") if name[0] != "."]
    assert {"inbox/payments.csv", "steps.py", "test_pipeline.py"} <= set(written)
    first, rest = project.read("my demo/pipeline.yaml").split("\n", 1)
    assert rest == (CHECKOUT / "config/csv-payments/pipeline.yaml").read_text()
    schema = project.read("my demo/" + first.removeprefix("# yaml-language-server: $schema="))
    validator = jsonschema.Draft202012Validator(json.loads(schema))
    validator.validate(document := YAML(typ="safe").load(rest))
    assert not validator.is_valid(document | {"stepz": []})
    assert (project / "my demo/.tpf").is_dir()
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q"],
        cwd=project / "my demo",
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        check=True,
    )
    assert not (project / "my demo/outbox").exists()


@pytest.mark.parametrize(
    ("template", "pattern"),
    [
        ("order-checkout", r"tpf run d/pipeline.yaml( d/[a-z-]+\.yaml){5}"),
        ("stdio-greeting", "tpf run d/pipeline.yaml < d/inbox/request.json"),
    ],
)
def test_init_suggests_the_whole_command(standalone_project, template, pattern):
    said = standalone_project.tpf("init", "d", "--template", template).stdout
    assert re.fullmatch(f"Next: {pattern}", said.splitlines()[-1])


def test_init_overwrites_nothing(standalone_project):
    project = standalone_project
    project.write("demo/steps.py", "mine")
    assert "already has steps.py" in project.tpf("init", "demo", expect=2).stderr
    assert project.files("demo") == ["steps.py"]
    assert project.read("demo/steps.py") == "mine"


def test_init_beside_other_files_leaves_their_state_folder_in_charge(standalone_project):
    standalone_project.write("flows/other.yaml", "appName: other")
    standalone_project.tpf("init", "flows")
    assert not (standalone_project / "flows/.tpf").exists()


def test_a_usage_error_is_one_message_with_the_users_text_as_typed(standalone_project):
    result = standalone_project.tpf("init", "demo", "--template", "[/red]../x", expect=2)
    assert result.stdout == ""
    (message,) = result.stderr.splitlines()
    assert '"[/red]../x"' in message
    assert "csv-payments" in message


def test_a_file_in_place_of_the_folder_is_named(standalone_project):
    standalone_project.write("demo", "a file")
    assert standalone_project.tpf("init", "demo", expect=2).stderr.startswith(
        "Cannot write to demo"
    )


def test_help_lists_the_commands_and_a_typo_gets_a_suggestion(standalone_project):
    assert "Write a working example" in standalone_project.tpf("--help").stdout
    assert "'init'" in standalone_project.tpf("initt", expect=2).stderr


def test_a_closed_pipe_is_quiet():
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end) as pipe:
        command = [sys.executable, "-m", "tpf", "--version"]
        result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (1, b"")
