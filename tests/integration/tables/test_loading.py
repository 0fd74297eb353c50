"""Records reach a table through the engine with their values, columns and counts."""

import gzip
import io
import json
import os
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import ANY

import pyarrow.parquet as pq
import pytest

from tests.support.tables import opened, rows, stray_files, table_pipeline

TOGETHER = {"input": {"selection": {"mode": "together"}}}
ROW_STEP = {"steps": [{"name": "Same", "service": "steps.same"}]}
SAME = "def same(row: dict) -> dict:\n    return row\n"


def load(h, key, content):
    h.put(key, content)
    [execution] = h.run()
    return execution


@pytest.mark.parametrize("top", [{}, ROW_STEP], ids=["batches", "rows"])
def test_no_value_is_altered_and_none_fails_late(project, harness, top):
    project.write("steps.py", SAME)
    table_pipeline(project, top=top)
    memo = "line\n" * 40_000 + "."
    head = "n,code,amount,memo\n" + "".join(f"{n},{n},{n},x\n" for n in range(1000))
    tail = f'1000,00123,1.5,NA\n1001,12345678901234567890,0.10,"{memo}"\n'

    execution = load(
        harness(), "a.csv.gz", gzip.compress(head.encode()) + gzip.compress(tail.encode())
    )

    assert execution.status == "SUCCEEDED", execution.error
    found = sorted(rows(project, "n", "code", "amount", "memo"))
    assert found[:1000] == [(n, str(n), n, "x") for n in range(1000)]
    assert found[1000:] == [
        (1000, "00123", Decimal("1.5"), "NA"),
        (1001, "12345678901234567890", Decimal("0.10"), memo),
    ]
    assert set(rows(project, "_source_key", "_execution_id")) == {("a.csv.gz", str(execution.id))}


def test_faulty_files_fail_by_name_and_load_nothing(project, harness):
    limits = {"maxCellBytes": 1000, "maxNesting": 5, "maxDecompressedBytes": 100_000}
    table_pipeline(project, {"limits": limits, "expectedColumns": ["id"]}, partitionBy=["id"])
    h = harness()
    faulty = {
        "cut.csv.gz": (gzip.compress(b"id\n" + b"1\n" * 9000)[:-12], "cut.csv.gz"),
        "cell.csv": ("id\n" + "x" * 5000 + "\n", "limits.maxCellBytes"),
        "deep.json": ('{"id":' + "[" * 50 + "]" * 50 + "}", "limits.maxNesting"),
        "bomb.csv.gz": (gzip.compress(b"id\n" + b"1\n" * 10**6), "limits.maxDecompressedBytes"),
        "lacking.csv": ("other\n1\n", '"id" is missing'),
        "twice.csv": ("id,ID\n1,2\n", "2 times"),
        "own.csv": ("id,_source_key\n1,x\n", '"_source_key"'),
        "many.csv": ("id\n" + "".join(f"{n}\n" for n in range(10_001)), "10,000 partitions"),
    }
    for key, (content, _) in faulty.items():
        h.put(key, content)
    h.put("good.csv", "id\n7\n")

    executions = {execution.source_key: execution for execution in h.run()}

    for key, (_, named) in faulty.items():
        assert (executions[key].status, executions[key].attempt) == ("FAILED", 1)
        assert named in executions[key].error
    assert rows(project, "id") == [7]
    assert not stray_files(project)
    assert not project.sql("SELECT 1 FROM tpf.staging_notes")


def test_a_wrong_trailer_fails_the_file(project, harness):
    trailer = {"match": "END", "countField": 2, "sumField": 3, "sumOf": "amount"}
    table_pipeline(project, {"csv": {"trailer": trailer}})
    h = harness()
    for key, last in {"right": "2,3.75", "count": "3,3.75", "total": "2,3.76"}.items():
        h.put(f"{key}.csv", f"id,amount\n1,1.25\n2,2.50\nEND,{last}\n")

    assert sorted(e.source_key for e in h.run() if e.status == "FAILED") == [
        "count.csv",
        "total.csv",
    ]
    assert rows(project, "_source_key") == ["right.csv"] * 2


