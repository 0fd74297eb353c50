"""Steps that take and return files."""

import asyncio
import json
import os
import threading
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import pytest

import tpf
from tpf.api import operating
from tpf.connectors.filesystem import FilesystemStore
from tpf.model.errors import ConfigError
from tpf.store import file_rounds

PIPELINE = """
appName: files
sources:
  inbox: {provider: filesystem, location: {root: ./inbox}, poll: {settle: PT0S}}
input: {from: inbox}
types:
  Doc:
    fields: [[content, payload_ref]]
    mappings: {file: {type: pathlib.Path, options: {maxBytes: 50000}}}
  Part:
    fields: [[content, payload_ref]]
    mappings: {file: {type: pathlib.Path, options: {target: outbox, maxBytes: 100 KEY}}}
  Copy:
    fields: [[content, payload_ref]]
    mappings: {file: {type: pathlib.Path, options: {target: outbox, key: "COPY"}}}
publish:
  outbox: {provider: filesystem, location: {root: ./outbox}}
steps:
  - {name: Split, service: steps.FIRST, input: Doc, output: Part}
"""
STEPS = '''
import os, signal
from collections.abc import Iterator
from pathlib import Path

def split(file: Path) -> Iterator[Path]:
    """Each `name=text` becomes a file."""
    for word in file.read_text().split():
        name, text = word.split("=")
        file.with_name(name).write_text(text)
        yield file.with_name(name)

def upper(file: Path) -> Path:
    file.write_text(file.read_text().upper())
    return file

def read(file: Path) -> str:
    return file.read_text()

def echo(part):
    return part

def dies_publishing(file: Path) -> Iterator[Path]:
    from tpf.connectors.filesystem import FilesystemStore

    marker = Path(__file__).with_name("died")
    if not marker.exists():
        marker.touch()
        FilesystemStore.commit = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    yield from split(file)
'''
READ = "{name: Read, service: steps.read, input: Part}"
COPY = "{name: Copy, service: steps.upper, input: Part, output: Copy}"
AWAIT = """{name: Wait, kind: await, output: Part, timeout: PT1H, idempotency: {scope: execution},
     await: {transport: {type: function, service: steps.echo}}}"""


@pytest.fixture
def write(project):
    def write(*later, first="split", key=None, copy="up/{fileName}"):
        text = PIPELINE.replace("FIRST", first).replace(" KEY", f', key: "{key}"' if key else "")
        text = text.replace("COPY", copy) + "".join(f"  - {step}\n" for step in later)
        project.write("pipeline.yaml", text)
        project.write("steps.py", STEPS)
        (project / "inbox").mkdir(exist_ok=True)

    return write


@pytest.fixture
def load(write, harness, workspaces):
    def load(*later, **options):
        write(*later, **options)
        return harness()

    yield load
    assert workspaces() == []


def test_a_new_version_replaces_its_files_and_retires_the_rest(write, stores, harness):
    write(READ)
    stores.adopt()
    pipeline = harness()
    stores.put("inbox/x", b"a=1 b=2 c=3")
    assert pipeline.run()[0].results == ["1", "2", "3"]
    stores.put("inbox/x", b"a=1 b=22 d=4")
    assert pipeline.run()[0].results == ["1", "22", "4"]
    assert stores.visible() == {"a": b"1", "b": b"22", "d": b"4"}
    assert stores.replaced() == [("b", b"2"), ("c", b"3")]


def test_two_sources_never_lose_a_file_of_the_same_name(load, project):
    pipeline = load()
    pipeline.put("x", "readme.txt=x")
    pipeline.run()
    pipeline.put("y", "readme.txt=y")
    [second] = pipeline.run()
    assert second.error_code == "OUTPUT_CONFLICT"
    assert "belongs to the source x" in second.error
    assert (project.files("outbox"), project.read("outbox/readme.txt")) == (["readme.txt"], "x")


@pytest.mark.parametrize("between", [0, 1200])
def test_two_files_with_one_key_conflict(load, project, between):
    pipeline = load()
    pipeline.put("x", " ".join(["a=1", *(f"{n}=n" for n in range(between)), "a=2"]))
    [execution] = pipeline.run()
    assert "Two outputs of this execution" in execution.error
    assert not [name for name in project.files("outbox") if name.startswith(".")]


def test_a_resumed_run_cannot_take_a_key_from_before_the_await(load, project):
    pipeline = load(AWAIT, COPY, copy="{fileName}")
    pipeline.hold("Wait")
    pipeline.put("x", "a=one")
    pipeline.run()
    [request] = pipeline.pending()
    pipeline.answer(request, request.payload)
    assert pipeline.run()[0].error_code == "OUTPUT_CONFLICT"
    assert project.read("outbox/a") == "one"


