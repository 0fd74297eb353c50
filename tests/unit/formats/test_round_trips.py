"""What is written is read back equal, and the row and columnar paths never differ."""

import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from pydantic import BaseModel

from tpf.formats import csv_blocks, json_objects, spool
from tpf.formats.csv_table import CsvTable
from tpf.formats.options import ReadOptions, WriteOptions
from tpf.formats.reading import read_batches, read_records, read_rows
from tpf.formats.rendering import as_mapping
from tpf.formats.writing import content_type, extension, open_writer
from tpf.model.errors import InvalidData


class Place(BaseModel):
    city: str
    share: Decimal | None


class Entry(BaseModel):
    id: int
    text: str
    amount: Decimal
    ratio: float
    paid: bool | None
    day: date
    at: datetime
    tags: list[str]
    place: Place | None


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(csv_blocks, "FEW_BYTES", 0)
    monkeypatch.setattr(json_objects, "_CHUNK", 50)
    monkeypatch.setattr(spool, "_IN_MEMORY", 3000)
    monkeypatch.setattr(spool, "_CHUNK_BYTES", 2000)


def entries(seed):
    r = random.Random(seed)

    def text():
        return "".join(r.choices("ab ,;|\"'\n\r\t\0=é語🙂01.", k=r.randrange(8)))

    def amount():
        return Decimal(r.randrange(-(10**12), 10**12)).scaleb(-r.randrange(7))

    return [
        Entry(
            id=r.randrange(-(2**63), 2**63),
            text=text(),
            amount=amount(),
            ratio=r.uniform(-1, 1) * 10 ** r.randrange(-20, 20),
            paid=r.choice([True, False, None]),
            day=date(1900, 1, 1) + timedelta(r.randrange(70_000)),
            at=datetime(2000, 1, 1, tzinfo=UTC) + timedelta(microseconds=r.randrange(10**15)),
            tags=[text() for _ in range(r.randrange(3))],
            place=r.choice([None, Place(city=text(), share=r.choice([None, amount()]))]),
        )
        for _ in range(r.randrange(1, 40))
    ]


def written(items, columns=(), **options):
    chunks = []
    writer = open_writer(WriteOptions(**options), chunks.append, columns)
    for item in items:
        writer.add(item)
    writer.close()
    return b"".join(chunks)


@pytest.mark.parametrize("compression", [None, "gzip", "zstd", "snappy"])
@pytest.mark.parametrize("form", ["csv", "json", "jsonl", "parquet", "orc", "avro"])
def test_every_format_round_trips(tmp_path, form, compression):
    options = {"format": form, "compression": compression}
    if form == "csv":
        options["csv"] = {"escapeFormulas": False}
    if (form, compression) == ("avro", "zstd"):
        pytest.importorskip("backports.zstd")
    path = tmp_path / f"out{extension(WriteOptions(**options))}"
    for seed in range(4):
        records = entries(seed)
        data = written(records, [Entry], **options)
        assert data == written(records, [Entry], **options)
        path.write_bytes(data)
        assert list(read_records(path, Entry)) == records
        batches = list(read_batches(path, Entry, ReadOptions()))
        assert [Entry(**row) for batch in batches for row in batch.to_pylist()] == records
        path.write_bytes(written(batches, **options))
        assert list(read_records(path, Entry)) == records
    if compression or form in ("parquet", "orc", "avro", "json"):
        path.write_bytes(data[:-5])
        with pytest.raises(InvalidData):
            list(read_records(path, Entry))
    path.write_bytes(written([], [Entry], **options))
    assert list(read_records(path, Entry)) == []


def test_a_local_spelling_round_trips(tmp_path):
    trailer = {"match": "END", "countField": 2, "sumField": 3, "sumOf": "amount"}
    csv = {"delimiter": ";", "decimal": ",", "dateFormat": "%d.%m.%Y", "trailer": trailer}
    records, path = entries(1), tmp_path / "out.csv"
    options = {"csv": csv | {"escapeFormulas": False, "lineEnding": "crlf"}, "charset": "utf-16"}
    path.write_bytes(written(records, format="csv", **options))
    assert list(read_records(path, Entry, csv=csv, charset="utf-16")) == records
    batches = read_batches(path, None, ReadOptions(csv=csv, charset="utf-16"))
    assert pa.Table.from_batches(batches)["id"].to_pylist() == [str(r.id) for r in records]


@dataclass
class Flat:
    a: str
    b: Decimal | None
    c: date | None
    d: float | None


CELLS = [
    ["x", "y z", '"q,\nr"', '""', "", "é", "7", '"say ""hi"""'],
    ["1", "-20", "", "0"],
    ["1.5", "0.10", "-3", "", "1.234"],
    ["1.234", "12"],
    ["2026-01-02", "1999-12-31", ""],
    ["true", "FALSE", ""],
    ["2026-01-02T03:04:05", "2026-01-02 03:04:05.5"],
    ["2026-01-02T03:04:05Z", "2026-01-02T03:04:05+02:00"],
]
ODD = [" p ", '5" disk', "007", '"1,234"', '"2,5"', "2026-02-30", "13/01/2026", '"a"b', "a,b", "-0"]
ODD += ["1e3", "0000-01-01", "\ufeffx", "\u00a0", '" k "', "9" * 19, "Total", "1.", "x\ry", '"']


