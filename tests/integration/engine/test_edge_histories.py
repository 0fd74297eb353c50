"""Histories that take several turns: returns, edits in flight, expiry and shared folders."""

import pytest

import tpf
from tests.support.toy import ask, ids, write_pipeline
from tpf.model.errors import Outage
from tpf.store import dispatch, staging
from tpf.store.ids import new_id

OUTSIDE = {"type": "interaction-api"}


def outside(**settings):
    return ask(
        transport=OUTSIDE, step={"output": "steps.Reply"} | settings.pop("step", {}), **settings
    )


def answer_all(pipeline):
    for request in pipeline.pending():
        pipeline.answer(request, {"id": request.payload.id})


def test_a_step_that_stops_waiting_for_its_next_item_loses_none(project, toy):
    code = """
        def slowly(file: Path) -> Iterator[Row]:
            yield Row(id="1")
            until("gave-up")
            yield Row(id="2")

        async def batches(rows: AsyncIterator[Row]) -> AsyncIterator[Row]:
            while True:
                try:
                    async with asyncio.timeout(0.05):
                        row = await anext(rows)
                except TimeoutError:
                    first_time("gave-up")
                except StopAsyncIteration:
                    return
                else:
                    yield row
    """
    pipeline = toy("slowly", "batches", code=code)
    pipeline.put("a", "")
    [execution] = pipeline.run()
    assert (execution.status, ids(project)) == ("SUCCEEDED", "1 2")


def test_a_version_that_returns_while_it_runs_holds_the_key(project, toy):
    code = """
        def waits(row: Row) -> Row:
            if row.id == "1" and first_time("started"):
                until("go")
            return row
    """
    pipeline = toy("parse", "waits", code=code)
    with pipeline.working() as wait:
        pipeline.put("a", "1")
        pipeline.poll()
        wait((project / "started").exists)
        pipeline.put("a", "22")
        pipeline.poll()
        wait((project / "outbox/a.out").exists)
        pipeline.put("a", "1")
        pipeline.poll()
        project.write("go", "")
        wait()
    assert ids(project) == "1"


@pytest.mark.parametrize(
    "edited", [("parse", "picky"), ("parse",), ("parse", "same", "other", "picky")]
)
def test_rejects_survive_an_edit_of_the_steps_before_a_sealed_await(toy, edited):
    code = """
        def same(row: Row) -> Row:
            return row

        def other(row: Row) -> Row:
            return row

        def picky(row: Row) -> Row:
            if row.id == "1":
                raise tpf.Reject("picky")
            return row
    """
    pipeline = toy("parse", "same", "picky", outside(), code=code)
    pipeline.put("a", "1 2 3")
    pipeline.run()
    pipeline.answer(pipeline.pending()[0], tpf.Reject("refused"))
    pipeline = toy(*edited, outside(), code=code)
    pipeline.run()
    answer_all(pipeline)
    [execution] = pipeline.run()
    assert [reject.reason for reject in execution.rejects] == ["picky", "refused"]


def test_a_unit_follows_an_edit_of_on_timeout(project, toy):
    code = """
        def note(late: tpf.TimedOut[Row]) -> Reply:
            return Reply(id=f"late-{late.request.id}")
    """
    pipeline = toy("parse", outside(maxInFlight=1, step={"timeout": "PT1H"}))
    pipeline.put("a", "1 2")
    pipeline.run()
    pipeline.time_out(pipeline.pending()[0])
    [failed] = pipeline.run()
    emits = outside(maxInFlight=1, step={"timeout": "PT1H", "onTimeout": "emit"})
    pipeline = toy("parse", emits, "note", code=code)
    pipeline.retry(failed)
    [asked] = pipeline.pending()
    pipeline.time_out(asked)
    pipeline.run(timeout=10)
    answer_all(pipeline)
    pipeline.run()
    assert ids(project) == {"1": "late-1 2", "2": "1 late-2"}[asked.payload.id]


def test_a_reply_that_expires_does_not_fail_a_file_that_reused_it(project, toy):
    pipeline = toy("parse", outside(key={"fields": ["id"], "keepFor": "PT1H"}))
    pipeline.put("a", "1")
    pipeline.run()
    answer_all(pipeline)
    pipeline.run()
    pipeline.put("b", "1 2")
    pipeline.run()
    project.sql("UPDATE tpf.interactions SET answered_at = answered_at - interval '2 hours'")
    pipeline.put("c", "1")
    pipeline.run()
    assert [request.payload.id for request in pipeline.pending()] == ["2", "1"]
    answer_all(pipeline)
    assert [execution.error for execution in pipeline.run()] == [None, None]


def test_a_sweep_keeps_what_another_target_in_the_folder_has_reserved(project, toy):
    pipeline = toy("parse")
    pipeline.put("a", "1")
    pipeline.run()
    project.sql(
        """UPDATE tpf.executions
        SET status = 'QUEUED', publishing = (SELECT round FROM tpf.publications)"""
    )
    [[handle]] = project.sql("SELECT handle FROM tpf.publications")
    database, pipeline_id = pipeline.node.database, pipeline.node.pipelines[0].id
    for sweeper in [(pipeline_id, "rejects"), (pipeline_id + 1, "outbox")]:
        assert database.call(staging.left_by, new_id(), *sweeper)[1] == {handle}


def test_an_outage_in_a_provider_function_costs_no_attempt(project, toy):
    code = """
        from tpf.model.errors import Outage

        def reads_a_store(row: Row) -> Reply:
            if first_time("away"):
                raise Outage("The store is away.")
            return Reply(id=row.id)
    """
    pipeline = toy("parse", ask("reads_a_store"), code=code, retry={"attempts": 1})
    pipeline.put("a", "1")
    assert [execution.error for execution in pipeline.run()] == [None]


def test_a_wait_taken_from_a_header_does_not_kill_the_worker(project, toy):
    code = """
        def busy(row: Row) -> Reply:
            if first_time("busy"):
                raise tpf.RetryAfter("0", "The provider is busy.")
            return Reply(id=row.id)
    """
    pipeline = toy("parse", ask("busy"), code=code)
    pipeline.put("a", "1")
    assert [execution.error for execution in pipeline.run()] == [None]


def test_a_request_whose_dispatch_was_never_heard_of_outlives_a_drain(project, toy, monkeypatch):
    pipeline = toy("parse", ask())
    database_type, lost = type(pipeline.node.database), []
    run = database_type.run

    async def losing(self, operation, *args, **kwargs):
        if operation is dispatch.resend_unknown:
            raise Outage
        result = await run(self, operation, *args, **kwargs)
        if operation is dispatch.dispatch and result.requests:
            lost.append(result)
            raise Outage
        return result

    pipeline.put("a", "1")
    pipeline.poll()
    with monkeypatch.context() as patch:
        patch.setattr(database_type, "run", losing)
        with pipeline.working() as wait:
            wait(lambda: lost)
    assert [execution.status for execution in pipeline.run(timeout=5)] == ["SUCCEEDED"]


def test_an_on_published_hook_that_kills_its_process_uses_up_its_attempts(project):
    code = """
        def load(published: tpf.PublishedObject) -> None:
            os.kill(os.getpid(), signal.SIGKILL)
    """
    hook = {"onPublished": "steps.load"}
    write_pipeline(project, "parse", code=code, target=hook, retry={"attempts": 1})
    project.write("inbox/a", "1")
    project.tpf("run", "pipeline.yaml", "--processes", "1", expect=1, timeout=30)
    assert project.sql("SELECT error_code FROM tpf.executions")[0][0] == "WORKER_DIED"
