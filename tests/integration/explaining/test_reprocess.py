"""`tpf reprocess`, `tpf baseline` and `tpf run --dry-run`."""

import json
from datetime import date, timedelta

import pytest

from tests.support.api import write_approvals, write_doubler
from tests.support.places import contents, relocate
from tests.support.shouting import prune, write_shouting
from tests.support.tables import rows
from tpf.runtime.registration import store_of

ARCHIVE = {"strategy": "archive", "prefix": "done/"}
ORDERS = "id,amount\n1,1\n2,2\n"


@pytest.fixture
def reprocess(command):
    return lambda *args, **kw: command("reprocess", "pipeline.yaml", "--queue-only", *args, **kw)


def keys(result):
    return sorted(execution["sourceKey"] for execution in result["executions"])


def grant_all(h):
    for request in h.pending():
        h.answer(request, {"id": request.payload.id, "granted": "1"})
    return h.run()


def test_with_no_server_it_does_the_work_and_admits_nothing_new(project, harness):
    write_shouting(project)
    h = harness()
    h.put("a.txt", "Ab\nskip\n")
    [first] = h.run()
    h.put("new.txt", "n")
    project.write("steps.py", project.read("steps.py").replace("upper()", "lower() * 2"))

    result = project.tpf("reprocess", "pipeline.yaml", "inbox/a.txt")

    assert result.stdout.startswith("This may repeat 0 outside requests.")
    assert project.read("outbox/a.txt") == "ab\nab\n"
    [again] = h.executions()
    assert (again.id, again.status, len(again.rejects)) == (first.id, "SUCCEEDED", 1)
    for table in ("executions", "ledger"):
        assert [row[0] for row in project.sql(f"SELECT generation FROM tpf.{table}")] == [1]


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize("first", ["lines", "pair", "batch"])
def test_archived_objects_run_again_from_their_copies(project, harness, reprocess, first, pruned):
    write_shouting(project, first, after=ARCHIVE)
    h = harness()
    h.put("a.txt", "A")
    h.put("b.txt", "B")
    before = {execution.id for execution in h.run()}
    outputs, archived = h.outputs(), project.files("inbox")
    if pruned:
        prune(h)
    h.replace("Shout", str.lower)

    reprocess("*.txt")

    assert {(e.id, e.status) for e in h.run()} == {(id_, "SUCCEEDED") for id_ in before}
    assert h.outputs() == {key: data.lower() for key, data in outputs.items()}
    assert project.files("inbox") == archived


@pytest.mark.parametrize("any_place", ["gcs", "sftp"], indirect=True)
def test_a_remote_store_finds_its_archived_copy(project, harness, command, reprocess, any_place):
    write_shouting(project, after=ARCHIVE)
    document = json.loads(project.read("pipeline.yaml"))
    project.write("pipeline.yaml", relocate(document, any_place, any_place))
    h = harness()
    for version in (b"Old", b"New"):
        any_place.put("in/a.txt", version)
        h.run()
    [name] = [name for name, data in contents(any_place, "done/").items() if data == b"New"]
    plan = h.node.pipelines[0].plan
    address = store_of(plan, plan.input.source).address("in/a.txt")
    h.replace("Shout", str.lower)

    assert command("explain", "pipeline.yaml", address, "--json")["lines"][-2].endswith(name)
    reprocess(address)

    assert [execution.status for execution in h.run()] == ["SUCCEEDED"]
    assert any_place.get("out/a.txt") == b"new"


def test_a_submitted_input_runs_again_until_it_is_pruned(project, harness, command):
    write_doubler(project)
    h = harness("doubler.yaml")
    h.submit({"id": "1", "amount": 2})
    [first] = h.run()

    command("reprocess", "doubler.yaml", first.source_key, "--queue-only")

    assert [execution.results for execution in h.run()] == [first.results]
    prune(h)
    assert "Submit it again" in command("reprocess", "doubler.yaml", "*", expect=2).stderr
    told = command("explain", "doubler.yaml", first.source_key, "--json")
    assert told["state"] == "SUCCEEDED"


def test_a_pruned_run_keeps_its_date_and_its_leftover_outputs_move_aside(
    project, harness, reprocess
):
    write_shouting(project, target={"naming": {"keyTemplate": "{date}/old-{sourceKey}"}})
    h = harness()
    h.put("a.txt", "a")
    h.poll()
    project.sql("UPDATE tpf.ledger SET admitted_at = '2020-02-03T12:00Z'")
    project.sql("UPDATE tpf.executions SET created_at = '2020-02-03T12:00Z'")
    h.run()
    prune(h)
    write_shouting(project, target={"naming": {"keyTemplate": "{date}/new-{sourceKey}"}})

    reprocess("--until", "2020-02-04")
    harness().run()

    visible = [name for name in project.files("outbox") if not name.startswith(".replaced/")]
    assert visible == ["2020-02-03/new-a.txt"]


@pytest.mark.parametrize("mode", ["replaceSource", "append"])
def test_a_tables_rows_are_not_doubled(project, harness, reprocess, mode):
    project.copy_example("vendor-import")
    project.write("pipeline.yaml", project.read("pipeline.yaml").replace("replaceSource", mode))
    h = harness()
    h.run()

    def loaded():
        return rows(project, "transaction_id", "_source_key", name="staging.vendor.transactions")

    once = loaded()
    for _ in ("with its history", "pruned"):
        reprocess("*")
        assert [execution.status for execution in h.run()] == ["SUCCEEDED"]
        assert loaded() == once != []
        prune(h)


