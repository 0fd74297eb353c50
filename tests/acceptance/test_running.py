"""`tpf run` says what it did, and names the cause of what it could not do."""

import subprocess

import pytest

from tests.support.machine import free_port
from tests.support.toy import ask, rows, write_pipeline


def run(project, *args, **options):
    result = project.tpf("run", "pipeline.yaml", "--processes", 1, *args, **options)
    assert "Traceback" not in result.stdout + result.stderr
    return result


def test_the_summary_accounts_for_every_file_and_a_second_run_admits_nothing(project):
    code = "def read(file: Path) -> Iterator[Row]: yield from tpf.read_records(file, Row)"
    write_pipeline(project, "read", code=code, source={"filter": {"include": ["*.csv"]}})
    project.write("inbox/good.csv", "id,amount\n1,2\n")
    project.write("inbox/empty.csv", "id,amount\n")
    project.write("inbox/row.csv", "id,amount\n1,2O\n")
    project.write("inbox/latin.csv", "id,amount\nñ,2\n".encode("cp1252"))
    project.write("inbox/notes.txt", "")

    summary = run(project, expect=1).stdout

    for said in (
        "4 admitted",
        "Left out 1 object",
        "outbox/good.csv.out (1 item)",
        "empty.csv gave no items",
        'line 2, column "amount": "2O"',
        "charset",
    ):
        assert said in summary
    assert project.files("outbox") == ["good.csv.out"]
    again = run(project, expect=None).stdout
    assert "nothing new" in again
    assert "2 executions failed" in again


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        ("yaml", "pipeline.yaml:"),
        ("module", 'there is no module "steps"'),
        ("folder", "inbox"),
        ("database", "is not available"),
    ],
)
def test_what_stops_a_run_is_named_briefly(project, mishap, cause):
    write_pipeline(project, "parse")
    if mishap == "yaml":
        project.write("pipeline.yaml", "appName: toy\nsteps: [unclosed\n")
    elif mishap == "module":
        (project / "steps.py").unlink()
    elif mishap == "folder":
        (project / "inbox").rmdir()
    else:
        project.env["TPF_DATABASE_URL"] = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/none"
    message = run(project, expect=2).stderr
    assert cause in message
    assert "hunter2" not in message
    assert len(message.splitlines()) <= 3


def test_accept_changes_lets_a_refused_edit_start(project, toy):
    pipeline = toy("parse", ask())
    pipeline.put("a", "1")
    pipeline.run()
    write_pipeline(project, "parse", ask(name="renamed"))
    assert "--accept-changes" in run(project, expect=2).stderr
    assert "nothing new" in run(project, "--accept-changes").stdout


@pytest.fixture
def small_outbox(project):
    """Leaves room for 1 MB. Yields code for steps.py, and a function that makes more room."""
    (outbox := project / "outbox").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", outbox]
    try:
        subprocess.run(mount, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))\n"
        yield limit, lambda: None
        return
    yield "", lambda: subprocess.run(["mount", "-o", "remount,size=9m", outbox], check=True)
    project.close()
    subprocess.run(["umount", outbox], check=True)


def test_a_full_disk_is_named_and_loses_nothing(project, harness, small_outbox):
    limit, make_room = small_outbox
    code = "def grow(row: Row) -> Iterator[Row]: yield from [Row(id='x' * 1000)] * 2000"
    write_pipeline(project, "parse", "grow", code=limit + code, retry={"attempts": 1})
    project.write("inbox/a", "1")

    summary = run(project, expect=1).stdout

    assert ("file too large" if limit else "outbox is full") in summary
    assert project.files("outbox") == []
    make_room()
    write_pipeline(project, "parse", "grow", code=code)
    pipeline = harness()
    # A full disk is waited out. A limit on a file's size does not pass by itself.
    [execution] = pipeline.retry(*pipeline.executions()) if limit else pipeline.run()
    assert (execution.status, len(rows(project))) == ("SUCCEEDED", 2000)
