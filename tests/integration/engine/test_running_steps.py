"""Steps: cardinalities, order, retries, rejects and limits."""

import random
import tracemalloc

import pytest

from tests.support.toy import ask, ids, numbers, step

FORMS = """
def one(row: Row) -> Row:
    return Row(id=row.id + "o")

async def one_async(row: Row) -> Row:
    await asyncio.sleep(0)
    return one(row)

def many(row: Row) -> Iterator[Row]:
    for n in range(int(row.id[0]) % 3):
        yield Row(id=f"{row.id}{n}")

async def many_async(row: Row) -> AsyncIterator[Row]:
    for each in many(row):
        yield each

def count(rows: Iterator[Row]) -> Row:
    return Row(id=str(sum(len(row.id) for row in rows)))

async def count_async(rows: AsyncIterator[Row]) -> Row:
    return count([row async for row in rows])

def odd(rows: Iterator[Row]) -> Iterator[Row]:
    yield from (row for n, row in enumerate(rows) if n % 2 == 0)

async def odd_async(rows: AsyncIterator[Row]) -> AsyncIterator[Row]:
    for row in odd([row async for row in rows]):
        yield row
"""

MODEL = {
    "one": lambda found: [id + "o" for id in found],
    "many": lambda found: [f"{id}{n}" for id in found for n in range(int(id[0]) % 3)],
    "count": lambda found: [str(sum(map(len, found)))],
    "odd": lambda found: found[::2],
}


@pytest.mark.parametrize("seed", range(8))
def test_any_chain_of_steps_gives_what_plain_python_would(project, toy, seed):
    chance, steps, expected = random.Random(seed), [], numbers(700).split()
    for number in range(5):
        form = chance.choices(list(MODEL), [3, 3, 0.6, 2])[0]
        settings = {"name": f"step {number}"}
        if form in ("one", "many"):
            settings["concurrency"] = chance.choice([1, 4])
        steps.append(step(form + chance.choice(["", "_async"])) | settings)
        expected = MODEL[form](expected)
    steps.insert(chance.randrange(5), ask("same", key={"scope": "execution"}))
    code = FORMS + "async def same(row: Row) -> Row: return row"
    pipeline = toy(
        "parse", *steps, code=code, target={"payload": {"format": "jsonl", "writeEmpty": True}}
    )
    pipeline.put("a", numbers(700))
    pipeline.run()
    assert ids(project).split() == expected


@pytest.mark.parametrize("form", [*MODEL, *(f"{form}_async" for form in MODEL)])
def test_an_error_upstream_never_passes_for_the_end_of_the_stream(project, toy, form):
    pipeline = toy("parse", form, code=FORMS)
    pipeline.put("a", numbers(499) + " 500=bad 501")
    [execution] = pipeline.run()
    assert (execution.status, execution.error_step) == ("FAILED", "parse")
    assert project.files("outbox") == []


def test_a_step_cannot_swallow_an_error_from_upstream(project, toy):
    code = """
        def swallow(rows: Iterator[Row]) -> Iterator[Row]:
            try:
                yield from rows
            except BaseException:
                return
    """
    pipeline = toy("parse", "swallow", code=code)
    pipeline.put("a", "1 2=bad 3")
    assert (pipeline.run()[0].status, project.files("outbox")) == ("FAILED", [])


@pytest.mark.parametrize("prefix", ["", "async "])
def test_items_of_other_types_pass_a_step_that_stops_reading(project, toy, prefix):
    code = f"""
        def mixed(file: Path) -> Iterator[Row | Reply]:
            for row in parse(file):
                yield Reply(id=row.id) if int(row.id) % 2 else row

        {prefix}def tenth(rows: {"Async" * bool(prefix)}Iterator[Row]) -> Reply:
            {prefix}for row in rows:
                if row.id == "1500":
                    return Reply(id="found")
    """
    pipeline = toy("mixed", "tenth", code=code)
    pipeline.put("a", numbers(2000))
    pipeline.run()
    assert ids(project).replace("found ", "").split() == numbers(2000).split()[::2]
    assert "found" in ids(project)


@pytest.mark.parametrize("prefix", ["", "async "])
def test_concurrency_is_reached_and_not_passed_and_order_is_kept(project, toy, prefix):
    sleep = "await asyncio.sleep" if prefix else "time.sleep"
    code = f"""
        inside, seen = [], [0]

        {prefix}def slow(row: Row) -> Row:
            inside.append(row.id)
            seen.append(len(inside))
            while max(seen) < 4:
                {sleep}(0.001)
            {sleep}((20 - int(row.id)) / 2000)
            inside.remove(row.id)
            return row
    """
    pipeline = toy("parse", step("slow", concurrency=4), code=code)
    pipeline.put("a", numbers(20))
    pipeline.run()
    assert (ids(project), max(pipeline.module().seen)) == (numbers(20), 4)


