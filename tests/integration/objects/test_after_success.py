import os
import re

import pytest

from tests.support.toy import ids
from tpf.connectors.filesystem import FilesystemStore
from tpf.connectors.protocol import Version
from tpf.ingest.archive import copy_key
from tpf.model.errors import ConfigError, Outage

ARCHIVE = {"after": {"strategy": "archive", "prefix": "done/"}}
DELETE = {"after": {"strategy": "delete"}}
FUSSY = """
def fussy(row: Row) -> Row:
    calls.append(row.id)
    if row.id == "bad" and not (HERE / "mended").exists():
        raise tpf.PermanentError("No.")
    return row
"""


def archived(project):
    return sorted(project.read(f"inbox/done/{name}") for name in project.files("inbox/done"))


def waiting(project):
    return [name for name in project.files("inbox") if not name.startswith("done/")]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a/b.csv.gz", "old/a/b.19700101T000100Z-000000000000.csv.gz"),
        ("v1.2/report.2027.01", "old/v1.2/report.2027.01.19700101T000100Z-000000000000"),
        ("é" * 125 + ".csv", "old/" + "é" * 110 + ".19700101T000100Z-000000000000.csv"),
    ],
    ids=["extension", "none", "long"],
)
def test_an_archive_name_keeps_the_path_and_fits_a_file_system(name, expected):
    found = copy_key("old/", name, Version(name, 1, 0, "etag"), 60, 0)

    assert re.sub("Z-[0-9a-f]{8}", "Z-00000000", found) == expected


def test_only_what_succeeded_is_archived_and_the_archive_is_no_input(project, toy):
    pipeline = toy("parse", "fussy", code=FUSSY, source=ARCHIVE)
    pipeline.put("a", "1")
    pipeline.put("done-not", "bad")
    pipeline.run()

    assert (archived(project), waiting(project), pipeline.run()) == (["1"], ["done-not"], [])
    assert re.fullmatch(r"a\.\d{8}T\d{6}Z-\w{12}", project.files("inbox/done")[0])


@pytest.mark.parametrize("pruned", [False, True])
def test_a_file_sent_again_is_archived_again_and_does_not_run(project, toy, pruned):
    pipeline = toy("parse", source=ARCHIVE)
    pipeline.put("a", "1")
    pipeline.run()
    if pruned:
        project.sql("UPDATE tpf.ledger SET outcome = 'SUCCEEDED'")
        project.sql("DELETE FROM tpf.executions")
    pipeline.put("a", "1")

    assert (pipeline.run(), archived(project), waiting(project)) == ([], ["1", "1"], [])


def test_a_duplicate_stays_until_its_original_has_succeeded(project, toy):
    source = DELETE | {"identity": {"fields": ["etag"]}}
    pipeline = toy("parse", "fussy", code=FUSSY, source=source)
    pipeline.put("a", "bad")
    [failed] = pipeline.run()
    pipeline.put("copy", "bad")
    assert (pipeline.run(), waiting(project)) == ([], ["a", "copy"])

    project.write("mended", "")
    pipeline.retry(failed)

    assert waiting(project) == []


def test_a_duplicate_runs_when_its_original_vanishes_unread(project, toy):
    pipeline = toy("parse", source=DELETE | {"identity": {"fields": ["etag"]}})
    original = pipeline.put("a", "1")
    pipeline.put("copy", "1")
    pipeline.poll()
    original.unlink()
    assert [e.status for e in pipeline.run(poll=False)] == ["SUPERSEDED"]
    pipeline.run()

    assert (ids(project, "copy.out"), waiting(project)) == ("1", [])


def test_a_duplicate_runs_when_its_original_is_replaced_unread(project, toy):
    pipeline = toy("parse", source={"identity": {"fields": ["etag"]}})
    pipeline.put("a", "1")
    pipeline.put("copy", "1")
    pipeline.poll()
    pipeline.put("a", "2")
    assert [e.status for e in pipeline.run()] == ["SUPERSEDED", "SUCCEEDED"]
    pipeline.run()

    assert sorted(pipeline.outputs()) == ["a.out", "copy.out"]


def test_an_earlier_version_that_returns_after_archiving_takes_the_output_back(project, toy):
    pipeline = toy("parse", source=ARCHIVE)
    for content in "121":
        pipeline.put("a", content)
        assert (len(pipeline.run()), ids(project), waiting(project)) == (1, content, [])
    assert (len(pipeline.executions()), archived(project)) == (2, ["1", "1", "2"])


def test_a_failure_between_copy_and_delete_leaves_one_copy(project, toy, monkeypatch):
    pipeline, faults = toy("parse", "fussy", code=FUSSY, source=ARCHIVE), [Outage("Away.")]
    delete = FilesystemStore.delete

    def stumble(store, version):
        if faults:
            raise faults.pop()
        delete(store, version)

    monkeypatch.setattr(FilesystemStore, "delete", stumble)
    pipeline.put("a", "1")
    pipeline.run()

    assert (faults, archived(project), waiting(project)) == ([], ["1"], [])
    assert pipeline.module().calls == ["1"]


def test_a_version_that_lands_between_copy_and_delete_survives(project, toy, monkeypatch):
    poll = {"settle": 0, "doneFile": "{key}.done"}
    pipeline, copy = toy("parse", source=ARCHIVE | {"poll": poll}), FilesystemStore.copy

    def send(content):
        pipeline.put("a", content)
        pipeline.put("a.done", "")

    monkeypatch.setattr(FilesystemStore, "copy", lambda *args: (copy(*args), send("2")))
    send("1")
    pipeline.run()
    assert (archived(project), waiting(project)) == (["1"], ["a", "a.done"])

    monkeypatch.setattr(FilesystemStore, "copy", copy)
    pipeline.run()
    assert (archived(project), waiting(project), ids(project)) == (["1", "2"], [], "2")


def test_equal_bytes_that_count_as_new_work_are_not_deleted_unread(project, toy):
    source = DELETE | {"identity": {"fields": ["key", "etag", "lastModified"]}}
    pipeline = toy("parse", source=source)
    file = pipeline.put("a", "1")
    pipeline.poll()
    os.utime(file, (5, 5))

    assert (len(pipeline.run(poll=False)), waiting(project)) == (1, ["a"])
    assert (len(pipeline.run()), waiting(project)) == (1, [])


def test_a_shared_marker_stays_for_the_files_that_still_need_it(project, toy):
    poll = {"settle": 0, "doneFile": "_SUCCESS", "maxFiles": 1}
    pipeline = toy("parse", source=DELETE | {"poll": poll})
    for age, key in enumerate(["d/_SUCCESS", "d/a", "d/b"]):
        os.utime(pipeline.put(key, "1"), (100 - age,) * 2)

    pipeline.run()
    assert waiting(project) == ["d/_SUCCESS", "d/a"]
    pipeline.run()
    assert waiting(project) == []


def test_an_archive_that_would_hide_the_source_is_refused(toy):
    with pytest.raises(ConfigError, match="would hold the source's own prefix"):
        toy("parse", source=ARCHIVE | {"location": {"root": "inbox", "prefix": "done/new/"}})
