"""A user's project folder, driven through real `tpf` processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress

import pytest

from tests.support.machine import CHECKOUT, wait_until
from tests.support.postgres import remove_embedded_data, sql


class Process(subprocess.Popen):
    """A command in a process group of its own, with its output in files."""

    def __init__(self, command, logs, **options):
        self._out, self._err = logs.with_suffix(".out"), logs.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            super().__init__(command, stdout=out, stderr=err, start_new_session=True, **options)

    @property
    def output(self):
        return self._out.read_text(errors="replace")

    @property
    def log(self):
        return self._err.read_text(errors="replace")

    def wait_for_log(self, text, count=1):
        """Waits until stderr has shown `text` that often; fails at once if the process ends."""
        wait_until(lambda: self.poll() is not None or self.log.count(text) >= count)
        assert self.log.count(text) >= count, self.log

    def signal_group(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def kill_group(self):
        self.signal_group(signal.SIGKILL)
        self.wait()


class Project:
    def __init__(self, root, database_url):
        self.root = root
        self.database_url = database_url
        self.env = {"TPF_DATABASE_URL": database_url, "NO_COLOR": "1"}
        """Added to every command's environment. None removes a variable."""
        self._processes = []
        self._logs = root.with_name(f"{root.name}-logs")
        self._logs.mkdir(parents=True)
        root.mkdir(exist_ok=True)

    def __truediv__(self, path):
        return self.root / path

    def write(self, path, content):
        """Writes bytes as they are, or text without its common indentation."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).removeprefix("\n").encode()
        file.write_bytes(content)
        return file

    def read(self, path):
        return (self.root / path).read_text()

    def files(self, folder):
        """Every file below `folder`, hidden ones too, as sorted relative names."""
        top = self.root / folder
        return sorted(str(path.relative_to(top)) for path in top.rglob("*") if path.is_file())

    def copy_example(self, name):
        leftovers = shutil.ignore_patterns("outbox", ".tpf", "__pycache__")
        shutil.copytree(CHECKOUT / "config" / name, self.root, ignore=leftovers, dirs_exist_ok=True)

    def start(self, *args, env=None, cwd=None, stdin=subprocess.DEVNULL):
        """Starts `tpf ARGS` in the background. Its process group is killed after the test."""
        variables = os.environ | self.env | (env or {})
        process = Process(
            [sys.executable, "-P", "-m", "tpf", *map(str, args)],
            self._logs / str(len(self._processes)),
            cwd=cwd or self.root,
            env={name: str(value) for name, value in variables.items() if value is not None},
            stdin=stdin,
        )
        self._processes.append(process)
        return process

    def tpf(self, *args, expect=0, input=b"", timeout=120, **options):
        """Runs `tpf ARGS` to its end, and checks its exit status unless `expect` is None."""
        process = self.start(*args, stdin=subprocess.PIPE, **options)
        process.communicate(input.encode() if isinstance(input, str) else input, timeout)
        result = subprocess.CompletedProcess(
            process.args, process.returncode, process.output, process.log
        )
        assert expect in (None, result.returncode), f"{result.stdout}\n{result.stderr}"
        return result

    def run(self, *args, file="pipeline.yaml", **options):
        """The summary of `tpf run pipeline.yaml --json`."""
        return json.loads(self.tpf("run", file, "--json", *args, **options).stdout)

    def sql(self, query, *args):
        return sql(self.database_url, query, *args)

    def close(self):
        for process in self._processes:
            process.kill_group()

    def transcript(self):
        """Every command and the end of its stderr."""
        return "".join(
            f"$ tpf {' '.join(process.args[4:])}\n{process.log[-4000:]}\n"
            for process in self._processes
        )


@pytest.fixture
def project(tmp_path, database_url):
    project = Project(tmp_path / "project", database_url)
    yield project
    project.close()
    print(project.transcript())


@pytest.fixture
def standalone_project(tmp_path):
    """A project with no TPF_DATABASE_URL: it needs no database, or uses the embedded one."""
    project = Project(tmp_path / "project", None)
    yield project
    project.close()
    print(project.transcript())
    remove_embedded_data(tmp_path)
