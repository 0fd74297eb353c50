"""The order example, through real processes and kills."""

import json
from collections import Counter

from tests.support.kills import run_with_kills

ORDERS = 450
EXACTLY_ONCE = ["order-ready", "order-fraud-check", "order-notifications", "order-marketing"]


def example(project):
    project.copy_example("order-checkout")
    filter_line = '    filter: {include: ["*.csv"]}\n'
    text = project.read("pipeline.yaml").replace(
        filter_line, filter_line + "    poll: {settle: 0}\n"
    )
    project.write("pipeline.yaml", text.encode())
    return sorted(file.name for file in project.root.glob("*.yaml"))


def test_one_run_sees_the_children_to_their_end_and_counts_them(project):
    result = project.tpf("run", *example(project), "--json", "--processes", 1)
    ended = dict(project.sql("SELECT status, count(*) FROM tpf.executions GROUP BY 1"))
    assert ended["SUCCEEDED"] >= 1 + 4 * len(EXACTLY_ONCE)
    assert json.loads(result.stdout)["succeeded"] == ended["SUCCEEDED"]
    assert "Warning" not in result.stderr
    assert project.files("outbox/ready") == [f"A-100{n}.jsonl" for n in (1, 2, 3, 4)]


def test_through_kills_each_branch_and_observer_has_one_execution_per_order(project):
    files = example(project)
    (project / "inbox/orders.csv").unlink()
    header = "order_id,customer,quantity,unit_price\n"
    for part in range(3):
        lines = "".join(f"{n},Customer A,1,{n + 1}.50\n" for n in range(part, ORDERS, 3))
        project.write(f"inbox/{part}.csv", header + lines)

    def has_come_far_enough(kill):
        """One kill as the required branches start, one among them, and one among the others."""
        ended = project.sql("SELECT count(finished_at), count(*) FROM tpf.executions")[0]
        return [ended[1] > 3, ended[0] > ORDERS, ended[0] > 3 * ORDERS][kill]

    assert run_with_kills(project, *files, seed=7, within=0.03, ready=has_come_far_enough) >= 2

    executions = project.sql(
        """SELECT p.name, e.status, e.body FROM tpf.executions e
        JOIN tpf.pipelines p ON p.id = e.pipeline_id WHERE p.name = ANY($1)""",
        EXACTLY_ONCE,
    )
    found = Counter(
        (name, status, json.loads(body)["order_id"]) for name, status, body in executions
    )
    assert found == {(name, "SUCCEEDED", str(n)): 1 for name in EXACTLY_ONCE for n in range(ORDERS)}
    assert project.files("outbox/ready") == sorted(f"{n}.jsonl" for n in range(ORDERS))
    assert project.files("outbox/created") == ["0.csv", "1.csv", "2.csv"]
