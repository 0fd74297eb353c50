"""Staging that could not be removed at once goes while its worker still runs."""

import asyncssh
import pytest

from tests.support.places import Bucket, write_pipeline_on
from tpf.connectors.s3_writes import S3Writes
from tpf.model.errors import Outage
from tpf.publish import litter

CODE = """
def spill(data: bytes) -> Iterator[bytes]:
    yield from [bytes(1 << 20)] * 16
    raise tpf.PermanentError("No.")

def large(data: bytes) -> bytes:
    return bytes(6 << 20)
"""
TARGET = {"payload": {}, "upload": {"partSizeBytes": 5 << 20}}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(litter, "_PAUSE", 0.01)


@pytest.mark.parametrize("step", ["spill", "large"], ids=["aborted", "in conflict"])
def test_on_sftp(project, harness, sftp, step):
    def refuse(real, path):
        if faults:
            raise faults.pop()
        real(path)

    write_pipeline_on(project, sftp, step, code=CODE, target=TARGET)
    faults, sftp.overrides["remove"] = [asyncssh.SFTPFailure("Away")] * 2, refuse
    for key in ("in/a", "out/a.out"):
        sftp.put(key, b"1")
    pipeline = harness()
    pipeline.poll()

    with pipeline.working() as wait:
        wait(lambda: not faults and sftp.keys() == ["in/a", "out/a.out"], timeout=20)


@pytest.mark.parametrize("step", ["spill", "large"], ids=["aborted", "in conflict"])
def test_on_s3_with_its_notes(project, harness, moto_bucket, monkeypatch, step):
    def refuse(*arguments):
        if faults:
            raise faults.pop()
        abort(*arguments)

    write_pipeline_on(project, Bucket(moto_bucket), step, code=CODE, target=TARGET)
    faults, abort = [Outage("Away.")] * 2, S3Writes.abort
    monkeypatch.setattr(S3Writes, "abort", refuse)
    for key in ("in/a", "out/a.out"):
        moto_bucket.put(key, b"1")
    pipeline = harness()
    pipeline.poll()

    with pipeline.working() as wait:
        wait(lambda: not faults and not project.sql("SELECT FROM tpf.staging_notes"), timeout=20)
        wait(lambda: not moto_bucket.open_uploads(), timeout=20)


def test_an_upload_that_lost_a_part_is_made_again(project, harness, moto_bucket, monkeypatch):
    def spoil(writes, staged, upload_id, *rest):
        monkeypatch.setattr(S3Writes, "complete", complete)
        writes.put_part(staged.key, upload_id, 2, b"other")
        writes.complete(staged, upload_id, *rest)

    write_pipeline_on(project, Bucket(moto_bucket), "large", code=CODE, target=TARGET)
    complete = S3Writes.complete
    monkeypatch.setattr(S3Writes, "complete", spoil)
    moto_bucket.put("in/a", b"1")
    [execution] = harness().run()

    assert (execution.status, execution.attempt) == ("SUCCEEDED", 1)
    assert moto_bucket.get("out/a.out") == bytes(6 << 20)
    assert moto_bucket.open_uploads() == []
