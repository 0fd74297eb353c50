"""Awaits: each request is asked under one key, and answered once."""

import time

import pytest

import tpf
from tests.support.toy import ask, asked, ids, numbers, rows, step

STARTS = pytest.mark.parametrize("start", ["afterInput", "streaming"])
OUTSIDE = {"transport": {"type": "interaction-api"}, "step": {"output": "steps.Reply"}}


def answer_all(pipeline):
    for request in reversed(pipeline.pending()):
        assert pipeline.answer(request, {"id": request.payload.id})


@STARTS
def test_replies_that_arrive_out_of_order_come_out_in_order(project, toy, start):
    code = """
        async def uneven(row: Row) -> Reply:
            await asyncio.sleep(int(row.id) * 7 % 10 / 1000)
            return Reply(id=row.id)
    """
    pipeline = toy("parse", ask("uneven", start=start, maxInFlight=300), code=code)
    pipeline.put("a", numbers(1500))
    pipeline.run()
    assert ids(project) == numbers(1500)


@STARTS
def test_an_empty_stream_asks_nothing_and_writes_nothing(project, toy, start):
    pipeline = toy("parse", ask(start=start))
    pipeline.put("a", "")
    [execution] = pipeline.run()
    assert (execution.status, asked(pipeline), project.files("outbox")) == ("SUCCEEDED", [], [])


def test_by_default_a_bad_last_row_costs_no_request(project, toy):
    code = """
        def read(file: Path) -> Iterator[Row]:
            yield from tpf.read_records(file, Row)
    """
    pipeline = toy("read", ask(), code=code)
    pipeline.put("a.csv", "id,amount\n" + "".join(f"{n},1\n" for n in range(3000)) + "x,12O\n")
    [execution] = pipeline.run()
    assert (execution.status, execution.attempt, asked(pipeline)) == ("FAILED", 1, [])
    for part in ("a.csv", "line 3002", '"amount"', '"12O"'):
        assert part in execution.error.replace("3,002", "3002")


def test_streaming_starts_the_later_steps_before_the_parser_ends(project, toy):
    code = """
        reached = threading.Event()

        def waits(file: Path) -> Iterator[Row]:
            yield Row(id="first")
            yield Row(id="overlapped" if reached.wait(30) else "alone")

        def after(reply: Reply) -> Reply:
            reached.set()
            return reply
    """
    pipeline = toy("waits", ask(start="streaming"), "after", code=code)
    pipeline.put("a", "")
    pipeline.run()
    assert ids(project) == "first overlapped"


def test_streaming_paces_the_parser_by_the_window(toy):
    code = """
        parsed, ahead = [0], []

        def counts(file: Path) -> Iterator[Row]:
            for row in parse(file):
                parsed[0] += 1
                yield row

        async def measures(row: Row) -> Reply:
            ahead.append(parsed[0] - int(row.id))
            return Reply(id=row.id)
    """
    pipeline = toy("counts", ask("measures", start="streaming", maxInFlight=20), code=code)
    pipeline.put("a", numbers(600))
    pipeline.run()
    assert max(pipeline.module().ahead) <= 6 * 20


def test_a_thousand_parked_executions_hold_no_worker(project, toy):
    pipeline = toy("parse", ask(**OUTSIDE))
    for n in range(1000):
        project.write(f"inbox/{n}", str(n))
    pipeline.poll()
    parked = "SELECT 1 FROM tpf.executions WHERE status = 'WAITING_EXTERNAL' AND worker_id IS NULL"
    with pipeline.working() as wait:
        wait(timeout=150)
        assert len(project.sql(parked)) == 1000
        pipeline.put("empty", "")
        pipeline.poll()
        pipeline.answer(next(r for r in pipeline.pending() if r.source_key == "7"), {"id": "7"})
        wait()
        assert len(project.sql(parked)) == 999
    done = [e.source_key for e in pipeline.executions() if e.status == "SUCCEEDED"]
    assert (done, project.files("outbox")) == (["7", "empty"], ["7.out"])