def test_the_row_and_columnar_paths_agree(tmp_path, monkeypatch):
    path, read_whole = tmp_path / "in.csv", 0

    def outcome(read, model, convert):
        rejected = []
        options = ReadOptions(on_bad_row="reject")
        try:
            found = read(path, model, options, reject=lambda *why: rejected.append(why))
            return [row for each in found for row in convert(each)], rejected
        except InvalidData as error:
            return str(error)

    for seed in range(300):
        r = random.Random(seed)
        model = r.choice([dict, Flat])
        pools = r.choices(CELLS, k=4) if model is dict else [CELLS[n] for n in (0, 2, 4, 1)]
        odds, end, mark = r.choice([0, 0.02, 0.1]), r.choice(["\n", "\r\n"]), r.choice(",,;")
        rows = [
            mark.join(r.choice(ODD if r.random() < odds else pool) for pool in pools)
            * (r.random() > 0.05)
            for _ in range(r.randrange(30))
        ]
        path.write_bytes(end.join([mark.join("abcd"), *rows, ""]).encode())
        monkeypatch.setattr(csv_blocks, "BLOCK", r.choice([40, 150, 2**21]))
        by_row = outcome(read_rows, model, lambda record: [as_mapping(record)])
        assert by_row == outcome(read_batches, model, pa.RecordBatch.to_pylist), seed
        read_whole += not isinstance(by_row, str)
    assert read_whole > 200


@pytest.mark.parametrize("model", [None, Flat])
def test_a_clean_file_is_parsed_once_and_in_arrow(tmp_path, monkeypatch, model):
    path = tmp_path / "in.csv"
    path.write_text("a,b,c,d\n" + '"x, y",1.50,2026-01-02,3\n' * 500)
    by_python, fitting = [], CsvTable.fitting

    def counted(*arguments, **options):
        for row in fitting(*arguments, **options):
            by_python.append(row[0])
            yield row

    monkeypatch.setattr(CsvTable, "fitting", counted)
    assert sum(map(len, read_batches(path, model, ReadOptions()))) == 500
    assert by_python == [501]


@pytest.mark.parametrize("csv", [{}, {"delimiter": ";", "decimal": ","}, {"escapeFormulas": False}])
def test_batches_and_records_give_the_same_csv(csv):
    records = [e.model_dump() | {"tiny": Decimal("0E-9")} for s in range(5) for e in entries(s)]
    batch = pa.RecordBatch.from_pylist(records)
    for part in (batch, batch.select(["text"]), batch.select(["id", "amount", "paid", "day"])):
        assert written([part], format="csv", csv=csv) == written(
            part.to_pylist(), format="csv", csv=csv
        )


def test_formulas_are_escaped_and_numbers_are_not():
    row = {"=h": "=1+1", "b": "@x", "c": "-5.25", "d": Decimal("-0.10"), "e": "-2+3"}
    assert written([row], format="csv") == b"'=h,b,c,d,e\n'=1+1,'@x,-5.25,-0.10,'-2+3\n"


@pytest.mark.parametrize("odd", ["", *',";\t\r\n =-@\u00a0\ufeff'])
def test_long_text_is_quoted_and_escaped_as_short_text_is(odd):
    def csv(x):
        writer = open_writer(WriteOptions(format="csv"), (chunks := []).append)
        writer.add({"a": odd + x, "b": x + odd + x, "c": x + odd})
        writer.close()
        return b"".join(chunks)

    assert csv("x" * 100).replace(b"x" * 100, b"x") == csv("x")


def test_a_union_has_one_header_and_an_empty_file_has_it_too():
    items = [Place(city="X", share=None), Flat("y", Decimal("1E+3"), None, 0.5)]
    header = b"city,share,a,b,c,d\n"
    assert written(items, [Place, Flat], format="csv") == header + b"X,,,,,\n,,y,1000,,0.5\n"
    assert written([], [Place, Flat], format="csv") == header


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        ([{"a": 1}, {"a": 1, "late": 2}], {"format": "csv"}, 'Record 2 has the key "late"'),
        ([{"a": 1}], {}, "payload.format"),
        ([{"a": 1}, "text"], {"format": "json"}, "both records and raw"),
        ([{"a": object()}], {"format": "jsonl"}, "cannot be written"),
        (["語"], {"charset": "latin-1"}, "payload.charset"),
        ([{"a b": 1}], {"format": "avro"}, 'cannot name a column "a b"'),
    ],
)
def test_nothing_is_dropped_silently(items, options, message):
    with pytest.raises(InvalidData, match=message):
        written(items, **options)


def test_a_table_takes_late_columns_and_wider_types(tmp_path):
    first = pa.record_batch({"n": [1], "code": [12]})
    path = tmp_path / "out.parquet"
    path.write_bytes(
        written([first, {"n": Decimal("0.125"), "code": "007", "x": 1}], format="parquet")
    )
    assert list(read_records(path)) == [
        {"n": 1, "code": "12", "x": None},
        {"n": Decimal("0.125"), "code": "007", "x": 1},
    ]


def test_raw_items_and_names():
    assert written([b"\xff", "é"], charset="latin-1") == b"\xff\xe9"
    packed = WriteOptions(format="csv", compression="gzip")
    assert (extension(packed), content_type(packed)) == (".csv.gz", "application/gzip")
    assert extension(WriteOptions(format="parquet", compression="zstd")) == ".parquet"
    assert extension(WriteOptions()) == ""