@pytest.mark.parametrize(
    ("error", "code", "attempts"),
    [
        ("ValueError('bo\\0om\\ud800')", "STEP_ERROR", 4),
        ("SystemExit('boom')", "STEP_ERROR", 4),
        ("StopIteration('boom')", "STEP_ERROR", 4),
        ("asyncio.CancelledError('boom')", "STEP_ERROR", 4),
        ("tpf.PermanentError('boom')", "PERMANENT_ERROR", 1),
    ],
)
def test_a_step_that_raises_at_row_500_leaves_nothing(project, toy, error, code, attempts):
    source = f"""
        def fails(row: Row) -> Row:
            if row.id == "500":
                raise {error}
            return row

        async def fails_async(row: Row) -> Row:
            return fails(row)
    """
    for number, each in enumerate([step("fails"), step("fails_async", concurrency=3)]):
        pipeline = toy("parse", each, code=source)
        pipeline.put(f"a{number}", numbers(600))
        [execution] = pipeline.run()
        assert (execution.status, execution.error_code) == ("FAILED", code)
        assert execution.attempt == attempts
        assert execution.error.startswith(f'Step "{each["name"]}", record 500: ')
        assert project.files("outbox") == []


def test_a_retry_waits_twice_as_long_each_time(project, toy):
    code = "def fails(row: Row) -> Row: raise OSError('no')"
    pipeline = toy("parse", step("fails", retry={"backoff": "PT100S", "attempts": 9}), code=code)
    pipeline.put("a", "1")
    pipeline.poll()
    query = "SELECT extract(epoch FROM due_at - now()) FROM tpf.executions WHERE failures = $1"
    with pipeline.working() as wait:
        for failures in (1, 2, 3):
            wait(lambda failures=failures: project.sql(query, failures))
            nominal = 100 * 2 ** (failures - 1)
            assert 0.45 * nominal < project.sql(query, failures)[0][0] < 1.5 * nominal
            project.sql("UPDATE tpf.executions SET status = 'QUEUED', due_at = NULL")
            project.sql("SELECT pg_notify('tpf', 'work:' || id) FROM tpf.pipelines")


def test_retry_after_uses_no_attempt_and_doubles_no_reject(project, toy):
    code = """
        def busy(row: Row) -> Row:
            if row.id == "1":
                raise tpf.Reject("first")
            calls.append(row.id)
            if len(calls) < 4:
                raise tpf.RetryAfter(0.01)
            return row
    """
    pipeline = toy("parse", "busy", code=code, retry={"attempts": 1})
    pipeline.put("a", "1 2")
    [execution] = pipeline.run()
    assert (execution.attempt, len(execution.rejects), ids(project)) == (1, 1, "2")


def test_an_async_step_is_cancelled_at_its_timeout(toy):
    code = """
        async def hangs(row: Row) -> Row:
            await asyncio.sleep(3600 * (row.id == "2"))
            return row
    """
    pipeline = toy("parse", step("hangs", timeout=0.3), code=code, retry={"attempts": 1})
    pipeline.put("a", "1 2 3")
    [execution] = pipeline.run()
    assert execution.error_code == "STEP_TIMEOUT"
    assert 'Step "hangs", record 2' in execution.error


def test_a_wrong_type_from_a_step_is_named(project, toy):
    pipeline = toy("parse", "wrong", code="def wrong(row: Row) -> Reply: return None")
    pipeline.put("a", "1")
    [execution] = pipeline.run()
    assert (execution.status, execution.attempt) == ("FAILED", 1)
    assert "Reply" in execution.error


PICKY = """
def picky(row: Row) -> Row:
    if row.amount:
        raise tpf.Reject("has an amount") if row.amount > 0 else KeyError("negative")
    return row
"""


def test_every_row_is_published_or_rejected_with_its_reason(project, toy):
    pipeline = toy("parse", step("picky", onError="reject"), code=PICKY)
    pipeline.put("a", " ".join(f"{n}={n % 3 - 1}" for n in range(1, 1501)))
    [execution] = pipeline.run()
    assert ids(project).split() == numbers(1500).split()[::3]
    assert [(r.step, r.record, r.item["id"]) for r in execution.rejects] == [
        ("picky", n, str(n)) for n in range(1, 1501) if n % 3 != 1
    ]
    assert {r.reason.split()[0] for r in execution.rejects} == {"has", "KeyError:"}


@pytest.mark.parametrize(
    ("limit", "bad", "status"),
    [
        (None, 3, "SUCCEEDED"),
        (None, 4, "FAILED"),
        (1, 1, "SUCCEEDED"),
        (1, 2, "FAILED"),
        ("50%", 2, "SUCCEEDED"),
        ("50%", 3, "FAILED"),
    ],
)
def test_max_rejects(project, toy, limit, bad, status):
    pipeline = toy("parse", "picky", code=PICKY, maxRejects=limit)
    pipeline.put("a", " ".join(f"{n}={int(n < bad)}" for n in range(4)))
    [execution] = pipeline.run()
    assert (execution.status, len(execution.rejects)) == (status, bad)
    assert project.files("outbox") == ["a.out"] * (status == "SUCCEEDED")


def test_too_many_rejects_before_an_await_cost_no_request(toy):
    pipeline = toy("parse", "picky", ask(), code=PICKY, maxRejects=0)
    pipeline.put("a", "1 2=5")
    assert (pipeline.run()[0].error_code, pipeline.module().calls) == ("TOO_MANY_REJECTS", [])