@STARTS
def test_items_that_pass_an_await_by_survive_parking_in_order(project, toy, start):
    code = """
        class Note(BaseModel):
            id: str

        def mixed(file: Path, ctx: tpf.Context) -> Iterator[Row | Note]:
            calls.append(("parsed", ""))
            ctx.reject("header", "not a row")
            for row in parse(file):
                yield Note(id=row.id) if int(row.id) % 3 else row

        def noted(note: Note) -> Reply:
            return Reply(id=note.id)
    """
    outside = OUTSIDE | {"step": {"output": "steps.Reply", "accepts": ["steps.Row"]}}
    pipeline = toy("mixed", ask(start=start, **outside), "noted", code=code)
    pipeline.put("a", numbers(20))
    assert pipeline.run()[0].status == "WAITING_EXTERNAL"
    assert project.files("outbox") == []
    answer_all(pipeline)
    [execution] = pipeline.run()
    assert ids(project) == numbers(20)
    assert [reject.reason for reject in execution.rejects] == ["not a row"]
    assert asked(pipeline) == ["parsed"]


@STARTS
def test_two_awaits_park_in_turn_and_count_each_reject_once(project, toy, start):
    code = """
        def between(reply: Reply) -> Row:
            if reply.id == "2":
                raise tpf.Reject("between")
            return Row(id=reply.id)
    """
    second = ask(name="again", start=start, **OUTSIDE)
    pipeline = toy("parse", ask(start=start, **OUTSIDE), "between", second, code=code)
    pipeline.put("a", numbers(5))
    pipeline.run()
    first, *_ = pipeline.pending()
    pipeline.answer(first, tpf.Reject("refused"))
    answer_all(pipeline)
    pipeline.run()
    assert [(r.step, r.payload.id) for r in pipeline.pending()] == [("again", n) for n in "345"]
    answer_all(pipeline)
    [execution] = pipeline.run()
    assert ids(project) == "3 4 5"
    assert [(r.record, r.reason) for r in execution.rejects] == [(1, "refused"), (2, "between")]


@pytest.mark.parametrize(
    ("signature", "body", "expected"),
    [
        ("(rows: list[Row]) -> Reply", "Reply(id='+'.join(r.id for r in rows))", "1+2"),
        ("(row: Row) -> list[Reply]", "[Reply(id=row.id)] * (2 * int(row.id) - 2)", "2 2"),
        ("(rows: list[Row]) -> list[Reply]", "[Reply(id=r.id) for r in rows[::-1]]", "2 1"),
    ],
)
def test_a_list_is_the_request_or_the_reply(project, toy, signature, body, expected):
    pipeline = toy("parse", ask("lists"), code=f"def lists{signature}: return {body}")
    pipeline.put("a", "1 2")
    pipeline.run()
    assert ids(project) == expected


def test_variants_with_equal_fields_keep_their_type_through_storage(project, toy):
    code = """
        class Approved(Reply): ...
        class Declined(Reply): ...

        def decide(row: Row) -> Approved | Declined:
            return (Approved if row.amount < 5 else Declined)(id=row.id)

        def label(status: Approved | Declined) -> Reply:
            return Reply(id=type(status).__name__)
    """
    pipeline = toy("parse", ask("decide"), "label", code=code)
    pipeline.put("a", "1=9 2=1 3=9")
    pipeline.run()
    assert ids(project) == "Declined Approved Declined"


def test_the_window_is_shared_by_all_files(toy):
    pipeline = toy("parse", ask(maxInFlight=3, **OUTSIDE))
    pipeline.put("a", "1 2 3 4")
    pipeline.put("b", "5 6 7 8")
    sizes = []
    while any(execution.status != "SUCCEEDED" for execution in pipeline.run()):
        sizes.append(len(pipeline.pending()))
        answer_all(pipeline)
    assert sizes == [3, 3, 2]


def test_the_rate_limit_spaces_the_sends(project, toy):
    pipeline = toy("parse", ask(ratePerSecond=20))
    pipeline.put("a", numbers(11))
    pipeline.run()
    [[span]] = project.sql("SELECT max(sent_at) - min(sent_at) FROM tpf.interactions")
    assert span.total_seconds() > 0.4


