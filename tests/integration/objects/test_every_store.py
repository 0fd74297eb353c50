import gzip
import re

import asyncssh

from tests.support.places import Bucket, contents, write_pipeline_on

ODD_KEYS = ["a b.csv", "a+b.csv", "a%2Bb.csv", "d=1/[x]#?.csv", "x.csv", "d=1/x.csv"]
UPPER = "def upper(data: bytes) -> bytes:\n    return data.upper()\n"
AS_IT_IS = {"naming": {"keyTemplate": "{groupKey}"}, "payload": {}}


def test_one_pipeline_on_every_store(project, harness, any_place):
    source = {
        "poll": {"settle": 0, "doneFile": "{key}.done"},
        "after": {"strategy": "archive", "prefix": "in/done"},
    }
    target = AS_IT_IS | {"manifest": "lists/{sourceKey}.json"}
    write_pipeline_on(project, any_place, "upper", code=UPPER, source=source, target=target)
    pipeline, sent = harness(), {key: key.encode() for key in ODD_KEYS} | {"empty": b""}
    for key, data in sent.items():
        any_place.put(f"in/{key}", data)

    assert pipeline.run() == []
    assert pipeline.polls["toy"].held["in/x.csv"] == "it waits for the marker in/x.csv.done"
    for key in sent:
        any_place.put(f"in/{key}.done", b"")
    assert [e.status for e in pipeline.run()] == ["SUCCEEDED"] * len(sent)

    published = contents(any_place, "out/")
    assert published.keys() == sent.keys() | {f"lists/{key}.json" for key in sent}
    assert {key: published[key] for key in sent} == {k: data.upper() for k, data in sent.items()}
    left = contents(any_place, "in/")
    plain = {re.sub(r"\.\d{8}T\d{6}Z-\w{12}", "", key): data for key, data in left.items()}
    assert plain == {f"done/{key}": data for key, data in sent.items()}

    any_place.put("in/x.csv", b"corrected")
    any_place.put("in/x.csv.done", b"")
    assert [e.status for e in pipeline.run()] == ["SUCCEEDED"]
    assert any_place.get("out/x.csv") == b"CORRECTED"
    assert b"X.CSV" in contents(any_place, "out/.replaced/").values()
    assert len(contents(any_place, "in/")) == len(contents(any_place, "in/done/x.")) + 6 == 8


def test_a_deletion_on_sftp_that_was_cut_off_is_finished(project, harness, sftp):
    def cut_off(real, path):
        sftp.overrides.clear()
        raise asyncssh.SFTPFailure("Cut off")

    write_pipeline_on(project, sftp, "parse", source={"after": {"strategy": "delete"}})
    sftp.put("in/a", b"1")
    sftp.overrides["remove"] = cut_off
    pipeline = harness()
    pipeline.run()

    assert (sftp.overrides, pipeline.run(), contents(sftp, "in/")) == ({}, [], {})


def test_an_upload_that_completes_late_with_its_start_time_is_admitted(
    project, harness, moto_bucket
):
    write_pipeline_on(project, Bucket(moto_bucket), "upper", code=UPPER, target=AS_IT_IS)
    pipeline, s3, slow = harness(), moto_bucket.client, {"Bucket": moto_bucket.name, "Key": "in/a"}
    slow["UploadId"] = s3.create_multipart_upload(**slow)["UploadId"]
    part = {"PartNumber": 1, "ETag": s3.upload_part(**slow, PartNumber=1, Body=b"slow")["ETag"]}
    moto_bucket.put("in/z", b"quick")
    assert len(pipeline.run()) == 1

    s3.complete_multipart_upload(**slow, MultipartUpload={"Parts": [part]})

    assert len(pipeline.run()) == 1
    assert moto_bucket.get("out/a") == b"SLOW"


def test_cold_objects_wait_and_encoded_ones_are_unpacked_once(project, harness, moto_bucket):
    source = {"payload": {"mode": "records"}}
    write_pipeline_on(project, Bucket(moto_bucket), source=source)
    moto_bucket.put("in/cold.csv", b"id\nx\n", StorageClass="GLACIER")
    moto_bucket.put("in/a.csv.gz", gzip.compress(b"id\ny\n"), ContentEncoding="gzip")
    moto_bucket.put("in/folder/", b"")
    pipeline = harness()

    assert [e.status for e in pipeline.run()] == ["SUCCEEDED"]

    assert "cold storage" in pipeline.polls["toy"].held["in/cold.csv"]
    assert list(pipeline.polls["toy"].skipped) == ["in/folder/"]
    assert contents(Bucket(moto_bucket), "out/") == {"a.csv.gz.out": b'{"id":"y"}\n'}


def test_a_retained_object_is_read_after_its_sender_overwrote_it(project, harness, moto_bucket):
    write_pipeline_on(
        project,
        Bucket(moto_bucket),
        "upper",
        code=UPPER,
        source={"payload": {"retain": True}},
        target=AS_IT_IS,
        repository={"provider": "filesystem", "filesystem": {"root": "kept"}},
    )
    pipeline = harness()
    moto_bucket.put("in/a", b"monday")
    pipeline.poll()
    moto_bucket.put("in/a", b"tuesday")

    assert [e.status for e in pipeline.run(poll=False)] == ["SUCCEEDED"]
    assert moto_bucket.get("out/a") == b"MONDAY"
