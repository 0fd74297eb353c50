"""Publish: each output appears whole and durable, and destroys no other."""

import json

import pytest

from tests.support.toy import ids, numbers

BY_ID = {"grouping": {"by": "id"}}


def visible(project):
    return [name for name in project.files("outbox") if not name.startswith(".")]


def replaced(project):
    names = project.files("outbox/.replaced")
    return sorted((name.partition("/")[2], ids(project, f".replaced/{name}")) for name in names)


def test_nothing_is_visible_until_every_step_has_finished(project, toy):
    code = """
        def looks(rows: Iterator[Row]) -> Iterator[Row]:
            yield from rows
            calls.extend(os.listdir(HERE / "outbox"))
    """
    pipeline = toy("parse", "looks", code=code, target=BY_ID)
    pipeline.put("a", "x y " * 5000)
    pipeline.run()
    assert [name[0] for name in pipeline.module().calls] == [".", "."]
    assert project.files("outbox") == ["x.out", "y.out"]


def test_data_and_name_are_flushed_before_success(project, toy, monkeypatch):
    from tpf.connectors.disk.root import Root

    seen, sync = [], Root.sync

    def note(root, names):
        [[status]] = project.sql("SELECT status FROM tpf.executions")
        seen.append(([name[:5] for name in names], visible(project), status))
        sync(root, names)

    pipeline = toy("parse")
    (project / "outbox").mkdir()
    monkeypatch.setattr(Root, "sync", note)
    pipeline.put("a", "1")
    pipeline.run()
    assert seen == [([".tpf-"], [], "RUNNING"), ([], ["a.out"], "RUNNING")]


@pytest.mark.parametrize(
    ("format", "expected"),
    [("csv", "id\nx\n'=1+1\n"), ("json", [{"id": "x"}, {"id": "=1+1"}])],
)
def test_a_format_gives_the_default_key_its_extension(project, toy, format, expected):
    code = "def reply(row: Row) -> Reply: return Reply(id=row.id)"
    target = {"naming": {}, "payload": {"format": format}}
    pipeline = toy("parse", "reply", code=code, target=target)
    pipeline.put("in/a.txt", "")
    pipeline.replace("parse", lambda file: [{"id": "x"}, {"id": "=1+1"}])
    pipeline.run()
    text = project.read(f"outbox/in/a.{format}")
    assert (json.loads(text) if format == "json" else text) == expected


def test_key_templates(project, toy):
    template = "{date:%Y}/{sourceStem}/{groupKey}-{part}-{executionId}"
    pipeline = toy("parse", target=BY_ID | {"naming": {"keyTemplate": template}})
    pipeline.put("d/a.b.csv", "x")
    [execution] = pipeline.run()
    [[year]] = project.sql(
        "SELECT to_char(created_at AT TIME ZONE 'UTC', 'YYYY') FROM tpf.executions"
    )
    assert project.files("outbox") == [f"{year}/d/a.b/x-00001-{execution.id}"]


def test_groups_past_the_open_limit_keep_their_rows_in_order(project, toy):
    pipeline = toy("parse", target={"grouping": {"by": "amount", "maxOpenGroups": 3}})
    pipeline.put("a", " ".join(f"{n}={n % 600}" for n in range(1800)))
    pipeline.run()
    assert len(project.files("outbox")) == 600
    for group in range(600):
        assert ids(project, f"{group}.out") == f"{group} {group + 600} {group + 1200}"


MAPPERS = """
class Streaming:
    def group_key(self, row: Row) -> str:
        return str(int(row.id) % 2)

    def open_group(self, key: str, first: Row):
        return Lines()

class Lines:
    def on_item(self, row: Row) -> bytes:
        if row.amount:
            raise tpf.PermanentError("cannot render")
        return f"{row.id};".encode()

    def on_close(self) -> bytes:
        return b"end"

class Batch:
    group_key = Streaming.group_key

    def render(self, key: str, rows: list[Row]) -> bytes:
        return b"".join(map(Lines().on_item, rows)) + b"end"
"""


@pytest.mark.parametrize("mapper", ["Streaming", "Batch"])
def test_output_mappers_render_groups_and_leave_nothing_if_they_fail(project, toy, mapper):
    output = {"to": "outbox", "consumes": {"mapper": f"steps.{mapper}"}}
    pipeline = toy("parse", code=MAPPERS, target={"payload": {}}, output=output)
    pipeline.put("bad", "1 2 4=1")
    assert (pipeline.run()[0].status, project.files("outbox")) == ("FAILED", [])
    pipeline.put("good", numbers(5))
    pipeline.run()
    assert pipeline.outputs() == {"0.out": b"2;4;end", "1.out": b"1;3;5;end"}


def test_tuesdays_file_does_not_destroy_mondays_result(project, toy):
    pipeline = toy("parse")
    for content in ("monday", "tuesday", "wednesday"):
        pipeline.put("a", content)
        pipeline.run()
    assert ids(project) == "wednesday"
    assert replaced(project) == [("a.out", "monday"), ("a.out", "tuesday")]


@pytest.mark.parametrize(("content", "left"), [("y z", ["y.out", "z.out"]), ("", [])])
def test_groups_that_a_new_version_lacks_are_moved_aside(project, toy, content, left):
    pipeline = toy("parse", target=BY_ID)
    pipeline.put("a", "x y")
    pipeline.run()
    pipeline.put("a", content)
    pipeline.run()
    assert visible(project) == left
    assert ("x.out", "x") in replaced(project)