def test_a_failing_send_is_repeated_under_its_key_and_a_retry_asks_only_for_it(project, toy):
    code = """
        async def flaky(row: Row, ctx: tpf.Context) -> Reply:
            reply = await provider(row, ctx)
            if row.id == "2" and not (HERE / "mended").exists():
                raise ConnectionError("refused")
            return reply
    """
    pipeline = toy("parse", ask("flaky", step={"retry": {"attempts": 3}}), code=code)
    pipeline.put("a", "1 2 3")
    [execution] = pipeline.run()
    assert (execution.status, execution.error_code) == ("FAILED", "REQUEST_FAILED")
    assert "id=2" in execution.error
    assert "refused" in execution.error
    project.write("mended", "")
    pipeline.retry(execution)
    assert (ids(project), asked(pipeline)) == ("1 2 3", ["1", "2", "2", "2", "2", "3"])
    assert len(set(pipeline.module().calls)) == 3


def test_a_reply_after_the_timeout_is_kept_for_the_retry(project, toy):
    code = """
        def late(row: Row) -> Reply:
            calls.append((row.id, ""))
            until("go")
            return Reply(id=row.id)
    """
    pipeline = toy("parse", ask("late", step={"timeout": 0.2}), code=code)
    pipeline.put("a", "1")
    pipeline.poll()
    with pipeline.working() as wait:
        wait()
        [execution] = pipeline.executions()
        project.write("go", "")
        wait(lambda: project.sql("SELECT 1 FROM tpf.interactions WHERE state = 'answered'"))
    assert (execution.status, execution.error_code) == ("FAILED", "AWAIT_TIMEOUT")
    pipeline.retry(execution)
    assert (ids(project), asked(pipeline)) == ("1", ["1"])


def test_a_timeout_can_be_an_item(project, toy):
    code = """
        def note(late: tpf.TimedOut[Row]) -> Reply:
            return Reply(id=f"late-{late.request.id}")
    """
    emits = {"output": "steps.Reply", "timeout": "PT1H", "onTimeout": "emit"}
    pipeline = toy("parse", ask(**OUTSIDE | {"step": emits}), "note", code=code)
    pipeline.put("a", "1 2")
    pipeline.run()
    pipeline.time_out(pipeline.pending()[0])
    answer_all(pipeline)
    pipeline.run()
    assert ids(project) == "late-1 2"


def test_the_first_reply_stands(project, toy):
    pipeline = toy("parse", ask(**OUTSIDE))
    pipeline.put("a", "1")
    pipeline.run()
    [request] = pipeline.pending()
    assert [pipeline.answer(request, {"id": id}) for id in ("first", "second")] == [True, False]
    pipeline.run()
    assert ids(project) == "first"


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_an_execution_that_has_ended_sends_no_more(project, toy, ending):
    outside = OUTSIDE | {"step": {"output": "steps.Reply", "timeout": "PT1H"}}
    pipeline = toy("parse", ask(maxInFlight=2, **outside))
    pipeline.put("a", numbers(6))
    [execution] = pipeline.run()
    first, second = pipeline.pending()
    pipeline.cancel(execution) if ending == "cancelled" else pipeline.time_out(first)
    pipeline.answer(first if ending == "cancelled" else second, {"id": "1"})
    pipeline.put("b", "7")
    pipeline.run()
    assert [request.payload.id for request in pipeline.pending()] == ["7"]
    assert len(project.sql("SELECT 1 FROM tpf.interactions WHERE sends > 0")) == 3


def test_a_cancelled_file_does_not_fill_the_window_for_ever(toy):
    pipeline = toy("parse", ask(maxInFlight=2, **OUTSIDE))
    pipeline.put("a", "1 2")
    pipeline.cancel(*pipeline.run())
    pipeline.put("b", "3")
    pipeline.run()
    assert [request.payload.id for request in pipeline.pending()] == ["3"]