def test_a_resumed_run_keeps_the_files_from_before_the_await(load):
    pipeline = load(AWAIT, COPY)
    pipeline.hold("Wait")
    pipeline.put("x", "a=one")
    pipeline.run()
    [request] = pipeline.pending()
    pipeline.answer(request, request.payload)
    pipeline.run()
    assert pipeline.outputs("outbox") == {"a": b"one", "up/a": b"ONE"}


def test_a_rerun_replaces_its_own_files(load, project):
    pipeline, seen = load(READ), []

    def named_by_attempt(file: Path, ctx: tpf.Context) -> Iterator[Path]:
        for name in ("same", f"only{ctx.attempt}"):
            file.with_name(name).write_text(str(ctx.attempt))
            yield file.with_name(name)

    def fails_once(file: Path) -> str:
        seen.append(file.name)
        if file.name == "only1":
            raise OSError("Not this time.")
        return file.read_text()

    pipeline.replace("Split", named_by_attempt)
    pipeline.replace("Read", fails_once)
    pipeline.put("x", "")
    assert pipeline.run()[0].results == ["2", "2"]
    assert "only1" in seen
    assert [name for name in project.files("outbox") if name[0] != "."] == ["only2", "same"]


def test_a_late_older_version_reads_its_own_files_from_aside(load, project):
    pipeline = load(READ)

    def refuses(file: Path) -> Iterator[Path]:
        raise tpf.PermanentError("Not now.")

    def from_nothing(file: Path) -> Iterator[Path]:
        for name in ("a", "b"):
            file.with_name(name).write_text("old")
            yield file.with_name(name)

    pipeline.replace("Split", refuses)
    pipeline.put("x", "a=old")
    [old] = pipeline.run()
    pipeline.replace("Split", pipeline.module("steps").split)
    pipeline.put("x", "a=new")
    pipeline.run()
    pipeline.put("x", "a=old")  # Not polled, so it does not arrive anew.
    pipeline.replace("Split", from_nothing)
    assert pipeline.retry(old)[0].results == ["old", "old"]
    assert [name for name in project.files("outbox") if name[0] != "."] == ["a"]
    assert project.read("outbox/a") == "new"


def test_a_constant_key_holds_the_latest_file(load, project):
    pipeline = load(first="upper", key="latest.txt")
    for name in ("x", "y"):
        pipeline.put(name, name)
        assert pipeline.run()[0].status == "SUCCEEDED"
    assert (project.files("outbox"), project.read("outbox/latest.txt")) == (["latest.txt"], "Y")


async def upper_async(file: Path) -> Path:
    await asyncio.sleep(int(file.name) % 3 / 1000)
    file.write_text(file.read_text().upper())
    return file


async def split_async(file: Path) -> AsyncIterator[Path]:
    for word in file.read_text().split():
        name, text = word.split("=")
        file.with_name(name).write_text(text)
        yield file.with_name(name)


@pytest.mark.parametrize("is_async", [False, True])
def test_concurrent_calls_keep_their_order(load, is_async):
    pipeline = load(COPY.replace("}", ", concurrency: 4}"), READ.replace("Part", "Copy"))
    if is_async:
        pipeline.replace("Split", split_async)
        pipeline.replace("Copy", upper_async)
    pipeline.put("x", " ".join(f"{n}=v{n}" for n in range(60)))
    assert pipeline.run()[0].results == [f"V{n}" for n in range(60)]


def test_many_small_files_share_rounds(load, project):
    pipeline = load()
    pipeline.put("x", " ".join(f"{n}=v" for n in range(1000)))
    pipeline.run()
    [(files, rounds)] = project.sql("SELECT count(*), count(DISTINCT round) FROM tpf.publications")
    assert files == len(project.files("outbox")) == 1000
    assert rounds < 250


def linked(file, target):
    file.with_name("link").symlink_to(target)
    return file.with_name("link")


def piped(file, secret):
    os.mkfifo(file.with_name("pipe"))
    return file.with_name("pipe")


def oversized(file, secret):
    file.write_bytes(bytes(101))
    return file


