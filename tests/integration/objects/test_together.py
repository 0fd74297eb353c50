import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.tables import rows, table_pipeline
from tests.support.toy import ask, ids
from tpf.runtime.intake import bind_ingest

CODE = """
class Pair(BaseModel):
    invoice: tpf.PayloadRef
    terms: tpf.PayloadRef

class Pile(BaseModel):
    files: list[tpf.PayloadRef]

def pair(both: Pair, ctx: tpf.Context) -> Iterator[Row]:
    for file in (both.invoice, both.terms):
        yield Row(id=ctx.materialize(file, 99).decode())

def pile(batch: Pile, ctx: tpf.Context) -> Iterator[Row]:
    for file in batch.files:
        yield Row(id=ctx.materialize(file, 99).decode())
"""


@pytest.fixture
def bundled(toy):
    def load(**source):
        selection = {"mode": "together", "keys": {"invoice": "i", "terms": "t"}}
        return toy(
            "pair", code=CODE, source=source, input={"from": "inbox", "selection": selection}
        )

    return load


@pytest.fixture
def batched(toy):
    def load(**source):
        selection = {"mode": "together", "into": "files"}
        return toy(
            "pile", code=CODE, source=source, input={"from": "inbox", "selection": selection}
        )

    return load


def batches(pipeline):
    files = pipeline.outputs().values()
    return sorted("".join(json.loads(row)["id"] for row in file.splitlines()) for file in files)


def test_a_bundle_waits_for_its_members_and_a_correction_replaces_its_output(project, bundled):
    pipeline = bundled()
    pipeline.put("i", "i1")
    pipeline.put("other", "x")
    assert pipeline.run() == []
    assert pipeline.polls["toy"].held == {"i": "its bundle waits for t"}

    pipeline.put("t", "t1")
    [first] = pipeline.run()
    assert (ids(project, "i.out"), pipeline.run()) == ("i1 t1", [])

    pipeline.put("t", "t2")
    [second] = pipeline.run()
    assert (ids(project, "i.out"), second.id != first.id) == ("i1 t2", True)

    pipeline.put("t", "t1")
    [again] = pipeline.run()
    assert (ids(project, "i.out"), again.id) == ("i1 t1", first.id)


def test_a_member_that_a_corrected_bundle_needs_is_not_cleared_under_it(project, bundled):
    pipeline = bundled(after={"strategy": "delete"})
    pipeline.put("i", "i1")
    pipeline.put("t", "t1")

    def correct_meanwhile(both):
        if both.terms.size_bytes == 2:
            pipeline.put("t", "longer")
            ingest.poll()
        else:
            assert (project / "inbox/i").exists()
        yield pipeline.module().Row(id=str(both.terms.size_bytes))

    pipeline.replace("pair", correct_meanwhile)
    ingest = bind_ingest(pipeline.node.database, pipeline.node.pipelines[0])

    assert [(e.status, e.attempt) for e in pipeline.run()] == [("SUCCEEDED", 1)] * 2
    assert (ids(project, "i.out"), project.files("inbox")) == ("6", [])


def test_a_batch_takes_what_was_not_admitted_before_in_key_order(batched):
    pipeline = batched()
    for key in "cab":
        pipeline.put(key, key)
    pipeline.run()
    pipeline.put("a", "a")
    assert pipeline.run() == []
    pipeline.put("b", "B")
    pipeline.put("d", "d")
    pipeline.run()

    assert batches(pipeline) == ["Bd", "abc"]


def test_max_files_caps_a_batch_oldest_first(batched):
    pipeline = batched(poll={"settle": 0, "maxFiles": 2})
    for age, key in enumerate("abc"):
        os.utime(pipeline.put(key, key), (100 - age,) * 2)

    pipeline.run()
    assert batches(pipeline) == ["bc"]
    pipeline.run()
    assert batches(pipeline) == ["a", "bc"]