def test_a_corrected_file_asks_only_for_new_keys(project, toy):
    pipeline = toy("parse", ask())
    pipeline.put("a", "1=10.5 2=20")
    pipeline.run()
    pipeline.put("a", "3=30 1=10.50 2=20")
    pipeline.run()
    assert (ids(project), asked(pipeline)) == ("3 1 2", ["1", "2", "3"])


@STARTS
def test_a_known_key_with_another_amount_never_takes_the_old_reply(project, toy, start):
    pipeline = toy("parse", ask(start=start))
    pipeline.put("a", "1=10")
    pipeline.run()
    pipeline.put("b", "1=11")
    [execution] = pipeline.run()
    assert execution.error_code == "IDEMPOTENCY_CONFLICT"
    assert "amount was 10, and now is 11" in execution.error
    assert (project.files("outbox"), asked(pipeline)) == (["a.out"], ["1"])


def test_a_row_that_was_never_sent_may_be_corrected(project, toy):
    code = "def echo(row: Row) -> Row: return row"
    pipeline = toy("parse", ask("echo"), code=code)
    pipeline.put("a", "1=10 " + " ".join(f"x{n}" for n in range(2500)) + " 2=bad")
    assert pipeline.run()[0].status == "FAILED"
    pipeline.put("a", "1=11")
    pipeline.run()
    assert [str(row["amount"]) for row in rows(project)] == ["11"]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ({"fields": ["id"], "ignore": ["amount"]}, ["1"]),
        ({"fields": ["id"], "keepFor": 0.001}, ["1", "1"]),
        ({"scope": "execution"}, ["1", "1"]),
    ],
)
def test_what_a_second_file_reuses(project, toy, key, expected):
    pipeline = toy("parse", ask(key=key))
    for name, content in (("a", "1=10"), ("b", "1=11")):
        pipeline.put(name, content)
        pipeline.run()
        time.sleep(0.002)
    assert (ids(project, "b.out"), asked(pipeline)) == ("1", expected)


@pytest.mark.parametrize("paid_before", [False, True])
def test_two_rows_with_one_key_are_both_named(toy, paid_before):
    pipeline = toy("parse", ask())
    if paid_before:
        pipeline.put("earlier", "7")
        pipeline.run()
    pipeline.put("a", "7 8 7")
    [execution] = pipeline.run()
    assert execution.error_code == "DUPLICATE_REQUEST"
    assert "1 and 3" in execution.error
    assert asked(pipeline) == ["7"] * paid_before


def test_duplicates_are_named_by_their_record_in_the_file(toy):
    code = "def positive(row: Row) -> Row | None: return row if row.amount else None"
    pipeline = toy("parse", "positive", ask(), code=code)
    pipeline.put("a", "1 2 7=5 3 7=5")
    assert "3 and 5" in pipeline.run()[0].error


@pytest.mark.parametrize(
    ("key", "calls"), [({"fields": ["id"], "onDuplicate": "share"}, 1), ({"scope": "execution"}, 2)]
)
def test_identical_rows_both_come_out(project, toy, key, calls):
    pipeline = toy("parse", ask(key=key))
    pipeline.put("a", "7 7")
    pipeline.run()
    assert (ids(project), asked(pipeline)) == ("7 7", ["7"] * calls)


def test_of_rows_that_share_a_key_the_first_is_sent(project, toy):
    code = "async def echo(row: Row) -> Reply: return Reply(id=str(row.amount))"
    key = {"fields": ["id"], "onDuplicate": "share", "ignore": ["amount"]}
    pipeline = toy("parse", ask("echo", key=key), code=code)
    pipeline.put("a", " ".join(f"{n}=1 {n}=2" for n in range(200)))
    pipeline.run()
    assert set(ids(project).split()) == {"1"}


def test_fields_do_not_run_together_in_a_key(project, toy):
    pipeline = toy("parse", ask(key={"fields": ["id", "amount"]}))
    pipeline.put("a", "1=23 12=3")
    pipeline.run()
    assert len({key for _, key in pipeline.module().calls}) == 2