def test_columns_bind_by_name_and_only_grow(project, harness):
    table_pipeline(project)
    h = harness()
    load(h, "1.csv", "id,Unit Price,note\n1,1.25,\n")
    load(h, "2.csv", "unit_price,ID,note,shop\n3.0625,2,5,north\n")
    load(h, "3.csv", "id\n3\n")

    text = load(h, "4.csv", "id,unit price,extra\n4,free,x\n")
    finer = load(h, "5.csv", "id,unit price\n5,1.2345678901\n")

    assert '"Unit Price" is string, but the table has it as decimal(38, 9)' in text.error
    assert '"Unit Price"' in finer.error
    assert rows(project, "id", "Unit Price", "note", "shop") == [
        (1, Decimal("1.25"), None, None),
        (2, Decimal("3.0625"), 5, "north"),
        (3, None, None, None),
    ]
    with opened(project.database_url) as table:
        assert "extra" not in table.schema().column_names


def test_nested_values_take_new_fields(project, harness):
    table_pipeline(project)
    h = harness()
    load(h, "1.json", json.dumps([{"id": 1, "to": {"city": "A"}, "lines": [{"sku": "x"}]}]))
    second = [{"id": 2, "to": {"zip": "01"}, "lines": [{"n": 2}, None]}, {"id": 3}]

    assert load(h, "2.json", json.dumps(second)).error is None

    assert rows(project, "id", "to", "lines") == [
        (1, {"city": "A", "zip": None}, [{"sku": "x", "n": None}]),
        (2, {"city": None, "zip": "01"}, [{"sku": None, "n": 2}, None]),
        (3, None, ANY),
    ]
    # pyiceberg reads a null list of structs as an empty one.
    stored = pq.read_table(max(project.root.rglob("*.parquet"), key=os.path.getmtime))
    assert stored["lines"].to_pylist()[1] is None


@pytest.mark.parametrize("top", [{}, ROW_STEP], ids=["batches", "rows"])
def test_a_nested_field_with_no_value_fixes_no_type_and_fits_any(project, harness, top):
    project.write("steps.py", SAME)
    table_pipeline(project, top=top)
    h = harness()
    empty = {"to": {"city": "A", "floor": None}, "lines": []}
    full = {"to": {"city": "B", "floor": 2}, "lines": [{"n": 1}]}

    for n, record in enumerate([empty, full, empty]):
        assert load(h, f"{n}.json", json.dumps({"id": n} | record)).error is None

    assert rows(project, "id", "to", "lines") == [
        (0, empty["to"], ANY),
        (1, *full.values()),
        (2, *empty.values()),
    ]
    assert '"to" is list, but the table has it as struct' in load(h, "x.json", '{"to":[]}').error


def test_rows_with_no_value_are_loaded(project, harness):
    table_pipeline(project)
    load(harness(), "a.json", '{"a":null} {"a":null}')

    assert rows(project, "a") == [None, None]


def test_partitions_of_each_type_are_replaced(project, harness):
    columns = ["day", "shop name", "at", "price", "paid"]
    table_pipeline(project, mode="replaceSource", partitionBy=columns)
    h = harness()
    shop = "a/b='c' and a name past sixteen characters"
    for n in (1, 3):
        lines = f"{n},2026-03-01,{shop},2026-03-01T10:00:00Z,1.50,true\n{n + 1},,,,,\n"
        assert load(h, "a.csv", f"id,{','.join(columns)}\n{lines}").error is None

    moment = datetime(2026, 3, 1, 10, tzinfo=UTC)
    assert rows(project, "id", *columns) == [
        (3, date(2026, 3, 1), shop, moment, Decimal("1.50"), True),
        (4, None, None, None, None, None),
    ]


@pytest.mark.parametrize("top", [{}, ROW_STEP], ids=["batches", "rows"])
def test_rows_read_are_published_or_rejected(project, harness, top):
    project.write("steps.py", SAME)
    bad = {"provider": "filesystem", "location": {"root": "./bad"}}
    more = {"maxRejects": "30%", "publish": {"bad": bad}, "output": {"rejectsTo": "bad"}}
    table_pipeline(project, {"onBadRow": "reject"}, top | more)
    h = harness()

    few = load(h, "few.csv", "id,n\n1,1\n2,2,2\n3,3\n4,4\n")
    many = load(h, "many.csv", "id,n\n5,1\n6,2,2\n")

    assert rows(project, "id") == [1, 3, 4]
    [rejected] = few.rejects
    assert "few.csv, line 3" in rejected.reason
    [report] = h.outputs("bad").values()
    assert json.loads(report)["record"] == (2 if top else None)
    assert "1 of 2 items were rejected" in many.error


