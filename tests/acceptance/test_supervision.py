"""A step that hogs, hangs or kills its process fails alone."""

from tests.support.toy import ids, step, write_pipeline

NEIGHBOURS = """
def risky(row: Row) -> Row:
    if row.id == "hang":
        while True:
            pass
    if row.id.startswith("die"):
        until("neighbour-is-running")
        os.kill(os.getpid(), signal.SIGKILL)
    return row

def patient(row: Row) -> Row:
    (HERE / "neighbour-is-running").touch()
    time.sleep(2 * (row.id == "slow"))
    return row
"""


def endings(project):
    query = "SELECT source_key, status, error_code, attempt FROM tpf.executions"
    return {key: tuple(rest) for key, *rest in project.sql(query)}


def test_a_step_that_holds_the_interpreter_past_a_lease_keeps_it(project):
    code = """
        import ctypes

        def hog(row: Row) -> Row:
            assert first_time("ran")
            ctypes.PyDLL(None).sleep(5)
            return row
    """
    write_pipeline(project, "parse", "hog", code=code)
    project.write("inbox/a", "1")
    project.run("--processes", 2, env={"TPF_LEASE_SECONDS": 2})
    assert (endings(project), ids(project)) == ({"a": ("SUCCEEDED", None, 1)}, "1")


def test_a_step_past_its_timeout_costs_its_neighbours_nothing(project):
    steps = ("parse", step("risky", timeout=1), "patient")
    write_pipeline(project, *steps, code=NEIGHBOURS, retry={"attempts": 1})
    for name, content in (("a", "1 slow"), ("b", "1 hang"), ("c", "1")):
        project.write(f"inbox/{name}", content)
    result = project.tpf("run", "pipeline.yaml", "--processes", 1, expect=1)
    assert endings(project) == {
        "a": ("SUCCEEDED", None, 1),
        "b": ("FAILED", "STEP_TIMEOUT", 1),
        "c": ("SUCCEEDED", None, 1),
    }
    assert 'Step "risky": It ran past its timeout of 1 s.' in result.stdout
    assert project.files("outbox") == ["a.out", "c.out"]


def test_only_the_files_that_kill_their_process_pay_for_it(project):
    write_pipeline(project, "parse", "risky", "patient", code=NEIGHBOURS, retry={"attempts": 1})
    for name, content in (("a", "slow"), ("b", "1 die"), ("c", "die"), ("d", "1")):
        project.write(f"inbox/{name}", content)
    project.run("--processes", 1, expect=1)
    fine, guilty = ("SUCCEEDED", None, 1), ("FAILED", "WORKER_DIED", 1)
    assert endings(project) == {"a": fine, "b": guilty, "c": guilty, "d": fine}
    assert project.files("outbox") == ["a.out", "d.out"]
