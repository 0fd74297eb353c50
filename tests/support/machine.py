"""What tests ask of the machine: a port, a program, or a moment's patience."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def wait_until(predicate, timeout=60, interval=0.05):
    """Returns the predicate's first true value. The timeout only ends a test that would hang."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            pytest.fail(f"Still {value!r} after {timeout} s.")
        time.sleep(interval)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def require_program(name):
    """The path of an optional program. Without it the test is skipped, or fails in CI."""
    search = os.pathsep.join([str(CHECKOUT / ".tools" / "bin"), os.environ.get("PATH", "")])
    if path := shutil.which(name, path=search):
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"{name} is missing: a script in .ci/install.d/ must install it.")
    pytest.skip(f"{name} is not installed")
