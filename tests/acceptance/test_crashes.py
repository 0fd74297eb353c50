"""The promises hold through SIGKILL, and through a worker that wakes too late."""

import os
import random
import signal
from collections import defaultdict

import psutil
import pytest

from tests.support.kills import run_with_kills
from tests.support.machine import wait_until
from tests.support.toy import ids, write_pipeline

ROWS = 10_000

LOGGING_PROVIDER = """

_answer = provider
_log = open(Path(__file__).with_name("requests.log"), "ab", buffering=0)


async def provider(payment: Payment, ctx: tpf.Context) -> Status:
    _log.write(f"{payment.id} {ctx.idempotency_key}\\n".encode())
    return await _answer(payment)
"""

SIGNAL_AT_COMMIT = """
from tpf.connectors.filesystem import FilesystemStore

def stamp(row: Row) -> Reply:
    with (HERE / "ran").open("a") as log:
        print(row.id, file=log)
    return Reply(id=row.id)

def commit(self, writes, commit=FilesystemStore.commit):
    if not first_time("signalled"):
        return commit(self, writes)
    done = commit(self, writes[:{count}])
    (HERE / "pid").write_text(str(os.getpid()))
    os.killpg(0, signal.{signal})
    until("resumed")
    return [*done, *commit(self, writes[{count}:])]

FilesystemStore.commit = commit
"""


def statuses(project):
    return [tuple(row) for row in project.sql("SELECT status, error_code FROM tpf.executions")]


def test_kills_at_seeded_moments_change_no_byte_and_no_key(project, harness):
    project.copy_example("csv-payments")
    project.write("pipeline.yaml", project.read("pipeline.yaml").replace(
        "    filter:", "    poll: {settle: PT0S}\n    filter:"
    ))  # fmt: skip
    chance = random.Random(2)
    lines = [f"{n},Supplier {n},{chance.randrange(10**6) / 100:.2f},EUR\n" for n in range(ROWS)]
    file = project.write("inbox/payments.csv", "ID,Recipient,Amount,Currency\n" + "".join(lines))
    undisturbed = harness(in_place=False, database_url=None)
    undisturbed.put("payments.csv", file)
    undisturbed.run()
    expected = undisturbed.outputs()["payments.csv.out"]
    assert expected.count(b"\n") == ROWS + 1

    project.write("steps.py", project.read("steps.py") + LOGGING_PROVIDER)
    log = project.write("requests.log", "")
    (project / "tmp").mkdir()
    project.env["TMPDIR"] = project / "tmp"
    moments = [1, *sorted(chance.sample(range(ROWS), 3)), ROWS]
    recorded = []

    def ready(number):
        if len(recorded) == number:
            answered = project.sql("SELECT key FROM tpf.interactions WHERE state = 'answered'")
            recorded.append((log.stat().st_size, {str(row[0]) for row in answered}))
        sent = log.read_bytes()
        return len(sent) > recorded[-1][0] and len(set(sent.splitlines())) >= moments[number]

    assert run_with_kills(project, seed=2, kills=5, within=0.02, ready=ready, processes=2) >= 3

    assert (project / "outbox/payments.csv.out").read_bytes() == expected
    assert project.files("outbox") == ["payments.csv.out"]
    assert project.files("tmp") == []
    keys = defaultdict(set)
    for line in log.read_text().splitlines():
        keys[line.split()[0]].add(line.split()[1])
    assert len(keys) == len(set.union(*keys.values())) == ROWS
    assert {len(found) for found in keys.values()} == {1}
    for offset, answered in recorded:
        assert answered.isdisjoint(log.read_text()[offset:].split())
    assert statuses(project) == [("SUCCEEDED", None)]


def test_kills_among_many_small_files_publish_each_once(project):
    code = """
        def slow(row: Row) -> Reply:
            time.sleep(0.1)
            return Reply(id=row.id)
    """
    write_pipeline(project, "parse", "slow", code=code, maxRunning=20)
    for n in range(300):
        project.write(f"inbox/{n}", str(n))

    assert run_with_kills(project, seed=7, kills=3, within=0.4) >= 2

    assert project.files("outbox") == sorted(f"{n}.out" for n in range(300))
    assert [ids(project, f"{n}.out") for n in range(300)] == [str(n) for n in range(300)]
    assert statuses(project) == [("SUCCEEDED", None)] * 300


def die_while_publishing(project, visible):
    code = SIGNAL_AT_COMMIT.format(count=visible, signal="SIGKILL")
    write_pipeline(project, "parse", "stamp", code=code, target={"grouping": {"by": "id"}})
    project.write("inbox/a", "x y")
    project.tpf("run", "pipeline.yaml", "--processes", 1, expect=-signal.SIGKILL)
    worker = int(project.read("pid"))
    wait_until(lambda: not is_running(worker))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("visible", [0, 1, 2])
def test_a_successor_finishes_the_publication_without_the_steps(project, harness, visible):
    die_while_publishing(project, visible)
    assert statuses(project) == [("RUNNING", None)]

    [execution] = harness().run()

    assert execution.status == "SUCCEEDED"
    assert project.files("outbox") == ["x.out", "y.out"]
    assert project.read("ran").split() == ["x", "y"]


def test_an_output_that_may_have_been_collected_needs_a_persons_retry(project, harness):
    die_while_publishing(project, 2)
    (project / "outbox/x.out").unlink()
    pipeline = harness()

    [execution] = pipeline.run()

    assert (execution.status, execution.error_code) == ("FAILED", "DELIVERY_UNKNOWN")
    assert "x.out" in execution.error
    assert project.files("outbox") == ["y.out"]
    assert pipeline.retry(execution)[0].status == "SUCCEEDED"
    assert project.files("outbox") == ["x.out", "y.out"]


PAUSE_IN_STEP = """
def stamp(row: Row, ctx: tpf.Context) -> Reply:
    if row.id == "y" and first_time("signalled"):
        (HERE / "pid").write_text(str(os.getpid()))
        os.killpg(0, signal.SIGSTOP)
        until("resumed")
        ctx.reject(row, "late")
        return Reply(id="late")
    return Reply(id=row.id)
"""


@pytest.mark.parametrize(
    "code",
    [PAUSE_IN_STEP, SIGNAL_AT_COMMIT.format(count=0, signal="SIGSTOP")],
    ids=["in a step", "before its rename"],
)
def test_a_worker_paused_past_its_lease_changes_nothing(project, harness, code):
    write_pipeline(project, "parse", "stamp", code=code)
    project.write("inbox/a", "x y")
    paused = project.start("run", "pipeline.yaml", "--processes", 1, env={"TPF_LEASE_SECONDS": 2})
    wait_until(lambda: (project / "pid").exists() and project.read("pid"))
    wait_until(lambda: project.sql("SELECT 1 FROM tpf.workers WHERE lease_until < now()"))
    successor = harness()
    [execution] = successor.run()
    assert (execution.status, ids(project)) == ("SUCCEEDED", "x y")
    (project / "outbox/a.out").unlink()
    history = project.sql("SELECT * FROM tpf.executions")

    # Its supervisor would kill it, so the worker wakes alone, and is let drain.
    worker = int(project.read("pid"))
    project.write("resumed", "")
    os.kill(worker, signal.SIGCONT)
    os.kill(worker, signal.SIGTERM)
    wait_until(lambda: not is_running(worker))
    paused.signal_group(signal.SIGCONT)
    paused.wait(60)

    assert project.files("outbox") == []
    assert project.sql("SELECT * FROM tpf.executions") == history
    assert successor.executions()[0].rejects == []