def test_an_old_version_that_finishes_last_does_not_take_the_key(project, toy):
    code = """
        def slow(row: Row) -> Row:
            if row.id == "old":
                calls.append("")
                until("go")
            return row
    """
    pipeline = toy("parse", "slow", code=code)
    with pipeline.working() as wait:
        pipeline.put("a", "old")
        pipeline.poll()
        wait(lambda: pipeline.module().calls)
        pipeline.put("a", "new")
        pipeline.poll()
        wait(lambda: pipeline.executions()[1].status == "SUCCEEDED")
        project.write("go", "")
        wait()
    assert (ids(project), replaced(project)) == ("new", [("a.out", "old")])


@pytest.mark.parametrize("together", [True, False])
def test_a_key_belongs_to_the_source_that_first_published_it(project, toy, together):
    pipeline = toy("parse", target=BY_ID)
    pipeline.put("a", "a shared")
    together or pipeline.run()
    pipeline.put("b", "b shared")
    pipeline.run()
    loser, winner = sorted(pipeline.executions(), key=lambda execution: execution.status)
    assert (loser.error_code, winner.status) == ("OUTPUT_CONFLICT", "SUCCEEDED")
    assert f"belongs to the source {winner.source_key}" in loser.error
    assert project.files("outbox") == [f"{winner.source_key}.out", "shared.out"]


@pytest.mark.parametrize("content", ["y", "x y z", f"{numbers(600)} y"], ids=["1", "3", "601"])
def test_a_strangers_file_is_kept_and_no_other_output_appears(project, toy, content):
    pipeline = toy("parse", target=BY_ID)
    theirs = project.write("outbox/y.out", "theirs")
    pipeline.put("a", content)
    [execution] = pipeline.run()
    assert execution.error_code == "OUTPUT_CONFLICT"
    assert (project.files("outbox"), theirs.read_text()) == (["y.out"], "theirs")
    theirs.unlink()
    pipeline.retry(execution)
    assert len(project.files("outbox")) == len(content.split())


def test_equal_bytes_that_nobody_owns_are_no_conflict(project, toy):
    pipeline = toy("parse")
    pipeline.put("a", "1")
    pipeline.run()
    project.write("outbox/b.out", project.read("outbox/a.out"))
    pipeline.put("b", "1")
    assert (pipeline.run()[0].status, project.files("outbox")) == ("SUCCEEDED", ["a.out", "b.out"])


def test_a_result_that_someone_edited_is_not_replaced(project, toy):
    pipeline = toy("parse")
    pipeline.put("a", "1")
    pipeline.run()
    project.write("outbox/a.out", "with my notes")
    pipeline.put("a", "2")
    assert pipeline.run()[0].error_code == "OUTPUT_CONFLICT"
    assert (project.files("outbox"), project.read("outbox/a.out")) == (["a.out"], "with my notes")


@pytest.mark.parametrize(
    ("target", "second", "expected"),
    [
        ({"onConflict": "fail"}, "a", "1"),
        ({"onConflict": "overwrite"}, "a", "2"),
        ({"naming": {"keyTemplate": "a.out"}}, "b", "2"),
    ],
)
def test_other_rules_for_a_taken_key(project, toy, target, second, expected):
    pipeline = toy("parse", target=target)
    for name, content in (("a", "1"), (second, "2")):
        pipeline.put(name, content)
        pipeline.run()
    assert (project.files("outbox"), ids(project)) == (["a.out"], expected)


def test_a_group_key_cannot_leave_the_target(project, toy):
    pipeline = toy("parse", target=BY_ID)
    bad = ["../x", "a/../../x", f"{project.root}/x", "a\0b", ".replaced/x", ".tpf-x", "x" * 300]
    for number, key in enumerate(bad):
        pipeline.put(str(number), f"fine{number} {key}")
    assert [(e.status, e.attempt) for e in pipeline.run()] == [("FAILED", 1)] * len(bad)
    assert [name for name in project.files("") if name.endswith(".out")] == []
    assert project.files("outbox") == []


@pytest.mark.parametrize("content", ["first x x/y", "first x/y x"])
def test_keys_that_need_one_name_as_file_and_folder_publish_nothing(project, toy, content):
    pipeline = toy("parse", target=BY_ID | {"naming": {"keyTemplate": "out/{groupKey}"}})
    pipeline.put("a", content)
    [execution] = pipeline.run()
    assert (execution.status, project.files("outbox")) == ("FAILED", [])


def test_rejects_are_published_and_withdrawn_once_mended(project, toy):
    code = """
        def picky(row: Row) -> Row:
            if row.amount:
                raise tpf.Reject("has an amount")
            return row
    """
    publish = {
        name: {"provider": "filesystem", "location": {"root": name}, "payload": {"format": "jsonl"}}
        for name in ("outbox", "rejects")
    }
    output = {"to": "outbox", "rejectsTo": "rejects"}
    pipeline = toy("parse", "picky", code=code, publish=publish, output=output)
    pipeline.put("a", "1 2=5")
    pipeline.run()
    [reject] = map(json.loads, pipeline.outputs("rejects").values())
    assert (reject["record"], reject["reason"]) == (2, "has an amount")
    assert ids(project, "a.jsonl") == "1"
    pipeline.put("a", "1 2")
    pipeline.run()
    assert [name for name in project.files("rejects") if not name.startswith(".")] == []
