"""Each format read and written, as models and as Arrow batches, beside the plainest code for it.

The plain code knows the file's layout and types, and checks nothing else. Its JSON has decimals as
strings, which pydantic writes in one call; tpf writes them as numbers.
"""

import csv
import json
import statistics
import time
import timeit
from datetime import date, timedelta
from decimal import Decimal
from functools import partial

import fastavro
import pyarrow as pa
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet as pq
from pydantic import BaseModel, TypeAdapter

from tpf.formats.options import ReadOptions, WriteOptions
from tpf.formats.reading import read_batches, read_records
from tpf.formats.writing import open_writer


class Row(BaseModel):
    id: int
    amount: Decimal
    day: date
    memo: str


ROWS = TypeAdapter(list[Row])
ARROW = pa.schema(
    {"id": pa.int64(), "amount": pa.decimal128(38, 2), "day": pa.date32(), "memo": pa.string()}
)
_AVRO_TYPES = {
    "id": "long",
    "amount": {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 2},
    "day": {"type": "int", "logicalType": "date"},
    "memo": "string",
}
_AVRO_FIELDS = [{"name": name, "type": kind} for name, kind in _AVRO_TYPES.items()]
AVRO = fastavro.parse_schema({"type": "record", "name": "Row", "fields": _AVRO_FIELDS})
TABLE_READERS = {
    "csv": partial(pa.csv.read_csv, convert_options=pa.csv.ConvertOptions(column_types=ARROW)),
    "parquet": pq.read_table,
    "orc": pa.orc.read_table,
}
TABLE_WRITERS = {
    "csv": pa.csv.write_csv,
    "parquet": pq.write_table,
    "orc": partial(pa.orc.write_table, compression="snappy"),
}


def _table(rows):
    return pa.Table.from_pylist([row.model_dump() for row in rows], ARROW)


def _read_rows(form, path):
    if form in ("parquet", "orc"):
        return ROWS.validate_python(TABLE_READERS[form](path).to_pylist())
    with path.open("rb" if form == "avro" else "r") as file:
        loads = json.JSONDecoder(parse_float=Decimal).decode
        if form == "json":
            return ROWS.validate_python(loads(file.read()))
        read = {"csv": csv.DictReader, "jsonl": partial(map, loads), "avro": fastavro.reader}
        return [Row.model_validate(each) for each in read[form](file)]


def _read_table(form, path):
    return TABLE_READERS[form](path) if form in TABLE_READERS else _table(_read_rows(form, path))


def _write_rows(form, path, rows):
    if form in ("parquet", "orc"):
        TABLE_WRITERS[form](_table(rows), path)
        return
    with path.open("wb" if form in ("avro", "json") else "w") as file:
        if form == "csv":
            writer = csv.DictWriter(file, ARROW.names)
            writer.writeheader()
            writer.writerows(row.model_dump() for row in rows)
        elif form == "avro":
            fastavro.writer(file, AVRO, (row.model_dump() for row in rows), "snappy")
        elif form == "json":
            file.write(ROWS.dump_json(rows))
        else:
            file.writelines(row.model_dump_json() + "\n" for row in rows)


def _write_table(form, path, table):
    if form in TABLE_WRITERS:
        TABLE_WRITERS[form](table, path)
    else:
        _write_rows(form, path, ROWS.validate_python(table.to_pylist()))


def _tpf_write(options, path, items):
    with path.open("wb") as file:
        writer = open_writer(options, file.write, [Row])
        for item in items:
            writer.add(item)
        writer.close()


def _jobs(form, path, rows):
    """Each job's plain code and tpf's. Reads come after tpf has written the file."""
    table, write = _table(rows), partial(_tpf_write, WriteOptions(format=form), path)
    return {
        "write rows": (partial(_write_rows, form, path, rows), partial(write, rows)),
        "write batches": (partial(_write_table, form, path, table), partial(write, [table])),
        "read rows": (partial(_read_rows, form, path), lambda: list(read_records(path, Row))),
        "read batches": (
            partial(_read_table, form, path),
            lambda: pa.Table.from_batches(read_batches(path, Row, ReadOptions())),
        ),
    }


def _milliseconds(job, runs, form, path, rows):
    taken = timeit.repeat(job, timer=time.process_time, repeat=runs, number=1)
    found = job()
    found = _read_rows(form, path) if found is None else found
    assert (ROWS.validate_python(found.to_pylist()) if type(found) is pa.Table else found) == rows
    return statistics.median(taken) * 1000


def report(rig):
    first, small, large = date(2026, 1, 1), 10, rig.sized(30_000)
    rows = [
        Row(id=n, amount=Decimal(n * 37).scaleb(-2), day=first + timedelta(n % 90), memo=f"No. {n}")
        for n in range(large)
    ]
    print("\nFormats: milliseconds of CPU, as plain code / tpf\n")
    print(f"| Format | Job | {small} rows | {large:,} rows | tpf's lead |\n|---|---|---|---|---|")
    for form in ("csv", "json", "jsonl", "parquet", "orc", "avro"):
        path, cells = rig.folder / f"rows.{form}", {}
        for given, runs in ((rows[:small], 10 * rig.runs), (rows, rig.runs)):
            for name, jobs in _jobs(form, path, given).items():
                plain, tpf = (_milliseconds(job, runs, form, path, given) for job in jobs)
                cells.setdefault(name, []).append(f"{plain:.2f} / {tpf:.2f}")
                if given is rows:
                    print(f"| {form} | {name} | {' | '.join(cells[name])} | {plain / tpf:.2f}x |")