def test_files_read_together_keep_their_own_keys_across_an_await(project, harness):
    project.write("steps.py", SAME)
    ask = {
        "name": "Ask",
        "kind": "await",
        "timeout": "PT1M",
        "idempotency": {"scope": "execution"},
        "await": {"transport": {"type": "function", "service": "steps.same"}},
    }
    table_pipeline(
        project, top=TOGETHER | {"steps": [ask, *ROW_STEP["steps"]]}, mode="replaceSource"
    )
    h = harness()
    h.replace("Same", lambda row: 1 / 0)
    h.put("a.csv", "id\n1\n2\n")
    h.put("b.csv", "id\n")
    h.put("c.csv", "id\n3\n")
    [failed] = h.run()
    h.replace("Same", lambda row: row)
    (project / "inbox/a.csv").unlink()
    h.retry(failed)

    assert rows(project, "id", "_source_key") == [(1, "a.csv"), (2, "a.csv"), (3, "c.csv")]


def test_overwrite_partition_replaces_all_rows_of_the_partitions_written(project, harness):
    table_pipeline(project, top=TOGETHER, mode="overwritePartition", partitionBy=["day"])
    h = harness()
    h.put("a.csv", "id,day\n1,1\n2,2\n")
    load(h, "b.csv", "id,day\n3,2\n")
    assert rows(project, "id", "_source_key") == [(1, "a.csv"), (2, "a.csv"), (3, "b.csv")]

    load(h, "c.csv", "id,day\n4,2\n")

    assert rows(project, "id") == [1, 4]


def test_another_partitioning_or_warehouse_is_refused(project, harness):
    table_pipeline(project, partitionBy=["day"])
    load(harness(), "a.csv", "id,day\n1,1\n")

    table_pipeline(project, partitionBy=["id"])
    assert 'partitioned by "day"' in load(harness(), "b.csv", "id,day\n2,1\n").error
    table_pipeline(project, partitionBy=["day"], location={"warehouse": "./other"})
    assert "location.warehouse" in load(harness(), "c.csv", "id,day\n3,1\n").error


def test_spilled_partitions_keep_every_row_in_order(monkeypatch):
    import pyarrow as pa

    from tpf.formats import partitions

    monkeypatch.setattr(partitions, "_HELD_BYTES", 2000)
    chance = random.Random(1)
    given = [
        {"n": n, "a": chance.choice([None, "x", "y"]), ".b": chance.choice([None, 1, 2, 3])}
        for n in range(3000)
    ]
    table = pa.Table.from_pylist(given)
    sorter = partitions.Partitions(table.schema, ["a", ".b"])
    for batch in table.to_batches(70):
        sorter.add(batch)

    found = {key: pa.concat_tables(groups).to_pylist() for key, groups in sorter.drain()}
    sorter.close()

    assert len(found) == 12
    for key, kept in found.items():
        assert kept == [row for row in given if (row["a"], row[".b"]) == key]


def test_records_go_to_parquet_objects(project, harness):
    files = {
        "provider": "filesystem",
        "location": {"root": "./o"},
        "payload": {"format": "parquet"},
    }
    table_pipeline(project, top={"publish": {"lake": files}})
    h = harness()

    load(h, "a.csv.gz", gzip.compress(b"ID;Amount\r\n007;1.234,50\r\n"))

    found = pq.read_table(io.BytesIO(h.outputs()["a.parquet"])).to_pylist()
    assert found == [{"ID": "007", "Amount": Decimal("1234.50")}]


def test_an_s3_warehouse_and_a_catalog_of_ones_own(project, harness, moto_bucket, monkeypatch):
    monkeypatch.setenv("LAKE_KEY", "testing")
    monkeypatch.setenv("LAKE_SECRET", "lake-secret-value")
    names = {"accessKeyIdEnv": "LAKE_KEY", "secretAccessKeyEnv": "LAKE_SECRET"}
    connector = {"provider": "s3", "config": {"endpoint": moto_bucket.endpoint, **names}}
    catalog = {"type": "sql", "uri": f"sqlite:///{project / 'catalog.db'}"}
    table_pipeline(
        project,
        top={"connectors": {"s3": connector}},
        binding="s3",
        location={"warehouse": f"s3://{moto_bucket.name}/lake"},
        catalog=catalog,
        mode="replaceSource",
    )
    h = harness()

    for content in ("id\n1\n", "id\n2\n"):
        assert load(h, "a.csv", content).error is None

    s3 = {"s3.endpoint": moto_bucket.endpoint, "s3.region": "us-east-1"}
    assert rows(project, "id", **catalog, **s3) == [2]
    keys = moto_bucket.keys()
    assert not any(b"lake-secret-value" in moto_bucket.get(key) for key in keys)
