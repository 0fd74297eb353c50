import csv
import json
import os
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from tests.support.kills import run_with_kills
from tests.support.places import Bucket, contents, relocate, write_pipeline_on
from tests.support.s3 import S3Bucket

PADDED = """
_finalize = finalize

def finalize(outcome: Paid | Unpaid) -> Result:
    result = _finalize(outcome)
    result.message = "x" * (12_000 if outcome.payment.source.endswith("large.csv") else 1)
    return result
"""


@pytest.mark.parametrize("origin", ["s3", "sftp"])
def test_payments_reach_s3_through_kills_and_leave_no_open_upload(project, request, origin):
    bucket = request.getfixturevalue("minio_bucket" if origin == "s3" else "moto_bucket")
    target = Bucket(bucket)
    source = target if origin == "s3" else request.getfixturevalue("sftp")
    project.copy_example("csv-payments")
    project.write("steps.py", project.read("steps.py") + PADDED)
    document = YAML(typ="safe").load(project.read("pipeline.yaml"))
    after = {"strategy": "archive", "prefix": "done/"}
    document["sources"]["inbox"] |= {"poll": {"settle": 0}, "after": after}
    document["publish"]["outbox"]["upload"] = {"partSizeBytes": 5 << 20}
    project.write("pipeline.yaml", relocate(document, source, target))
    sizes = {"large.csv": 1500, "a.csv": 40, "b.csv": 40}
    for name, rows in sizes.items():
        lines = "".join(f"{n},Supplier {n},{n + 1}.00,EUR\n" for n in range(rows))
        source.put(f"in/{name}", f"ID,Recipient,Amount,Currency\n{lines}".encode())
    orphans = []

    def has_a_new_upload(_):
        new = set(bucket.open_uploads("out/large.csv.out")).difference(orphans)
        orphans.extend(new)
        return new

    landed = run_with_kills(project, seed=4, within=0.05, ready=has_a_new_upload)

    assert min(landed, len(orphans)) >= 2
    outputs = contents(target, "out/")
    assert outputs.keys() == {f"{name}.out" for name in sizes}
    for name, rows in sizes.items():
        _, *found = csv.reader(outputs[f"{name}.out"].decode().splitlines())
        assert [(row[0], row[5]) for row in found] == [(str(n), f"PAY-{n}") for n in range(rows)]
    assert bucket.open_uploads() == bucket.open_uploads("out/large.csv.out") == []
    assert [row[0] for row in project.sql("SELECT status FROM tpf.executions")] == ["SUCCEEDED"] * 3
    assert (len(contents(source, "done/")), contents(source, "in/")) == (3, {})


def test_the_search_example_runs_as_its_comment_says(project, minio_endpoint):
    project.copy_example("search-documents")
    project.env["AWS_ENDPOINT_URL"] = minio_endpoint
    variables = {**os.environ, "AWS_ENDPOINT_URL": minio_endpoint}
    subprocess.run([sys.executable, project / "upload.py"], env=variables, check=True)

    assert project.run("--processes", 1)["succeeded"] == 3
    results = S3Bucket("tpf-search-results", minio_endpoint)
    assert json.loads(results.get("rendered/guides/returns.md.json"))["title"] == "Returns"


def everything_stored(project):
    tables = project.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'tpf'")
    return str([project.sql(f"SELECT t::text FROM tpf.{name} t") for (name,) in tables])


@pytest.mark.parametrize(
    ("fault", "words"),
    [("secret", "credentials"), ("bucket", "does not exist"), ("extra", "tpf-pipeline[sftp]")],
)
def test_a_store_that_cannot_be_used_gives_one_line_and_no_secret(
    project, minio_bucket, request, fault, words
):
    place = request.getfixturevalue("sftp") if fault == "extra" else Bucket(minio_bucket)
    secret = os.environ["AWS_SECRET_ACCESS_KEY"]
    if fault == "secret":
        secret = project.env["AWS_SECRET_ACCESS_KEY"] = "not-the-secret-5d1c"
    elif fault == "bucket":
        place.location["bucket"] = "no-such-bucket"
    else:
        project.write("hidden/sitecustomize.py", "import sys; sys.modules['asyncssh'] = None")
        project.env["PYTHONPATH"] = project / "hidden"
    write_pipeline_on(project, place, "parse")

    result = project.tpf("run", "pipeline.yaml", "--processes", 1, expect=2)

    [line] = result.stderr.splitlines()
    assert words in line
    assert secret not in result.stdout + result.stderr + everything_stored(project)


def test_a_missing_target_bucket_is_named_and_the_next_run_goes_on(project, minio_bucket):
    write_pipeline_on(project, Bucket(minio_bucket), "parse")
    document = json.loads(project.read("pipeline.yaml"))
    later = document["publish"]["outbox"]["location"]["bucket"] = f"{minio_bucket.name}-out"
    project.write("pipeline.yaml", json.dumps(document))
    minio_bucket.put("in/a", b"1")

    result = project.tpf("run", "pipeline.yaml", "--processes", 1, expect=1)
    assert later in result.stdout
    assert "Traceback" not in result.stderr

    minio_bucket.client.create_bucket(Bucket=later)
    assert project.run("--processes", 1)["succeeded"] == 1


def test_check_reports_a_store_that_ignores_conditional_writes(project, moto_bucket, s3_proxy):
    def without_conditions(request):
        del request.headers["If-None-Match"]
        request.answer(*request.forward())

    for _ in range(2):
        s3_proxy.once("PUT", "probe", without_conditions)
    write_pipeline_on(project, Bucket(moto_bucket, s3_proxy.endpoint), "parse")

    result = project.tpf("check", "pipeline.yaml", "--connect")

    assert "ignores conditional writes (If-None-Match)" in result.stderr