@pytest.mark.parametrize(
    ("returns", "code", "words"),
    [
        (lambda file, secret: secret, "OUTSIDE_WORKSPACE", "is outside its workspace"),
        (lambda file, secret: file.parent / ".." / "x", "OUTSIDE_WORKSPACE", "is outside"),
        (linked, "OUTSIDE_WORKSPACE", "is a link that leaves its workspace"),
        (lambda f, s: linked(f, s.parent) / s.name, "OUTSIDE_WORKSPACE", "is a link that leaves"),
        (lambda file, secret: file.parent, "NOT_A_FILE", "not a regular file"),
        (piped, "NOT_A_FILE", "not a regular file"),
        (lambda file, secret: file.with_name("none"), "NOT_A_FILE", "no such file"),
        (oversized, "TOO_LARGE", "101 bytes, over the limit of 100"),
    ],
)
def test_a_returned_path_is_checked(load, project, returns, code, words):
    pipeline, secret = load(first="upper"), project.write("secret", b"private")

    def step(file: Path) -> Path:
        return returns(file, secret)

    pipeline.replace("Split", step)
    pipeline.put("x", "a")
    [execution] = pipeline.run()
    assert (execution.status, execution.error_code) == ("FAILED", code)
    assert words in execution.error
    assert project.files("outbox") == []


def test_an_oversized_input_fails_and_a_replaced_one_is_superseded(load):
    pipeline = load(first="upper")
    pipeline.put("large", bytes(50_001))
    pipeline.put("replaced", "one")
    pipeline.poll()
    pipeline.put("replaced", "two")
    ended = {e.source_key: (e.status, e.error_code) for e in pipeline.run(poll=False)}
    assert ended == {"large": ("FAILED", "TOO_LARGE"), "replaced": ("SUPERSEDED", "SOURCE_GONE")}


def test_a_retained_input_outlives_its_overwriting(write, project, stores, harness):
    write(first="upper")
    text = project.read("pipeline.yaml").replace("poll:", "payload: {retain: true}, poll:")
    project.write(
        "pipeline.yaml", text + "repository: {provider: filesystem, filesystem: {root: r}}"
    )
    stores.adopt()
    pipeline = harness()
    stores.put("inbox/x", b"one")
    pipeline.poll()
    stores.put("inbox/x", b"other")
    assert [execution.error for execution in pipeline.run(poll=False)] == [None]
    assert stores.visible() == {"x": b"ONE"}


def test_a_cancelled_call_leaves_no_workspace(load, project, workspaces):
    pipeline, entered = load(first="upper"), threading.Event()

    async def waits(file: Path) -> Path:
        entered.set()
        await asyncio.to_thread(go_on.wait)
        return file

    go_on = threading.Event()
    pipeline.replace("Split", waits)
    pipeline.put("x", "a")
    pipeline.poll()
    with pipeline.working() as wait:
        wait(entered.is_set)
        assert workspaces()
        pipeline.cancel(*pipeline.executions())
        go_on.set()
        wait(lambda: not workspaces())
    assert [execution.status for execution in pipeline.executions()] == ["CANCELLED"]
    assert project.files("outbox") == []


def test_a_cancel_waits_for_the_round_that_is_open(load, project, monkeypatch):
    def until_asked(store, writes):
        entered.set()
        asked.wait()
        return commit(store, writes)

    async def in_steps(*arguments):
        asked.set()
        return await really_in_steps(*arguments)

    def one_then_stall(file: Path) -> Iterator[Path]:
        yield file
        ended.wait()

    entered, asked, ended = (threading.Event() for _ in range(3))
    commit, really_in_steps = FilesystemStore.commit, file_rounds.in_steps
    monkeypatch.setattr(FilesystemStore, "commit", until_asked)
    monkeypatch.setattr(file_rounds, "in_steps", in_steps)
    pipeline = load()
    pipeline.replace("Split", one_then_stall)
    pipeline.put("x", "a")
    pipeline.poll()
    with pipeline.working() as wait:
        wait(entered.is_set)
        database, [execution] = pipeline.node.database, pipeline.executions()
        try:
            found = database.start(operating.by_id(database, "cancel", execution.id)).result()
        finally:
            asked.set()
            ended.set()

    assert (found.status, project.files("outbox")) == ("CANCELLED", ["x"])


def test_a_crash_within_a_round_finishes_it_and_reruns_the_steps(write, project, workspaces):
    write(READ, first="dies_publishing")
    project.write("inbox/x", b"a=1 b=2")
    assert project.run()["succeeded"] == 1
    assert (project / "died").exists()
    results = project.sql("SELECT payload FROM tpf.items WHERE kind = 'result' ORDER BY position")
    assert [json.loads(payload) for (payload,) in results] == ["1", "2"]
    assert project.files("outbox") == ["a", "b"]
    assert workspaces() == []


def test_a_target_of_files_refuses_keys_that_would_do_nothing(write, project, harness):
    write()
    text = project.read("pipeline.yaml").replace("./outbox}", "./outbox}, manifest: all.json")
    project.write("pipeline.yaml", text)
    with pytest.raises(ConfigError, match='manifest has no effect on "outbox"'):
        harness()
