"""What a pipeline writes inside its own source, and what only looks like it."""

import json

import pytest

from tests.support.places import relocate, write_pipeline_on
from tests.support.sftp import Sftp
from tests.support.tables import rows, table_pipeline
from tests.support.toy import write_pipeline
from tpf.connectors.filesystem import FilesystemStore
from tpf.runtime.intake import bind_ingest

UPPER = "def upper(data: bytes) -> bytes:\n    return data.upper()\n"


@pytest.mark.parametrize("warehouse", ["./inbox/lake", "./inbox"])
def test_a_warehouse_is_neither_read_nor_deleted(project, harness, warehouse):
    table_pipeline(project, location={"warehouse": warehouse})
    document = json.loads(project.read("pipeline.yaml"))
    document["sources"]["inbox"]["after"] = {"strategy": "delete"}
    project.write("pipeline.yaml", json.dumps(document))
    pipeline = harness()
    pipeline.put("a.csv", "id\n1\n")
    pipeline.run()

    assert (pipeline.run(), rows(project, "id")) == ([], [1])
    assert list(pipeline.polls["load"].filtered) == ["it is in this pipeline's warehouse"]


def test_a_repository_is_no_input(toy):
    repository = {"provider": "filesystem", "filesystem": {"root": "inbox/kept"}}
    pipeline = toy("parse", source={"payload": {"retain": True}}, repository=repository)
    pipeline.put("a", "1")

    assert (len(pipeline.run()), pipeline.run()) == (1, [])


def test_replaced_outputs_are_no_input_where_a_prefix_leaves_them_unhidden(toy):
    pipeline = toy("parse", target={"location": {"root": "inbox", "prefix": "result-"}})
    for content in "12":
        pipeline.put("a", content)
        assert len(pipeline.run()) == 1

    assert pipeline.run() == []


def test_an_output_that_is_about_to_move_aside_is_no_input(toy, monkeypatch):
    def poll_first(*arguments):
        admitted.extend(poller.poll().admitted)
        copy(*arguments)

    pipeline = toy("parse", target={"location": {"root": "inbox"}, "grouping": {"by": "id"}})
    poller = bind_ingest(pipeline.node.database, pipeline.node.pipelines[0])
    admitted, copy = [], FilesystemStore.copy
    monkeypatch.setattr(FilesystemStore, "copy", poll_first)
    for content in "12":
        pipeline.put("a", content)
        pipeline.run()

    assert (admitted, list(pipeline.outputs())) == ([], ["2.out"])


def at_equal_keys(project):
    document = json.loads(project.read("pipeline.yaml"))
    document["publish"]["outbox"]["location"]["prefix"] = "in/"
    return document


def test_an_output_on_another_server_hides_no_input_of_its_name(project, harness, sftp, tmp_path):
    (tmp_path / "other").mkdir()
    with Sftp(tmp_path / "other") as other:
        target = {"naming": {"keyTemplate": "{groupKey}"}, "payload": {}}
        write_pipeline(project, "upper", code=UPPER, target=target)
        document = json.loads(project.read("pipeline.yaml"))
        project.write("pipeline.yaml", relocate(document, sftp, other))
        project.write("pipeline.yaml", json.dumps(at_equal_keys(project)))
        pipeline = harness()
        for content in (b"monday", b"tuesday"):
            sftp.put("in/a", content)
            pipeline.run()

        assert other.get("in/a") == b"TUESDAY"


def test_an_output_is_known_through_another_binding(project, harness, sftp):
    write_pipeline_on(project, sftp, "parse")
    document = at_equal_keys(project)
    document["connectors"]["out"]["config"]["timeout"] = "PT20S"
    project.write("pipeline.yaml", json.dumps(document))
    pipeline = harness()
    sftp.put("in/a", b"1")

    assert (len(pipeline.run()), pipeline.run()) == (1, [])
