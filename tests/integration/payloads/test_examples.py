"""The examples of file services and claim checks, on folders and on S3."""

import json
import random
from hashlib import sha256

import pytest

CHUNKS = ["Goods are checked on arrival.", "Damage is reported within two days."]


@pytest.fixture
def example(project, stores, harness):
    def load(name):
        project.copy_example(name)
        stores.adopt()
        return harness()

    return load


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "normalize-document",
            {"normalized-note.txt": "Delivery note\nThree crates, one pallet.\n"},
        ),
        (
            "expand-archive",
            {"march/readme.txt": "Orders for March.\n", "march/orders.csv": "id,amount\n1,10.00\n"},
        ),
        (
            "invoice-bundle",
            {"invoice.csv": "article,quantity,total\ncrate,3,13.50\npallet,1,12.00\n"},
        ),
    ],
)
def test_a_file_example_publishes_its_sample(example, stores, workspaces, name, expected):
    [execution] = example(name).run()
    assert execution.status == "SUCCEEDED", execution.error
    held = stores.held("outbox")
    assert {key: data.decode().replace("\r", "") for key, data in held.items()} == expected
    assert workspaces() == []


def test_equal_texts_share_one_payload(example, stores):
    pipeline = example("claim-check")
    text = stores.held("inbox")["terms.txt"]
    stores.put("inbox/copy.txt", text)
    assert [execution.error for execution in pipeline.run()] == [None, None]
    lines = stores.held("outbox")["terms.jsonl"].splitlines()
    assert [json.loads(line)["text"] for line in lines] == CHUNKS
    digest = sha256(text).hexdigest()
    assert stores.held("repository") == {f"sha256/{digest[:2]}/{digest}": text}


def test_a_large_text_crosses_an_await_outside_the_database(project, stores, harness):
    text = random.Random(5).randbytes(10_000_000).hex() + "é"
    project.copy_example("claim-check")
    project.write("inbox/terms.txt", text.encode())
    stores.adopt()
    first = harness()
    first.hold("Await Review")
    assert [execution.status for execution in first.run()] == ["WAITING_EXTERNAL"]
    [request] = first.pending()
    first.answer(request, request.payload)
    first.close()

    assert project.run()["succeeded"] == 1

    assert json.loads(stores.held("outbox")["terms.jsonl"])["text"] == text
    [(stored,)] = project.sql(
        """SELECT (SELECT sum(length(request) + length(reply)) FROM tpf.interactions)
            + (SELECT sum(coalesce(length(body), 0) + length(objects)) FROM tpf.executions)
            + (SELECT coalesce(sum(length(payload)), 0) FROM tpf.items)
            + (SELECT sum(pg_column_size(passing)) FROM tpf.unit_chunks)"""
    )
    assert 0 < stored < 2000


def test_a_changed_payload_fails_and_names_its_place(example, stores):
    pipeline = example("claim-check")
    pipeline.hold("Await Review")
    pipeline.run()
    [(key, text)] = stores.held("repository").items()
    stores.put(f"repository/{key}", text.upper())
    [request] = pipeline.pending()
    pipeline.answer(request, request.payload)

    [execution] = pipeline.run()

    assert (execution.status, execution.error_code) == ("FAILED", "PAYLOAD_CHANGED")
    assert f"{key} was changed" in execution.error
    stores.put(f"repository/{key}", text)
    assert [again.status for again in pipeline.retry(execution)] == ["SUCCEEDED"]