def test_several_pollers_put_each_object_in_one_batch(batched):
    pipeline, letters = batched(), [chr(0x100 + n) for n in range(60)]
    pollers = [bind_ingest(pipeline.node.database, pipeline.node.pipelines[0]) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        for start in range(0, 60, 10):
            polls = [pool.submit(poller.poll) for poller in pollers]
            for letter in letters[start : start + 10]:
                pipeline.put(letter, letter)
            assert all(poll.result() for poll in polls)
    pipeline.run()

    assert sorted("".join(batches(pipeline))) == letters


def test_the_rest_of_a_superseded_batch_joins_the_next(batched):
    pipeline = batched()
    for key in "abc":
        pipeline.put(key, key)
    poller = bind_ingest(pipeline.node.database, pipeline.node.pipelines[0])
    assert [len(poller.poll().admitted), poller.poll().known] == [1, 3]
    pipeline.put("b", "B")

    assert [e.status for e in pipeline.run(poll=False)] == ["SUPERSEDED"]
    assert len(poller.poll().admitted) == 1
    pipeline.run(poll=False)
    assert batches(pipeline) == ["aBc"]


TOGETHER = {"input": {"selection": {"mode": "together"}}}


def test_a_superseded_batch_is_not_retried_since_its_members_went_on(project, harness):
    table_pipeline(project, top=TOGETHER)
    pipeline = harness()
    pipeline.put("a.csv", "id\n1\n")
    second = pipeline.put("b.csv", "id\n2\n")
    pipeline.poll()
    second.unlink()
    [first] = pipeline.run(poll=False)
    pipeline.put("b.csv", "id\n2\n")
    pipeline.run()
    pipeline.retry(first)

    assert (first.status, rows(project, "id")) == ("SUPERSEDED", [1, 2])


@pytest.mark.parametrize("history", ["failed", "failed and all resent", "queued"])
def test_a_corrected_file_takes_the_rest_of_its_batch_along(project, harness, history):
    table_pipeline(project, top=TOGETHER, mode="overwritePartition", partitionBy=["day"])
    pipeline = harness()
    pipeline.put("a.csv", "id,day\n1,x\n")
    pipeline.put("b.csv", "id,day\n2,x\n3\n")
    pipeline.poll() if history == "queued" else pipeline.run()
    if "resent" in history:
        pipeline.put("a.csv", "id,day\n1,x\n")
    pipeline.put("b.csv", "id,day\n2,x\n3,x\n")
    pipeline.run()
    pipeline.retry(pipeline.executions()[0])
    pipeline.run()

    assert rows(project, "id") == [1, 2, 3]
    assert [e.status for e in pipeline.executions()] == ["SUPERSEDED", "SUCCEEDED"]


def test_the_members_of_a_reprocessed_batch_never_join_another(batched, command):
    pipeline = batched()
    pipeline.put("a", "a")
    second = pipeline.put("b", "b")
    pipeline.run()
    command("reprocess", "pipeline.yaml", "--queue-only", "a")
    second.unlink()

    assert [e.status for e in pipeline.run(poll=False)] == ["FAILED"]
    assert (pipeline.run(), batches(pipeline)) == ([], ["ab"])


def test_a_failed_batch_that_sent_requests_keeps_its_members(toy):
    code = CODE + "def refuse(reply: Reply) -> Row:\n    raise tpf.PermanentError('No.')\n"
    selected = {"from": "inbox", "selection": {"mode": "together", "into": "files"}}
    pipeline = toy("pile", ask(), "refuse", code=code, input=selected)
    pipeline.put("a", "a")
    for content in "bB":
        pipeline.put("b", content)
        pipeline.run()

    assert [e.status for e in pipeline.executions()] == ["FAILED", "FAILED"]


def fail_once(toy, code, **settings):
    """A pipeline whose first batch, of a and b, has failed with this code."""
    step = f"""
def once(row: Row) -> Row:
    if first_time("failed"):
        raise tpf.PermanentError("No.", code="{code}")
    return row
"""
    selected = {"from": "inbox", "selection": {"mode": "together", "into": "files"}}
    pipeline = toy("pile", "once", code=CODE + step, input=selected, **settings)
    pipeline.put("a", "a")
    pipeline.put("b", "b")
    assert [e.error_code for e in pipeline.run()] == [code]
    return pipeline


def test_a_failed_batch_of_retained_files_outlives_their_next_versions(toy):
    repository = {"provider": "filesystem", "filesystem": {"root": "kept"}}
    pipeline = fail_once(toy, "BUG", source={"payload": {"retain": True}}, repository=repository)
    pipeline.put("a", "A")
    pipeline.put("b", "B")
    pipeline.run()
    pipeline.retry(pipeline.executions()[0])

    assert sorted(batches(pipeline)) == ["AB", "ab"]


def test_a_batch_that_may_have_been_collected_keeps_its_members(toy):
    pipeline = fail_once(toy, "DELIVERY_UNKNOWN")
    pipeline.put("b", "B")
    pipeline.run()

    assert (pipeline.executions()[0].status, batches(pipeline)) == ("FAILED", ["B"])


def test_a_marker_at_the_top_releases_the_folders_below_and_goes_with_them(project, batched):
    poll = {"settle": 0, "doneFile": "_SUCCESS"}
    pipeline = batched(poll=poll, after={"strategy": "delete"})
    pipeline.put("day=1/a", "a")
    pipeline.put("day=2/b", "b")
    assert pipeline.run() == []
    assert "day=1/_SUCCESS or _SUCCESS" in pipeline.polls["toy"].held["day=1/a"]

    os.utime(pipeline.put("_SUCCESS", ""), (1, 1))
    assert pipeline.run() == []
    pipeline.put("_SUCCESS", "")
    pipeline.run()

    assert (batches(pipeline), project.files("inbox")) == (["ab"], [])


def test_a_member_of_a_pruned_batch_is_still_a_duplicate_and_is_cleared(project, batched):
    pipeline = batched(after={"strategy": "delete"})
    pipeline.put("a", "a")
    [execution] = pipeline.run()
    project.sql("UPDATE tpf.ledger SET outcome = 'SUCCEEDED' WHERE identity = $1", execution.id)
    project.sql("DELETE FROM tpf.executions")
    pipeline.put("a", "a")

    assert (pipeline.run(), project.files("inbox")) == ([], [])


def test_records_of_several_files_make_one_stream(toy):
    selected = {"from": "inbox", "selection": {"mode": "together"}}
    pipeline = toy(source={"payload": {"mode": "records"}}, input=selected)
    pipeline.put("b.csv", "id\nz\n")
    pipeline.put("a.csv", "id\nx\ny\n")
    pipeline.run()

    assert batches(pipeline) == ["xyz"]
