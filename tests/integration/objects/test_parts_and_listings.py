import gzip
import json
import threading
from hashlib import sha256

import pytest

import tpf
from tests.support.toy import numbers
from tpf.connectors.disk.staging import FileUpload
from tpf.connectors.filesystem import FilesystemStore
from tpf.model.errors import PermanentError

CODE = """
import random
import pyarrow as pa

def made(count):
    width = random.Random(1).randrange
    return [{"n": n, "kind": f"k{n % 3}", "text": "t" * width(1, 90)} for n in range(count)]

def records(count: str) -> Iterator[dict]:
    reused = {}
    for row in made(int(count)):
        reused.update(row)
        yield reused

def batches(count: str) -> Iterator[pa.RecordBatch]:
    yield from pa.Table.from_pylist(made(int(count))).to_batches(170)

def blocks(count: str) -> Iterator[bytes]:
    for n in range(int(count)):
        yield b"%09d" % n * 10_000

def load(output: tpf.PublishedObject) -> None:
    calls.append((output.key, output.items, Path(output.address).read_text()))
    if first_time("stumbled"):
        raise ConnectionError
"""


def rolled(size, **payload):
    ending = payload["format"] + (".gz" if payload.get("compression") else "")
    naming = {"keyTemplate": "{groupKey}-{part}." + ending}
    return {"naming": naming, "payload": payload, "upload": {"objectSizeBytes": size}}


@pytest.mark.parametrize("step", ["records", "batches"])
@pytest.mark.parametrize("form", ["csv", "csv.gz", "json", "jsonl", "parquet", "avro", "orc"])
def test_each_part_is_readable_alone_and_ends_at_the_first_record_past_the_size(
    project, toy, step, form
):
    name, _, packed = form.partition(".")
    payload = {"format": name} | ({"compression": "gzip"} if packed else {})
    pipeline = toy(step, code=CODE, target=rolled(6000, **payload))
    pipeline.put("a", "400")
    [execution] = pipeline.run()

    names = project.files("outbox")
    assert names == [f"a-{n:05}.{form}" for n in range(1, len(names) + 1)], execution.error
    parts = [list(tpf.read_records(project / "outbox" / name, dict)) for name in names]
    assert [row for part in parts for row in part] == pipeline.module().made(400)
    assert len(parts) > 3
    assert all(parts)
    for file in names[:-1] if name in ("csv", "jsonl") else ():
        data = (project / "outbox" / file).read_bytes()
        data = gzip.decompress(data) if packed else data
        assert len(data) - len(data.splitlines(keepends=True)[-1]) < 6000 <= len(data)


def test_batches_are_grouped_by_a_column_also_past_the_open_groups(project, toy):
    pipeline = toy("batches", code=CODE, target={"grouping": {"by": "kind", "maxOpenGroups": 2}})
    pipeline.put("a", "400")
    pipeline.run()

    rows = pipeline.module().made(400)
    found = {key: list(map(json.loads, d.splitlines())) for key, d in pipeline.outputs().items()}
    assert found == {f"k{n}.out": rows[n::3] for n in range(3)}


def test_a_large_output_is_packed_in_order_on_a_part_worker(toy, monkeypatch):
    threads, write = set(), FileUpload.write
    monkeypatch.setattr(
        FileUpload, "write", lambda *a: (threads.add(threading.current_thread().name), write(*a))
    )
    pipeline = toy("blocks", code=CODE, target={"payload": {}})
    pipeline.put("a", "100")
    pipeline.run()

    assert pipeline.outputs() == {"a.out": b"".join(pipeline.module().blocks("100"))}
    assert any(name.startswith("tpf-part") for name in threads)


def test_a_part_workers_error_fails_the_execution_and_leaves_nothing(project, toy, monkeypatch):
    def write(upload, data):
        if threading.current_thread().name.startswith("tpf-part"):
            raise PermanentError("Refused.")

    monkeypatch.setattr(FileUpload, "write", write)
    pipeline = toy("blocks", code=CODE, target={"payload": {}})
    pipeline.put("a", "60")

    assert [(e.status, e.error) for e in pipeline.run()] == [("FAILED", "Refused.")]
    assert project.files("outbox") == []


@pytest.mark.parametrize("count", [0, 3, 520])
def test_a_manifest_lists_every_output_and_is_visible_last(project, toy, monkeypatch, count):
    order, commit = [], FilesystemStore.commit

    def noting(store, writes):
        order.append([staged.key for staged, _ in writes])
        return commit(store, writes)

    monkeypatch.setattr(FilesystemStore, "commit", noting)
    pipeline = toy("parse", target={"grouping": {"by": "id"}, "manifest": "{sourceKey}.json"})
    pipeline.put("a", numbers(count))
    [execution] = pipeline.run()

    outputs = pipeline.outputs()
    manifest = json.loads(outputs.pop("a.json"))
    assert (order[-1], len(outputs)) == (["a.json"], count)
    assert (manifest["executionId"], manifest["sourceKey"]) == (str(execution.id), "a")
    assert {o["key"]: (o["sizeBytes"], o["items"], o["checksum"]) for o in manifest["outputs"]} == {
        key: (len(data), 1, sha256(data).hexdigest()) for key, data in outputs.items()
    }


def test_on_published_is_retried_without_the_steps(project, toy):
    code = CODE + "def count(row: Row) -> Row:\n    calls.append(row.id)\n    return row\n"
    target = {"onPublished": "steps.load", "manifest": "{sourceKey}.json"}
    pipeline = toy("parse", "count", code=code, target=target)
    pipeline.put("a", "1 2")

    assert [(e.status, e.attempt) for e in pipeline.run()] == [("SUCCEEDED", 2)]
    assert pipeline.module().calls == ["1", "2", *[("a.out", 2, project.read("outbox/a.out"))] * 2]
