"""Calls `tpf` commands inside the test's process, which spares starting one for each."""

import json
import sys
from subprocess import CompletedProcess

import pytest

from tpf.cli.main import main


@pytest.fixture
def command(project, monkeypatch, capfd):
    """`command(*args, expect=0)` runs in the project's folder, on its database. With `--json`
    it returns the parsed result."""
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("TPF_DATABASE_URL", project.database_url)
    # Logging would go on writing to this test's captured stream.
    monkeypatch.setattr("tpf.telemetry.logs.configure", lambda *_, **__: None)

    def call(*args, expect=0):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["tpf", *map(str, args)])
        with pytest.raises(SystemExit) as ended:
            main()
        result = CompletedProcess(args, ended.value.code or 0, *capfd.readouterr())
        assert result.returncode == expect, result.stdout + result.stderr
        return json.loads(result.stdout) if "--json" in args else result

    return call
