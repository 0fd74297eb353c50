"""A server takes up its work again by itself after Postgres, or its LISTEN connection, was lost."""

from contextlib import closing

from tests.support.machine import free_port, wait_until
from tests.support.project import Project

PIPELINE = """
    appName: copy
    sources:
      inbox: {provider: filesystem, location: {root: ./inbox}, poll: {settle: PT0S}}
    input: {from: inbox}
    steps: [{name: Upper, service: steps.upper}]
    publish:
      outbox: {provider: filesystem, location: {root: ./outbox}}
    output: {to: outbox}
"""
# The poller and the one worker process each hold one, which alone is never in a transaction.
LISTENERS = """SELECT pid FROM pg_stat_activity
    WHERE state = 'idle' AND (query LIKE 'LISTEN%' OR query = 'SELECT 1')"""


def test_work_resumes_after_a_dropped_listen_and_a_restart(tmp_path, own_postgres):
    with closing(Project(tmp_path / "project", own_postgres.url)) as project:
        project.write("pipeline.yaml", PIPELINE)
        project.write("steps.py", "def upper(text: str) -> str:\n    return text.upper()\n")
        (project / "inbox").mkdir()
        options = ("--roles", "poller,worker", "--processes", 1, "--port", free_port())
        server = project.start("serve", "pipeline.yaml", *options)
        server.wait_for_log("worker.ready")

        def listeners(other_than=()):
            found = {row[0] for row in project.sql(LISTENERS)}.difference(other_than)
            return found if len(found) >= 2 else None

        dropped = wait_until(listeners)
        project.sql("SELECT pg_terminate_backend(p) FROM unnest($1::int[]) p", list(dropped))
        project.write("inbox/a.txt", "a")
        server.wait_for_log("execution.succeeded")
        wait_until(lambda: listeners(dropped))

        own_postgres.kill()
        project.write("inbox/b.txt", "b")
        server.wait_for_log("poll.failed")
        own_postgres.start()
        server.wait_for_log("execution.succeeded", count=2)
        wait_until(listeners)

        assert [project.read(f"outbox/{name}") for name in project.files("outbox")] == ["A", "B"]
        assert [row[0] for row in project.sql("SELECT attempt FROM tpf.executions")] == [1, 1]
        assert "worker.died" not in server.log
