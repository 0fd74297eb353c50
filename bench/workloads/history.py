"""The dashboard's lists, searches, details and plots, over HTTP, with a long history stored."""

import statistics
import time
from contextlib import closing

from tests.support.api import TOKEN, client_of, write_approvals, write_doubler
from tests.support.history import fill_history
from tests.support.machine import free_port
from tests.support.project import Project

DAYS = 30


def report(rig):
    count = rig.sized(1_000_000)
    with (
        rig.fresh() as (root, url),
        closing(Project(root, url)) as project,
        serve(project) as client,
    ):
        ids = [row[0] for row in project.sql("SELECT id FROM tpf.pipelines ORDER BY name")]
        fill_history(url, ids, count, DAYS * 86400)
        measure(client, count, rig.runs)


def serve(project):
    write_approvals(project)
    write_doubler(project)
    port = free_port()
    arguments = ("serve", "pipeline.yaml", "doubler.yaml", "--roles", "api", "--port", port)
    project.start(*arguments, env={"TPF_API_TOKEN": TOKEN}).wait_for_log("server.ready")
    return client_of(f"http://127.0.0.1:{port}")


def measure(client, count, runs):
    number = count // 3 // 97 * 97
    key = f"day-{number * 30 // (count + 1):02}/orders-{number:07}.csv"
    [old] = client.get("/api/executions", params={"key": key}).json()["data"]
    deep = client.get("/api/executions?key=day-10/*&limit=1").json()["next"]
    listed, approvals = "/api/executions?limit=50", "/api/pipelines/approvals"
    # Each path, and how many rows it must give, if it is a list.
    cases = {
        "List": (listed, 50),
        "List, 20 days back": (f"{listed}&cursor={deep}", 50),
        "List of the small pipeline": (f"{listed}&pipeline=doubler", 50),
        "List of failures": (f"{listed}&status=FAILED", 50),
        "List of a status that none has": (f"{listed}&status=CANCELLED", 0),
        "Search, whole key": (f"{listed}&key={key}", 1),
        "Search, an old day's prefix": (f"{listed}&key=day-02/*", 50),
        "Search, text in every key": (f"{listed}&key=*orders*", 50),
        "Search, text in an old day's keys": (f"{listed}&key=*y-02/*", 50),
        "Search, text in one key": (f"{listed}&key=*{number:07}*", 1),
        "Search, text in no key": (f"{listed}&key=*invoice*", 0),
        "Search, text in a key of each thousand": (f"{listed}&key=*777.*", 50),
        "Search, two texts in one key": (f"{listed}&key=*orders*{number:07}*", 1),
        "Search, two letters in no key": (f"{listed}&key=*zz*", 0),
        "Search among failures, an old day": (f"{listed}&key=*y-02/*&status=FAILED", 50),
        "Search among failures": (f"{listed}&key=*{number:07}*&status=FAILED", 1),
        "Explain": (f"{approvals}/explain?key={key}", None),
        "Detail": (f"/api/executions/{old['id']}", None),
        "Timeline": (f"/api/executions/{old['id']}/timeline", None),
        "Graph": (f"{approvals}/graph", None),
        "Inbox": ("/api/inbox", 1),
        "Plots of the small pipeline, 7d": ("/api/pipelines/doubler/series?span=7d", None),
    } | {
        f"Plots, {span}": (f"{approvals}/series?span={span}", None) for span in ("1h", "24h", "7d")
    }
    print(f"\nHistory: {count:,} executions over {DAYS} days\n")
    print("| Request | Median | Slowest |\n|---|---|---|")
    for name, (path, rows) in cases.items():
        taken = []
        for _ in range(1 + 3 * runs):
            start = time.perf_counter()
            answer = client.get(path).raise_for_status().json()
            taken.append((time.perf_counter() - start) * 1000)
        # A trial at a small scale has too few of some rows to fill a page.
        assert rows is None or min(rows, 1) <= len(answer["data"]) <= rows, (name, answer)
        print(f"| {name} | {statistics.median(taken[1:]):.0f} ms | {max(taken):.0f} ms |")
