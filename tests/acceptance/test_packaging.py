"""The first run of someone who installed tpf from a wheel or a git URL, far from the checkout."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.support.machine import CHECKOUT, require_program
from tests.support.postgres import remove_embedded_data

LEFTOVERS = ["outbox/payments.csv.out", ".tpf/postgres.id", "__pycache__/steps.pyc"]
pytestmark = pytest.mark.timeout(600)  # A first install downloads every dependency.


def call(*command, cwd=None):
    env = {name: value for name, value in os.environ.items() if name != "TPF_DATABASE_URL"}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def uv(*arguments):
    own = CHECKOUT / ".tools/uv/bin/uv"
    return call(own if own.exists() else require_program("uv"), "--system-certs", *arguments)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a repository of its own, in which the example has been run."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("app", "workers", "migrations", "config"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(CHECKOUT / name, folder / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    for name in LEFTOVERS:
        leftover = folder / "config/csv-payments" / name
        leftover.parent.mkdir(exist_ok=True)
        leftover.write_text("left by a run")
    git = (require_program("git"), "-C", folder, "-c", "user.name=test", "-c", "user.email=")
    call(*git, "init")
    call(*git, "add", ".")
    call(*git, "commit", "--no-gpg-sign", "--no-verify", "-m", "Source")
    return folder


@pytest.fixture(scope="module")
def dist(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, source)
    return folder


def test_the_archives_carry_the_examples_without_what_a_run_left(dist):
    with zipfile.ZipFile(*dist.glob("*.whl")) as wheel, tarfile.open(*dist.glob("*.gz")) as sdist:
        assert "tpf/templates/csv-payments/inbox/payments.csv" in wheel.namelist()
        assert {"tpf/workers/__init__.py", "tpf/migrations/__init__.py"} <= set(wheel.namelist())
        names = wheel.namelist() + sdist.getnames()
    assert [name for name in names if name.endswith(tuple(LEFTOVERS))] == []


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_init_and_run_then_move_and_run_again(origin, source, request, tmp_path):
    request.addfinalizer(lambda: remove_embedded_data(tmp_path))
    package = f"git+{source.as_uri()}"
    if origin == "wheel":
        (package,) = request.getfixturevalue("dist").glob("*.whl")
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv/bin/python", package)
    tpf = tmp_path / "venv/bin/tpf"

    call(tpf, "init", "demo", cwd=tmp_path)
    first = json.loads(call(tpf, "run", "demo/pipeline.yaml", "--json", cwd=tmp_path))
    assert (first["admitted"], first["succeeded"]) == (1, 1)
    (output,) = (tmp_path / "demo/outbox").glob("*.out")
    rows = list(csv.DictReader(output.read_text().splitlines()))
    assert [row["id"] for row in rows] == [str(id) for id in range(1001, 1011)]
    assert [row["id"] for row in rows if row["status"] != "APPROVED"] == ["1004", "1007"]

    moved = (tmp_path / "demo").rename(tmp_path / "moved")
    second = json.loads(call(tpf, "run", "pipeline.yaml", "--json", cwd=moved))
    assert (second["admitted"], second["duplicate"]) == (0, 1)
    (execution,) = json.loads(call(tpf, "executions", "list", "--json", cwd=tmp_path))
    assert execution["status"] == "SUCCEEDED"
