"""Ingest: each version of a file is admitted once, and whole."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.toy import ask, asked, ids
from tpf.ingest.entrances import Entrance
from tpf.model.errors import Outage, UsageError
from tpf.testing import Harness


def keys(executions):
    return [execution.source_key for execution in executions]


def test_a_new_file_is_admitted_whatever_its_timestamp(toy):
    pipeline = toy("parse")
    moment = pipeline.put("first", "1").stat().st_mtime_ns
    pipeline.run()
    os.utime(pipeline.put("same", "1"), ns=(moment, moment))
    os.utime(pipeline.put("old", "1"), (0, 0))
    os.utime(pipeline.put("future", "1"), (2**32, 2**32))
    assert keys(pipeline.run()) == ["old", "same", "future"]
    assert pipeline.run() == []


def test_finished_files_do_not_crowd_out_a_new_one(toy):
    pipeline = toy("parse", source={"poll": {"settle": 0, "batchSize": 50}})
    for n in range(60):
        pipeline.put(f"{n:02}.csv", "1")
    assert len(pipeline.run()) == 60
    pipeline.put("zzz.csv", "1")
    assert keys(pipeline.run()) == ["zzz.csv"]


def test_max_files_takes_the_oldest_first(toy):
    pipeline = toy("parse", source={"poll": {"settle": 0, "maxFiles": 2}})
    for age, name in enumerate("abc"):
        os.utime(pipeline.put(name, "1"), (1000 - age, 1000 - age))
    assert [keys(pipeline.run()) for _ in range(3)] == [["c", "b"], ["a"], []]


def test_the_same_bytes_are_a_duplicate_and_a_correction_is_new(project, toy):
    pipeline = toy("parse")
    pipeline.put("daily.csv", "1")
    pipeline.run()
    file = pipeline.put("daily.csv", "1")
    assert (pipeline.run(), pipeline.polls["toy"].resent) == ([], 1)

    before = file.stat()
    with file.open("r+") as same_inode:
        same_inode.write("2")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert keys(pipeline.run()) == ["daily.csv"]
    assert ids(project, "daily.csv.out") == "2"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [(["etag"], []), (["key", "etag"], ["b"]), (["key", "etag", "lastModified"], ["a", "b"])],
)
def test_identity_fields_say_what_is_new(toy, fields, expected):
    pipeline = toy("parse", source={"identity": {"fields": fields}})
    pipeline.put("a", "1")
    pipeline.run()
    os.utime(pipeline.put("a", "1"), (5, 5))
    pipeline.put("b", "1")
    assert keys(pipeline.run()) == expected


def test_pollers_that_race_admit_each_file_once(toy, harness):
    pollers = [toy("parse", source={"poll": {"settle": 0, "batchSize": 7}}), harness(), harness()]
    for n in range(150):
        pollers[0].put(str(n), "1")
    with ThreadPoolExecutor() as threads:
        reports = list(threads.map(lambda poller: poller.poll()["toy"], pollers))
    assert sum(len(report.admitted) for report in reports) == 150
    assert sorted(map(int, keys(pollers[0].executions()))) == list(range(150))


def test_nothing_is_admitted_again_after_a_move_an_edit_or_pruning(project, toy, monkeypatch):
    pipeline = toy("parse")
    pipeline.put("a", "1")
    pipeline.run()
    toy("parse", "same", code="def same(row: Row) -> Row: return row")
    project.sql("DELETE FROM tpf.executions")
    moved = project.root.rename(project.root.with_name("moved"))
    (moved / "inbox/a").touch()
    monkeypatch.chdir(moved / "inbox")
    with Harness("../pipeline.yaml", in_place=True, database_url=project.database_url) as again:
        assert (again.run(), again.polls["toy"].listed) == ([], 1)


def test_filters_and_temporary_names(toy):
    patterns = {"include": ["*.csv*", "deep/**/*.csv"], "exclude": ["skip*"]}
    pipeline = toy("parse", source={"filter": patterns})
    wanted = ["A.CSV", "deep/b.csv", "deep/x/y/c.csv"]
    others = ["skip.csv", "other/d.csv", "e.txt", ".f.csv", "g.csv.tmp", "h.csv.part", "~$i.csv"]
    for key in wanted + others:
        pipeline.put(key, "1")
    assert sorted(keys(pipeline.run())) == wanted
    assert pipeline.polls["toy"].filtered.total() >= len(others) - 1


def test_odd_entries_are_skipped_with_a_reason_and_the_rest_go_on(project, toy):
    pipeline = toy("parse")
    pipeline.put("good", "1")
    (project / "inbox/escapes").symlink_to(project.write("outside", "2"))
    (project / "inbox/dangles").symlink_to("nowhere")
    os.mkfifo(project / "inbox/pipe")
    assert keys(pipeline.run()) == ["good"]
    skipped = pipeline.polls["toy"].skipped
    assert sorted(skipped) == ["dangles", "escapes", "pipe"]
    assert all(skipped.values())


@pytest.mark.parametrize("mishap", ["vanishes", "is unreadable"])
def test_a_mishap_to_one_listed_file_stops_no_other(project, toy, monkeypatch, mishap):
    pipeline, real_open = toy("parse"), os.open
    for name in "abc":
        pipeline.put(name, "1")

    def open_but_b(path, *args, **options):
        if str(path).endswith("inbox/b"):
            if mishap == "is unreadable":  # No mode keeps root out.
                raise PermissionError(13, "Permission denied")
            os.unlink(path)
        return real_open(path, *args, **options)

    monkeypatch.setattr(os, "open", open_but_b)
    assert keys(pipeline.run()) == ["a", "c"]
    assert list(pipeline.polls["toy"].held) == ["b"]


def test_a_writer_that_stalls_with_the_file_open_is_waited_for(project, toy):
    pipeline = toy("parse")
    with (project / "inbox/a").open("w") as writer:
        print("1", file=writer, flush=True)
        assert pipeline.run() == []
        assert "open for writing" in pipeline.polls["toy"].held["a"]
        print("2", file=writer)
    assert (len(pipeline.run()), ids(project)) == (1, "1 2")


def test_a_file_that_grows_between_two_looks_must_settle_again(project, toy, monkeypatch):
    from tpf.ingest.poll import Ingest

    pipeline, look, rest = toy("parse", source={"poll": {"settle": 0.1}}), Ingest.poll, ["3", "2"]
    file = pipeline.put("a", "1")

    def look_then_append(*args):
        report = look(*args)
        if rest:
            file.write_text(f"{file.read_text()} {rest.pop()}")
        return report

    monkeypatch.setattr(Ingest, "poll", look_then_append)
    assert (len(pipeline.run()), ids(project)) == (1, "1 2 3")


def test_a_file_waits_for_its_marker_and_the_marker_is_no_input(toy):
    pipeline = toy("parse", source={"poll": {"settle": 0, "doneFile": "{key}.done"}})
    pipeline.put("a", "1")
    assert pipeline.run() == []
    assert "a.done" in pipeline.polls["toy"].held["a"]
    pipeline.put("a.done", "")
    assert keys(pipeline.run()) == ["a"]


@pytest.mark.parametrize("change", ["replaced", "moved away"])
def test_a_version_that_is_gone_is_superseded_and_runs_when_it_is_back(project, toy, change):
    pipeline = toy("parse")
    file = pipeline.put("a", "1")
    pipeline.poll()
    pipeline.put("a", "2") if change == "replaced" else file.unlink()
    [gone] = pipeline.run(poll=False)
    assert (gone.status, project.files("outbox")) == ("SUPERSEDED", [])
    pipeline.put("a", "1")
    [back] = pipeline.run()
    assert (back.id, back.status, ids(project)) == (gone.id, "SUCCEEDED", "1")


def test_a_step_reads_the_admitted_version_while_the_sender_overwrites_it(project, toy):
    code = """
        def overwritten(file: Path) -> Iterator[Row]:
            (HERE / "inbox/a").write_text("9")
            yield from parse(file)
    """
    pipeline = toy("overwritten", code=code)
    pipeline.put("a", "1")
    pipeline.run()
    assert ids(project) == "1"


def test_a_version_that_vanishes_after_requests_went_out_fails(toy):
    code = """
        def vanishes(file: Path) -> Iterator[Row]:
            yield from parse(file)
            while not calls:
                time.sleep(0.01)
            (HERE / "inbox/a").unlink()
            raise OSError("hiccup")
    """
    pipeline = toy("vanishes", ask(start="streaming"), code=code)
    pipeline.put("a", "1")
    [execution] = pipeline.run()
    assert (execution.status, execution.error_code) == ("FAILED", "SOURCE_GONE")


def test_an_earlier_version_that_returns_reuses_its_execution_and_replies(project, toy):
    pipeline, runs = toy("parse", ask(key={"scope": "execution"})), []
    for content in "121":
        pipeline.put("a", content)
        runs += pipeline.run()
    assert runs[0].id == runs[2].id != runs[1].id
    assert (ids(project), asked(pipeline)) == ("1", ["1", "2"])


def test_a_missing_root_is_an_outage_that_costs_no_attempt(project, toy):
    pipeline = toy("parse", retry={"attempts": 1})
    pipeline.put("a", "1")
    pipeline.poll()
    away = (project / "inbox").rename(project / "unmounted")
    with pytest.raises(Outage, match="inbox"):
        pipeline.poll()
    with pipeline.working() as wait:
        wait(lambda: pipeline.executions()[0].error_code == "OUTAGE")
    away.rename(project / "inbox")
    [execution] = pipeline.run()
    assert (execution.status, execution.attempt) == ("SUCCEEDED", 1)


def test_keys_are_opaque(project, toy):
    names = ["a b.csv", "a+b.csv", "a%2Bb.csv", "d=1/[x]#?.csv", "{groupKey}*.csv", "ñ'\".csv"]
    pipeline = toy("parse")
    for number, name in enumerate(names):
        pipeline.put(name, str(number))
    pipeline.run()
    assert [ids(project, f"{name}.out") for name in names] == list("012345")


@pytest.mark.parametrize("root", ["inbox", "inbox/results"])
def test_our_own_output_is_never_ingested(project, toy, root):
    pipeline = toy("parse", target={"location": {"root": root}})
    for content in "12":
        pipeline.put("a", content)
        assert keys(pipeline.run()) == ["a"]
        assert pipeline.run() == []
    assert "lies inside the source" in str(pipeline.node.pipelines[0].plan.warnings)


@pytest.mark.parametrize(
    ("payload", "content", "expected"),
    [
        ({}, "\ufeffé".encode(), "é"),
        ({"charset": "cp1252"}, b"\xe9", "é"),
        ({}, b"ab\xe9", "byte 3. Set the source's payload.charset"),
        ({"maxBytes": 2}, b"abc", "payload.maxBytes"),
    ],
)
def test_text_mode(project, toy, payload, content, expected):
    code = "def text(file: tpf.ObjectSnapshot) -> Row: return Row(id=file.text)"
    pipeline = toy("text", code=code, source={"payload": {"mode": "text", **payload}})
    pipeline.put("a", content)
    [execution] = pipeline.run()
    assert expected in execution.error if execution.error else ids(project) == expected
    assert execution.attempt == 1


@pytest.mark.parametrize(
    ("edit", "repeats"),
    [
        ({"source": {"identity": {"fields": ["key"]}}}, "1 objects? would run again"),
        ({"ask": {"key": {"fields": ["id", "amount"]}}}, "2 requests could be sent again"),
        ({"ask": {"name": "renamed"}}, "2 requests could be sent again"),
    ],
)
def test_an_edit_that_changes_keys_is_refused_until_accepted(toy, harness, edit, repeats):
    pipeline = toy("parse", ask())
    pipeline.put("a", "1 2")
    pipeline.run()
    with pytest.raises(UsageError, match=f"(?s){repeats}.*--accept-changes"):
        toy("parse", ask(**edit.get("ask", {})), source=edit.get("source"))
    harness(accept_changes=True)
    again = harness()
    again.put("b", "3")
    assert again.run()[-1].status == "SUCCEEDED"


def test_a_large_file_is_admitted_before_the_next_is_hashed(toy, monkeypatch):
    async def note(entrance, tx, pipeline_id, arrivals, clear):
        batches.append([arrival.source_key for arrival in arrivals])
        return await admit(entrance, tx, pipeline_id, arrivals, clear)

    batches, admit, pipeline = [], Entrance.admit, toy("parse")
    monkeypatch.setattr(Entrance, "admit", note)
    for key, size in {"a": 1, "b": 5 << 20, "c": 1, "d": 1}.items():
        pipeline.put(key, "x" * size)
    pipeline.poll()
    assert batches == [["a", "b"], ["c", "d"]]
