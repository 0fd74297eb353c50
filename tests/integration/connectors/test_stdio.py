"""Standard input and output, through real pipes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tpf.connectors import registry
from tpf.connectors.contract import commit, inherited, stage
from tpf.connectors.protocol import StagingGone, Version
from tpf.model.errors import PermanentError, VersionGone

PRELUDE = """
import sys
from pathlib import Path
from tpf.connectors import registry
store = registry.open_store("stdio", {}, {}, base=Path())
def emit(data):
    upload = store.stage("key", "worker", None, print)
    upload.write(data)
    store.persist([staged := upload.finish({})])
    assert store.commit([(staged, None)]) == [None]
"""


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return registry.open_store("stdio", {"endpoint": "stdout"}, {}, base=Path())


@pytest.fixture
def pipe(monkeypatch):
    reading, writing = os.pipe()
    monkeypatch.setenv("TPF_STDOUT_FD", str(writing))
    with open(reading, "rb", buffering=0) as reader, open(writing, "wb"):
        yield reader


@pytest.mark.parametrize("data", [b"", b"\0\xff\r\n" * 600_000], ids=["empty", "binary"])
def test_standard_input_is_one_object_however_often_it_is_listed(data):
    script = """
(entry,) = store.list()
assert list(store.list()) == [entry]
emit(b"".join(store.read(store.identify(entry))))
"""
    output = subprocess.check_output([sys.executable, "-c", PRELUDE + script], input=data)
    assert (len(output), hash(output)) == (len(data), hash(data))


def test_a_process_that_did_not_list_never_reads_standard_input(store):
    with pytest.raises(VersionGone):
        list(store.read(Version("stdin", 1, 0, "0")))


def test_an_output_is_written_at_its_commit_and_never_again(store, pipe, tmp_path):
    first, second = stage(store, "a", b"first"), stage(store, "a", b"second")
    assert (tmp_path / first.handle).stat().st_mode & 0o777 == 0o600
    assert commit(store, inherited(second)) is None
    assert isinstance(commit(store, second), StagingGone)
    store.sweep("worker", [], ())
    assert isinstance(commit(store, first), StagingGone)
    assert pipe.read(100) == b"second"
    assert store.stat("a") is None
    assert os.listdir(tmp_path) == []


def test_an_output_whose_reader_left_is_not_started_again(store, pipe):
    staged = stage(store, "a", b"x")
    pipe.close()
    assert isinstance(commit(store, staged), PermanentError)
    assert isinstance(commit(store, staged), StagingGone)


def test_outputs_of_several_processes_do_not_interleave():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    script = (
        PRELUDE + "print(file=sys.stderr); sys.stdin.read(); emit(sys.argv[1].encode() * 3000000)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": writing, "stderr": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, letter], **pipes) for letter in "ab"]
    os.close(writing)
    for writer in writers:
        writer.stderr.readline()
    for writer in writers:
        writer.stdin.close()
    with open(reading, "rb") as reader:
        output = reader.read()
    assert [writer.wait() for writer in writers] == [0, 0]
    assert (len(output), output.count(b"ab") + output.count(b"ba")) == (6_000_000, 1)
