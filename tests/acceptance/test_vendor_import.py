"""The vendor-import example, through real processes."""

import ast
import csv
import gzip
import io
from datetime import date
from decimal import Decimal

from tests.support.kills import run_with_kills
from tests.support.machine import free_port
from tests.support.tables import rows, stray_files, table_pipeline

TABLE = "staging.vendor.transactions"
COLUMNS = ("transaction_id", "amount", "currency", "date")


def test_it_loads_and_archives_every_row_once_through_kills(project):
    project.copy_example("vendor-import")
    text = project.read("pipeline.yaml").replace("poll: {", "poll: {settle: PT0S, ")
    project.write("pipeline.yaml", text)
    project.env["TPF_LEASE_SECONDS"] = "5"
    for file in range(12):
        lines = [f"{file:02}{n:04},{n}.25,EUR,2026-03-{n % 9 + 1:02}" for n in range(300)]
        content = "\n".join([",".join(COLUMNS), *lines]).encode()
        project.write(f"inbox/daily/transactions/{file}.csv.gz", gzip.compress(content))
    sent = {path.name: path.read_bytes() for path in project.root.rglob("*.gz")}

    def files():
        return len(list(project.root.rglob("*.parquet")))

    seen = {}
    landed = run_with_kills(
        project,
        seed=1,
        within=0.1,
        ready=lambda n: files() > seen.setdefault(n, files()),
        processes=2,
    )

    assert landed >= 2
    expected = [
        (cells[0], Decimal(cells[1]), cells[2], date.fromisoformat(cells[3]))
        for content in sent.values()
        for cells in list(csv.reader(io.StringIO(gzip.decompress(content).decode())))[1:]
    ]
    assert rows(project, *COLUMNS, name=TABLE) == sorted(expected)
    assert not stray_files(project, TABLE)
    assert project.files("inbox/daily") == []
    archived = [path.read_bytes() for path in (project / "inbox/processed").rglob("*.gz")]
    assert sorted(archived) == sorted(sent.values())


def test_a_run_names_the_table(project):
    table_pipeline(project)
    project.write("inbox/a.csv", "id\n1\n2\n")

    assert "the table shop.sales (2 items)" in project.tpf("run", "pipeline.yaml").stdout


def test_check_tries_the_catalog_and_shows_no_secret(project):
    table_pipeline(project)
    assert 'target "lake": reached' in project.tpf("check", "pipeline.yaml", "--connect").stdout
    assert project.files(".") == ["pipeline.yaml"]

    uri = f"postgresql+psycopg2://me:hush-hush@127.0.0.1:{free_port()}/lake"
    table_pipeline(project, catalog={"uri": uri})
    result = project.tpf("check", "pipeline.yaml", "--connect", expect=2)

    assert "The table shop.sales is not available" in result.stderr
    assert "hush-hush" not in result.stdout + result.stderr


def test_the_dag_holds_users_text_as_text(standalone_project):
    project, odd = standalone_project, 'it\'s {{ ds }} "$(date)"'
    table_pipeline(project, top={"metadata": {"owner": odd + '\n"""'}})
    file = (project / "pipeline.yaml").rename(project / f"{odd}.yaml")

    dag = ast.parse(project.tpf("export", "airflow", file).stdout)

    texts = {node.value for node in ast.walk(dag) if isinstance(node, ast.Constant)}
    assert {str(file), odd + '\n"""', "tpf_load"} <= texts
