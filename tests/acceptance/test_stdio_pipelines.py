import json
import subprocess

import pytest

from tests.support.machine import free_port, wait_until

RUN = ("run", "pipeline.yaml", "--processes", 1)
NOISY = """
import os, pathlib, time
print("noise at import")
_greet = greet

def greet(request: Request) -> Greeting:
    print("noise in a step")
    os.system("echo noise from a child")
    if request.name == "slow" and not pathlib.Path("go").exists():
        pathlib.Path("begun").touch()
        time.sleep(100)
    return _greet(request)
"""


@pytest.fixture
def greeter(project):
    project.copy_example("stdio-greeting")
    project.write("steps.py", project.read("steps.py") + NOISY)
    return project


def greeting(name):
    return f'{{"message":"Hello, {name}!"}}\n'


def start(project, name, *command):
    process = project.start(*command, stdin=subprocess.PIPE)
    with process.stdin:
        process.stdin.write(json.dumps({"name": name}).encode())
    return process


def test_stdout_has_only_the_payload_also_the_second_time(greeter):
    for _ in range(2):
        assert greeter.tpf(*RUN, input='{"name":"Ada"}').stdout == greeting("Ada")


def test_a_run_never_prints_the_answer_to_an_earlier_one(greeter):
    killed = start(greeter, "slow", *RUN)
    wait_until((greeter / "begun").exists)
    killed.kill_group()
    greeter.write("go", "")

    assert greeter.tpf(*RUN, input='{"name":"Ada"}').stdout == greeting("Ada")
    without_input = greeter.start(*RUN)
    assert (without_input.wait(60), without_input.output) == (0, greeting("slow"))


def test_serve_admits_its_standard_input_once(greeter):
    text = greeter.read("pipeline.yaml")
    greeter.write("pipeline.yaml", text.replace("stdin}", "stdin}\n    poll: {interval: 0.1}", 1))
    server = start(greeter, "Ada", "serve", *RUN[1:], "--port", free_port())
    wait_until(lambda: server.output)
    polls, query = set(), "SELECT polled_at FROM tpf.pipelines"
    wait_until(lambda: polls.add(greeter.sql(query)[0][0]) or len(polls) > 3)

    assert (len(greeter.sql("SELECT 1 FROM tpf.executions")), server.output) == (1, greeting("Ada"))


def test_an_endless_input_is_refused_at_the_limit(greeter):
    with open("/dev/zero", "rb") as endless:
        process = greeter.start(*RUN, stdin=endless)

    assert (process.wait(60), process.output) == (2, "")
    assert "over the limit of 256 MiB" in process.log