def test_files_that_overlap_ask_once_for_what_they_share(project, toy):
    pipeline = toy("parse", ask())
    for n in range(8):
        pipeline.put(f"f{n}", " ".join(str((n * 5 + i) % 40) for i in range(20)))
    assert {execution.status for execution in pipeline.run()} == {"SUCCEEDED"}
    assert asked(pipeline) == sorted(map(str, range(40)))


def test_one_run_finishes_every_file_that_waited_for_a_shared_answer(project, toy):
    pipeline = toy("parse", ask(**OUTSIDE))
    for name in "ab":
        pipeline.put(name, "1")
        pipeline.run()
    answer_all(pipeline)
    assert [execution.status for execution in pipeline.run()] == ["SUCCEEDED", "SUCCEEDED"]


def test_a_file_takes_over_a_shared_request_that_its_owner_will_not_send(project, toy):
    pipeline = toy("parse", ask(maxInFlight=1, **OUTSIDE))
    pipeline.put("a", "1 2")
    [owner] = pipeline.run()
    [request] = pipeline.pending()
    pipeline.put("b", "2")
    pipeline.run()
    pipeline.cancel(owner)
    pipeline.answer(request, {"id": "1"})
    with pipeline.working() as wait:
        wait(pipeline.pending)
        answer_all(pipeline)
        wait()
    assert ids(project, "b.out") == "2"


def test_an_unsealed_unit_is_matched_by_key_when_the_order_changes(project, toy):
    code = """
        def fickle(file: Path) -> Iterator[Row]:
            found = list(parse(file))
            if first_time("failed"):
                yield from found
                while len(calls) < len(found):
                    time.sleep(0.01)
                raise OSError("hiccup")
            yield from reversed(found)
    """
    pipeline = toy("fickle", ask(start="streaming"), code=code)
    pipeline.put("a", "1 2 3")
    pipeline.run()
    assert (ids(project), asked(pipeline)) == ("3 2 1", ["1", "2", "3"])


def test_a_failure_after_the_await_asks_nothing_again_and_needs_no_source(project, toy):
    code = """
        def after(reply: Reply) -> Reply:
            if reply.id == "2" and first_time("failed"):
                (HERE / "inbox/a").unlink()
                raise OSError("hiccup")
            return reply
    """
    pipeline = toy("parse", ask(), step("after"), code=code)
    pipeline.put("a", "1 2 3")
    [execution] = pipeline.run()
    assert (execution.attempt, ids(project), asked(pipeline)) == (2, "1 2 3", ["1", "2", "3"])


def test_a_stored_reply_that_no_longer_fits_fails_and_can_be_retried(project, toy):
    pipeline = toy("parse", ask(**OUTSIDE))
    pipeline.put("a", "1")
    pipeline.run()
    answer_all(pipeline)
    edited = "class Reply(BaseModel):\n    id: str\n    fee: int"
    [execution] = toy("parse", ask(**OUTSIDE), code=edited).run()
    assert execution.error_code == "STORED_VALUE_MISMATCH"
    assert "fee" in execution.error
    toy("parse", ask(**OUTSIDE), code=edited + " = 0").retry(execution)
    assert rows(project) == [{"id": "1", "fee": 0}]


def test_nul_is_stored_in_a_request_a_reply_and_a_reason(project, toy):
    code = """
        def picky(row: Row) -> Reply:
            if row.amount:
                raise tpf.Reject("no\\0\\ud800")
            return Reply(id=row.id)
    """
    pipeline = toy("parse", ask("picky"), code=code)
    pipeline.put("a", "x\0y z\0=1")
    [execution] = pipeline.run()
    assert ids(project) == "x\0y"
    assert [reject.item["id"] for reject in execution.rejects] == ["z\0"]


def test_a_huge_exponent_in_a_key_field_is_not_written_out_digit_by_digit(toy):
    pipeline = toy("parse", ask(key={"fields": ["amount"]}))
    pipeline.put("a", "1=1E+999999999999999999")
    [execution] = pipeline.run()
    assert execution.status == "SUCCEEDED", execution.error
