"""Every answer of `tpf explain`."""

import os
import re
from threading import Event

import pytest

from tests.support.api import write_approvals
from tests.support.shouting import prune, write_shouting
from tpf.store import pipelines
from tpf.workers.rescue import host


@pytest.fixture
def explain(command):
    def ask(key, state):
        found = command("explain", "pipeline.yaml", key, "--json")
        assert found["state"] == state, found
        return "\n".join(found["lines"])

    return ask


def test_a_key_cannot_pass_for_a_further_line(project):
    write_shouting(project)
    key = "a\nExecutions: 9 succeeded.\x1b[2J"
    project.write(f"inbox/{key}", "x")
    for arguments in (["run", "pipeline.yaml"], ["explain", "pipeline.yaml", key]):
        said = project.tpf(*arguments, expect=None).stdout
        assert r"a\nExecutions: 9" in said
        assert "\nExecutions: 9" not in said


def test_a_retried_error_says_how_to_fail_at_once(project, harness, capfd):
    write_shouting(project)
    h = harness()
    h.replace("Shout", lambda _: 1 / 0)
    h.put("a.txt", "x")
    h.run()
    assert "raise tpf.PermanentError" in capfd.readouterr().err


def test_an_object_that_is_left_out_names_the_rule(project, explain):
    write_shouting(
        project,
        location={"root": "./inbox", "prefix": "in/"},
        filter={"include": ["*.txt"], "exclude": ["old*", "draft*"], "modifiedAfter": "2020-01-01"},
    )
    for name in ("in/draft1.txt", "in/a.csv", "in/a.txt.part", "elsewhere.txt"):
        project.write(f"inbox/{name}", "x")
    os.utime(project.write("inbox/in/ancient.txt", "x"), (1, 1))
    (project / "inbox/in/link.txt").symlink_to(project / "steps.py")

    assert "filter.exclude has the pattern draft*" in explain("draft1.txt", "EXCLUDED")
    assert "matches no filter.include pattern (*.txt)" in explain("in/a.csv", "EXCLUDED")
    assert "temporary name" in explain("a.txt.part", "EXCLUDED")
    assert "older than filter.modifiedAfter" in explain("ancient.txt", "EXCLUDED")
    assert "not below the source's prefix" in explain("elsewhere.txt", "EXCLUDED")
    assert "link that leaves the root" in explain("link.txt", "EXCLUDED")
    for key in ("missing.txt", "../steps.py", "/", "x" * 3000, "\udcff"):
        assert "No input or output has had this key" in explain(key, "UNKNOWN")


def test_a_file_that_is_not_ready_says_what_it_waits_for(project, explain):
    write_shouting(project, poll={"settle": "PT1H", "doneFile": "{key}.done"})
    file = project.write("inbox/a.txt", "x")
    assert "waits for the marker a.txt.done" in explain("a.txt", "NOT_READY")

    project.write("inbox/a.txt.done", "")
    with file.open("a"):
        assert "has it open for writing" in explain("a.txt", "NOT_READY")
    assert "must hold still for 3600 s" in explain("a.txt", "NOT_READY")

    os.utime(file, (1, 1))
    assert "has never been polled" in explain("a.txt", "READY")
    assert project.sql("SELECT FROM tpf.ledger UNION ALL SELECT FROM tpf.sightings") == []


def test_a_member_waits_for_its_bundle_and_then_leads_to_it(project, harness, explain):
    write_shouting(project, "pair")
    project.write("inbox/b.txt", "b")
    assert "its bundle waits for a.txt" in explain("b.txt", "NOT_READY")

    project.write("inbox/a.txt", "a")
    explain("b.txt", "READY")
    harness().run()

    assert "part of the input a.txt" in explain("b.txt", "SUCCEEDED")


def test_a_member_leads_to_its_batch_also_after_pruning(project, harness, explain):
    write_shouting(project, "batch")
    h = harness()
    h.put("a.txt", "a")
    [execution] = h.run()
    prune(h)

    told = explain("a.txt", "SUCCEEDED")

    assert f"part of the input {execution.source_key}" in told
    assert f"outbox/{execution.outputs[0]}" in told


def test_a_duplicate_names_its_original(project, harness, explain):
    write_shouting(project, identity={"fields": ["etag"]})
    h = harness()
    h.put("a.txt", "bad")
    [original] = h.run()
    h.put("copy.txt", "bad")

    before_a_poll = explain("copy.txt", "DUPLICATE")
    h.run()

    assert explain("copy.txt", "DUPLICATE") == before_a_poll
    assert f"duplicate of a.txt, execution {original.id}" in before_a_poll
    assert "It failed" in before_a_poll


def test_a_queued_file_says_why_nothing_takes_it(project, harness, explain):
    write_shouting(project)
    h = harness()
    h.put("a.txt", "a")
    h.poll()
    assert "No live worker has this pipeline" in explain("a.txt", "QUEUED")

    h.node.database.call(pipelines.set_paused, h.node.pipelines[0].id, True)
    with h.working():
        told = explain("a.txt", "QUEUED")

    assert "is paused" in told
    assert "No live worker" not in told