def test_rejects_at_two_steps_do_not_add_up_to_every_one(project, toy):
    code = PICKY + "def lines(row: Row) -> Iterator[Row]: yield from (row, Row(id='x', amount=1))"
    pipeline = toy("parse", "picky", "lines", step("picky") | {"name": "again"}, code=code)
    pipeline.put("a", "1 2=5")
    [execution] = pipeline.run()
    assert execution.status == "SUCCEEDED", execution.error
    assert ids(project) == "1"


def test_a_parser_that_raises_reject_is_no_truncated_success(project, toy):
    code = """
        def strict(file: Path) -> Iterator[Row]:
            for row in parse(file):
                yield picky(row)
    """
    pipeline = toy("strict", code=PICKY + code.replace("\n        ", "\n"))
    pipeline.put("a", numbers(499) + " 500=1 501")
    [execution] = pipeline.run()
    assert (execution.status, project.files("outbox")) == ("FAILED", [])
    assert "ctx.reject" in execution.error


def test_a_bad_file_and_a_slow_one_hold_up_no_other(project, toy):
    code = """
        def slow(row: Row) -> Row:
            if row.id == "slow":
                until("go")
            return row
    """
    pipeline = toy("parse", "slow", code=code)
    for name, content in (("a", "slow"), ("b", "1=bad"), ("c", "1")):
        pipeline.put(name, content)
    pipeline.poll()
    with pipeline.working() as wait:
        try:
            wait(
                lambda: (
                    [e.status for e in pipeline.executions()] == ["RUNNING", "FAILED", "SUCCEEDED"]
                )
            )
        finally:
            project.write("go", "")
        wait()
    assert project.files("outbox") == ["a.out", "c.out"]


def test_a_cancelled_execution_stops_and_publishes_nothing(project, toy):
    code = """
        def endless(file: Path) -> Iterator[Row]:
            try:
                while True:
                    calls.append("")
                    yield Row(id="1")
                    time.sleep(0.005)
            finally:
                (HERE / "stopped").touch()
    """
    pipeline = toy("endless", code=code)
    pipeline.put("a", "")
    pipeline.poll()
    with pipeline.working() as wait:
        wait(lambda: len(pipeline.module().calls) > 3)
        pipeline.cancel(*pipeline.executions())
        wait((project / "stopped").exists)
    assert (pipeline.executions()[0].status, project.files("outbox")) == ("CANCELLED", [])


def test_max_running_holds_across_workers(toy, harness, project):
    code = """
        def slow(row: Row) -> Row:
            (mark := HERE / f"in-{row.id}").touch()
            time.sleep(0.1)
            row.amount = Decimal(len(list(HERE.glob("in-*"))))
            mark.unlink()
            return row
    """
    pipeline = toy("parse", "slow", code=code, maxRunning=2, output=None, publish=None)
    for n in range(10):
        pipeline.put(str(n), str(n))
    with harness().working():
        executions = pipeline.run()
    assert max(int(execution.results[0]["amount"]) for execution in executions) == 2


def test_arrival_order_waits_for_an_earlier_files_retry(toy):
    code = """
        def note(row: Row) -> Row:
            calls.append(row.id)
            if row.id == "1" and first_time("failed"):
                raise OSError("hiccup")
            return row
    """
    pipeline = toy("parse", "note", code=code, order="arrival", retry={"backoff": 0.2})
    for name, content in (("z", "1"), ("y", "2"), ("x", "3")):
        pipeline.put(name, content)
        pipeline.poll()
    pipeline.run()
    assert pipeline.module().calls == ["1", "1", "2", "3"]


def test_two_workers_run_each_execution_once(toy, harness):
    code = "def note(row: Row) -> Row:\n    calls.append(row.id)\n    return row"
    first = toy("parse", "note", code=code)
    calls = [first.module().calls]
    second = harness()
    calls.append(second.module().calls)
    for n in range(200):
        first.put(str(n), str(n))
    with second.working():
        first.run()
    assert sorted(map(int, calls[0] + calls[1])) == list(range(200))


def test_memory_does_not_grow_with_rows_or_groups(project, toy):
    code = """
        class Bulky(BaseModel):
            id: str
            text: str

        def bulky(file: Path) -> Iterator[Bulky]:
            for n in range(6000):
                yield Bulky(id=str(n % 100), text=f"{n:05}" * 5000)

        async def same(item: Bulky) -> Bulky:
            return item
    """
    echo = ask("same", key={"scope": "execution"}, maxInFlight=50)
    pipeline = toy(
        "bulky", step("same", concurrency=2), echo, code=code, target={"grouping": {"by": "id"}}
    )
    pipeline.put("a", "")
    tracemalloc.start()
    try:
        pipeline.run(timeout=150)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    files = list((project / "outbox").iterdir())
    assert (len(files), sum(file.stat().st_size for file in files) > 150e6) == (100, True)
    for file in files:
        file.unlink()
    assert peak < 70e6