def test_replies_keyed_by_fields_serve_again(project, harness, reprocess):
    write_approvals(project)
    h = harness()
    h.put("a.csv", ORDERS)
    h.run()
    grant_all(h)

    told = reprocess("a.csv", "--json")
    assert (told["repeatedRequests"], told["reusedReplies"]) == (0, 2)
    assert [execution.status for execution in h.run()] == ["SUCCEEDED"]
    prune(h)
    reprocess("a.csv")

    assert [execution.status for execution in h.run()] == ["SUCCEEDED"]
    assert [row[0] for row in project.sql("SELECT sends FROM tpf.interactions")] == [1, 1]


def test_requests_are_repeated_only_with_consent(project, harness, reprocess):
    write_approvals(project, idempotency="{scope: execution}")
    h = harness()
    h.put("a.csv", ORDERS)
    h.run()
    assert "It is WAITING_EXTERNAL" in reprocess("a.csv", expect=2).stderr
    grant_all(h)

    refusal = reprocess("a.csv", expect=2)
    assert refusal.stdout.startswith("This may repeat 2 outside requests.")
    assert "--yes" in refusal.stderr
    assert h.run() == []

    reprocess("a.csv", "--yes")
    h.run()
    assert len(h.pending()) == 2
    grant_all(h)
    prune(h)
    assert "an unknown number of outside requests" in reprocess("a.csv", expect=2).stdout


@pytest.mark.parametrize("pruned", [False, True])
def test_what_cannot_be_read_is_refused_and_stays_as_it_is(
    project, harness, reprocess, command, pruned
):
    write_shouting(project)
    h = harness()
    for name in ("gone", "changed", "fine"):
        h.put(name, "one")
    h.run()
    if pruned:
        prune(h)
    (project / "inbox/gone").unlink()
    h.put("changed", "two")

    told = reprocess("*", "never", "--json", expect=2)

    reasons = {each["key"]: each["reason"] for each in told["refused"]}
    assert "no longer in the source" in reasons["gone"]
    assert "not the version that was admitted" in reasons["changed"]
    assert "Nothing of that name" in reasons["never"]
    assert [execution.source_key for execution in h.run(poll=False)] == keys(told) == ["fine"]
    assert command("explain", "pipeline.yaml", "gone", "--json")["state"] == "SUCCEEDED"


def test_keys_globs_and_dates_choose_latest_versions(project, harness, reprocess):
    write_shouting(project)
    h = harness()
    h.put("a1", "old")
    h.run()
    project.sql("UPDATE tpf.ledger SET admitted_at = '2020-02-03T12:00Z'")
    for name in ("a1", "a?", "sub/a2", "b_"):
        h.put(name, "new")
    h.run()

    def chosen(*args, **options):
        return reprocess(*args, "--dry-run", "--json", **options)

    assert keys(chosen("a?")) == ["a?"]
    assert keys(chosen("*a*")) == ["a1", "a?", "sub/a2"]
    assert keys(chosen("inbox/sub/*", "b_")) == ["b_", "sub/a2"]
    assert len(keys(chosen("--since", "2021-01-01", "--until", date.today() + timedelta(1)))) == 4
    [older] = chosen("--until", "2020-02-04", expect=2)["refused"]
    assert "A later version of a1" in older["reason"]
    assert "not a date" in reprocess("--since", "May", expect=2).stderr
    assert "Say what" in reprocess("", expect=2).stderr
    assert h.run() == []


@pytest.mark.parametrize("first", ["lines", "pair", "batch"])
def test_a_baselined_object_runs_only_when_asked_to(project, harness, reprocess, command, first):
    poll = {"maxFiles": 1, "settle": "PT0.05S"}
    write_shouting(project, first, poll=poll, after={"strategy": "delete"})
    h = harness()
    h.put("a.txt", "a")
    h.put("b.txt", "b")

    assert command("baseline", "pipeline.yaml", "--json")["marked"] == 2
    h.put("b.txt", "b")
    assert h.run() == []
    assert project.files("inbox") == ["a.txt", "b.txt"]

    reprocess("a.txt")
    assert [execution.status for execution in h.run()] == ["SUCCEEDED"]
    assert h.outputs() == {"a.txt": b"AB" if first == "pair" else b"A"}


@pytest.mark.parametrize("first", ["lines", "batch"])
def test_a_dry_run_lists_what_a_run_then_admits(project, harness, command, first):
    write_shouting(
        project,
        first,
        top={"repository": {"provider": "filesystem", "filesystem": {"root": "./kept"}}},
        identity={"fields": ["etag"]},
        payload={"retain": True},
        poll={"batchSize": 1},
    )
    for name, text in {"a": "1", "b": "1", "c": "2", "d.part": "3"}.items():
        project.write(f"inbox/{name}", text)

    told = command("run", "pipeline.yaml", "--dry-run", "--json")

    assert (told["wouldAdmit"], told["duplicate"]) == ({"shouting": ["a", "c"]}, 1)
    assert project.sql("SELECT FROM tpf.ledger UNION ALL SELECT FROM tpf.sightings") == []
    assert project.files("kept") == []
    h = harness()
    h.run()
    assert b"".join(h.outputs().values()) == b"12"
    assert "0 would be admitted" in command("run", "pipeline.yaml", "--dry-run").stdout