def test_a_running_file_names_its_worker(project, harness, explain):
    write_shouting(project)
    h, entered, released = harness(), Event(), Event()
    h.replace("Shout", lambda line: entered.set() or (released.wait(60) and line))
    h.put("a.txt", "a")
    with h.working() as wait:
        h.poll()
        wait(entered.is_set)
        told = explain("a.txt", "RUNNING")
        released.set()

    assert f"It is running on {host()}" in told


def test_a_waiting_file_counts_its_replies(project, harness, explain):
    write_approvals(project)
    h = harness()
    h.put("a.csv", "id,amount\n1,1\n2,2\n3,3\n")
    h.run()
    h.answer(h.pending()[0], {"id": "1", "granted": "1"})
    [[deadline]] = project.sql("SELECT min(deadline) FROM tpf.interactions WHERE state = 'sent'")

    told = explain("a.csv", "WAITING_EXTERNAL")

    until = f"{deadline.astimezone():%Y-%m-%d %H:%M:%S}"
    assert f'Step "Approve" waits for 2 of 3 replies, the first until {until}' in told


def test_each_ending_is_told(project, harness, explain, command):
    write_shouting(project)
    h = harness()
    files = {"a": "a\nskip\n", "bad": "a\nb\nbad\n", "empty": "", "gone": "g", "later": "later"}
    for name, text in files.items():
        h.put(name, text)
    h.poll()
    (project / "inbox/gone").unlink()
    with h.working() as wait:
        wait(lambda: not {"QUEUED", "RUNNING"} & {e.status for e in h.executions()})
    runs = {execution.source_key: execution for execution in h.executions()}

    assert f"It published {project / 'outbox/a'}\nItems rejected: 1" in explain("a", "SUCCEEDED")
    assert 'Step "Shout", record 3: No such word.' in explain("bad", "FAILED")
    assert "nothing was written" in explain("empty", "SUCCEEDED")
    assert "no longer in the source" in explain("gone", "SUPERSEDED")
    assert re.search("tried again on .*\n.*dictionary is closed", explain("later", "WAIT_RETRY"))
    h.cancel(runs["later"])
    assert f"tpf executions retry {runs['later'].id}" in explain("later", "CANCELLED")
    h.put("bad", "good")
    assert f"execution {runs['bad'].id}: FAILED" in explain("bad", "READY")
    assert command("explain", "pipeline.yaml", "a").stdout.startswith("a: SUCCEEDED\n  It was")


def test_an_archived_file_and_its_output_are_found_by_path_after_pruning(
    project, harness, explain, command
):
    write_shouting(project, after={"strategy": "archive", "prefix": "done/"})
    h = harness()
    h.put("a.txt", "a")
    [execution] = h.run()
    [copy] = (project / "inbox/done").iterdir()
    assert f"archived as {copy}" in explain("inbox/a.txt", "SUCCEEDED")
    prune(h)

    told = explain(project / "inbox/a.txt", "SUCCEEDED")
    output = command("explain", "pipeline.yaml", "outbox/a.txt", "--json")

    assert "has since been pruned" in told
    assert f"It published {project / 'outbox/a.txt'}" in told
    assert f"archived as {copy}" in told
    assert "it is in the archive" in explain(copy, "EXCLUDED")
    assert (output["state"], output["sourceKey"]) == ("OUTPUT", "a.txt")
    assert output["executionId"] == str(execution.id)


def test_an_output_beside_its_input_names_its_source(project, harness, explain):
    target = {"location": {"root": "./inbox"}, "naming": {"keyTemplate": "{groupKey}.out"}}
    write_shouting(project, target=target)
    h = harness()
    h.put("a.txt", "a")
    h.run()

    assert "from a.txt" in explain("a.txt.out", "OUTPUT")


def test_history_is_told_while_the_source_is_away(project, explain, command):
    write_shouting(project)
    project.write("inbox/old.txt", "a")
    command("baseline", "pipeline.yaml")
    (project / "inbox").rename(project / "unmounted")

    told = explain("old.txt", "BASELINE")

    assert "has never run" in told
    assert "could not be looked at" in told


def test_the_route_gives_the_same_answer(project, harness, api, command):
    write_shouting(project)
    h = harness()
    h.put("a b&.txt", "bad")
    h.run()
    client = api(h)

    answer = client.get("/api/pipelines/shouting/explain", params={"key": "a b&.txt"}).json()

    assert answer == command("explain", "pipeline.yaml", "a b&.txt", "--json")
    assert answer["status"] == "FAILED"
    assert client.get("/api/pipelines/shouting/explain?key=").status_code == 422
    assert client.get("/api/pipelines/other/explain?key=a").status_code == 404
