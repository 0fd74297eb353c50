"""Files as people save them give the clean file's records, or an error that names the cause."""

import gzip
import io
import zipfile
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated

import pyarrow as pa
import pytest
from pydantic import BaseModel, ConfigDict, Field, field_validator

from tpf.formats import csv_blocks
from tpf.formats.infer import infer_types_block
from tpf.formats.options import ReadOptions
from tpf.formats.reading import read_batches, read_records, read_rows
from tpf.formats.rendering import as_mapping
from tpf.model.context import Context, current_context
from tpf.model.errors import InvalidData, PermanentError


class Payment(BaseModel):
    id: str
    amount: Decimal
    due_date: date


@pytest.fixture(params=["rows", "batches"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_blocks, "FEW_BYTES", 0)

    def read(content, model=dict, name="in.csv", reject=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = path, model, ReadOptions(**options)
        if request.param == "rows":
            return [as_mapping(row) for row in read_rows(*arguments, name=name, reject=reject)]
        batches = list(read_batches(*arguments, name=name, reject=reject))
        return pa.Table.from_batches(batches).to_pylist() if batches else []

    return read


CLEAN = "ID,Amount,Due Date\n007,1234.50,2026-03-04\n008,-5.25,2026-03-25\n"
EXPECTED = [
    ["007", Decimal("1234.50"), date(2026, 3, 4)],
    ["008", Decimal("-5.25"), date(2026, 3, 25)],
]
SEMICOLONS = CLEAN.replace(",", ";")
SAME = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank rows": CLEAN.replace("\n0", "\n\n  \n,,\n0") + ",,\n\n",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace("1234.50", ' "1234.50" '),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": CLEAN.replace("4\n", "4,\n").replace("5\n", "5,\n"),
    "title": "March payments\n\n" + CLEAN,
    "padded title": "March payments,,\nExported,2026-04-01,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "decimal comma": SEMICOLONS.replace(".", ","),
    "thousands commas": CLEAN.replace("1234.50", '"1,234.50"'),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u00a0234"),
    "brackets": CLEAN.replace("-5.25", "(5.25)"),
    "trailing minus": CLEAN.replace("-5.25", "5.25-"),
    "day first": CLEAN.replace("2026-03-04", "04/03/2026").replace("2026-03-25", "25/03/2026"),
    "month first": CLEAN.replace("2026-03-04", "3/4/2026").replace("2026-03-25", "3/25/2026"),
    "month names": CLEAN.replace("2026-03-04", "4 Mar 2026"),
}


@pytest.mark.parametrize("model", [Payment, dict])
@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_another_spelling_gives_the_same_records(read, content, model):
    assert [list(row.values()) for row in read(content, model)] == EXPECTED


def test_columns_are_bound_by_name(read):
    rows = read("due_DATE,Note,amount,id\n2026-03-04,x,1234.50,007\n", Payment)
    assert rows == [{"id": "007", "amount": Decimal("1234.50"), "due_date": date(2026, 3, 4)}]


HEADER = "id,amount,due date\n"
REFUSED = [
    (HEADER + 'a,"1,234",2026-01-01\n', 'line 2, column "amount": "1,234" could be .*csv.decimal'),
    ("id;amount;due date\na;1.234;2026-01-01\n", '"1.234" could be .*csv.decimal'),
    (HEADER + "a,1,03/04/2026\n", 'line 2, column "due date": .*csv.dateFormat'),
    (HEADER + "a,1,234.50,2026-01-01\n", "line 2: .* has 4 cells, but there are 3 columns"),
    (HEADER + 'a,1,2026-01-01\n"b,2,2026-01-01\nc,3,2026-01-01\n', "line 3: a quote .* never"),
    (HEADER + "a,1,2026-01-01\nTotal,1,\n", "line 3: this looks like a row of totals"),
    (HEADER + "a,1,2026-01-01\n" + HEADER + "b,1,2026-01-01\n", "line 3: the header is repeated"),
    ("id,amount,amount,due date\na,1,2,2026-01-01\n", '"amount" appears 2 times'),
    ((HEADER + "a,1,2026-01-01\n" * 900).encode() + b"\xe9,1,\nb,1,\n", "line 902: byte 0xE9"),
    (HEADER.encode() + b"Caf\xe9,1,2026-01-01\n", "line 2: byte 0xE9 at offset 22 .*`charset`"),
    ("a,1.50,2026-01-01\nb,2.50,2026-01-01\n", "csv.header"),
]


@pytest.mark.parametrize("model", [Payment, dict])
@pytest.mark.parametrize(("content", "message"), REFUSED)
def test_a_doubtful_file_is_refused_with_its_cause(read, content, message, model):
    with pytest.raises(InvalidData, match=message):
        read(content, model)


BODY = "a,10.00,2026-01-01\nb,20.00,2026-01-02\n"


@pytest.mark.parametrize("model", [Payment, dict])
@pytest.mark.parametrize("above", [BODY, "a,10.00,\n\n"], ids=["full", "sparse"])
@pytest.mark.parametrize("below", ["", "x,30.00,2026-01-03\n"], ids=["last", "middle"])
def test_rows_above_a_header_that_was_sorted_down_are_no_title(read, above, below, model):
    content, names = above + HEADER + below, {"expected_columns": ["id", "amount"]}
    with pytest.raises(InvalidData, match=r"line 1: .* header on line 3.* csv.skipLines to 2"):
        read(content, model, **names)
    assert len(read(content, model, csv={"skipLines": 2}, **names)) == len(below.split())


@pytest.mark.parametrize("title", ["Payments,,\n", "Printed,2026-03-01,\n", "Account,DE47,EUR\n"])
def test_a_title_as_wide_as_the_header_is_still_skipped(read, title):
    assert len(read(title + HEADER + BODY, Payment)) == 2


@pytest.mark.parametrize("model", [Payment, dict])
@pytest.mark.parametrize("blank", [",,\n", '"","",""\n', "\n"])
def test_many_blank_rows_hide_no_record(read, blank, model):
    assert len(read(blank * 150 + HEADER + blank * 150 + BODY, model)) == 2


@pytest.mark.parametrize(
    "again", [HEADER, "\ufeff" + HEADER, '\ufeff"id","amount","due date"\n', "ID,Amount,DUE_DATE\n"]
)
def test_the_header_of_a_joined_file_is_no_record(read, again):
    with pytest.raises(InvalidData, match="line 4: the header is repeated"):
        read(f"\ufeff{HEADER}{BODY}{again}{BODY}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BODY + ",30.00,\n", "line 4: .* totals"),
        (BODY + "Total EUR,30,\n", "line 4: .* totals"),
        (BODY + "Subtotal,30.00,\n" + BODY, "line 4: .* totals"),
        (BODY + "Source: the ledger,,\n", "line 4: .* footnote"),
        (",EUR,\n" + BODY, "line 2: .* units"),
        ("text,EUR,day\n" + BODY, "line 2: .* units"),
    ],
)
def test_totals_units_and_footnotes_are_no_records(read, content, message):
    with pytest.raises(InvalidData, match=f"{message}.* set csv.checkRows to false"):
        read(HEADER + content)
    count = content.count("\n")
    assert len(read(HEADER + content, csv={"checkRows": False})) == count
    rows = read(HEADER + content, reject=lambda row, why: None, on_bad_row="reject")
    assert [row["amount"] for row in rows] == [10, 20] * (count // 2)


def test_several_footnotes_fail_the_file_also_where_rows_may_be_rejected(read):
    content = HEADER + BODY + "Source: the ledger,,\nAll in EUR,,\n"
    with pytest.raises(InvalidData, match="line 5: the last 2 rows look like footnotes"):
        read(content, reject=lambda row, why: None, on_bad_row="reject")


@pytest.mark.parametrize(
    "row", [",31.00,", "Total Oil,5,", "Total,5,2026-01-01", "c,n/a,NA", "c,free,", ",NA,"]
)
def test_a_record_that_only_resembles_them_is_kept(read, row):
    assert len(read(f"{HEADER}{row}\n{BODY}")) == 3
    assert row.startswith("Total,") or len(read(f"{HEADER}{BODY}{row}\n")) == 3


@pytest.mark.parametrize("rows", ["Shell,1\nTotal,5\nEsso,2\n", "Shell,1\nEsso,2\nTarn Ltd,\n"])
def test_a_trailing_delimiter_makes_no_record_look_like_them(read, rows):
    content = "firm,amount\n" + rows
    assert read(content.replace("\n", ",\n")) == read(content)


def test_a_bare_last_row_is_a_record_where_others_are_too(read):
    assert len(read(f"{HEADER}{BODY}Acme Ltd,,\n{BODY}Tarn Ltd,,\n")) == 6


def test_a_joined_file_with_other_columns_first_fails_whole(read):
    content = "id,payer,payee\n1,a,b\nid,payee,payer\n2,b,a\n3,b,a\n"
    with pytest.raises(InvalidData, match="line 3: another header starts here"):
        read(content, reject=lambda row, why: None, on_bad_row="reject")


def test_files_with_no_header_are_joined_and_one_with_a_header_is_noticed(read):
    csv = {"header": False}
    assert [row["id"] for row in read(2 * f"\ufeff{BODY}", Payment, csv=csv)] == list("abab")
    with pytest.raises(InvalidData, match="line 1: this is a header"):
        read("A,B\nx,y\n", csv=csv, expected_columns=["a", "b"])
    assert read(2 * '\ufeff{"a":1}\n', name="a.jsonl") == [{"a": 1}] * 2


@pytest.mark.parametrize("amount", ["12,5O", "NaN", "n/a", "$5", "1,23,4", "1_000", "--5", "."])
def test_a_bad_value_is_named_with_its_place(read, amount):
    with pytest.raises(InvalidData) as error:
        read(f'{HEADER}"a\nb",1,2026-01-01\nc,"{amount}",2026-01-01\n', Payment)
    assert (
        str(error.value) == f'in.csv, line 4, column "amount": "{amount}" is not a decimal number.'
    )


@pytest.mark.parametrize("model", [Payment, dict])
@pytest.mark.parametrize(
    ("other", "options", "expected"),
    [("2.5", {}, "1234"), ("2,5", {}, "1.234"), ("2", {"decimal": ","}, "1.234")],
)
def test_the_last_row_or_a_setting_settles_the_first(read, other, options, expected, model):
    rows = ["a;1,234;2026-01-01", *["b;7;2026-01-01"] * 1500, f"c;{other};2026-01-01"]
    first = read("\n".join(["id;amount;due date", *rows]), model, csv=options)[0]
    assert first["amount"] == Decimal(expected)


def test_a_column_with_both_marks_is_not_guessed_at(read):
    content = "id;amount;due date\na;2.5;2026-01-01\nb;2,5;2026-01-01\nc;1,234;2026-01-01\n"
    with pytest.raises(InvalidData, match="line 2 has a decimal point, and line 3 a decimal comma"):
        read(content, Payment)
    assert [row["amount"] for row in read(content)] == ["2.5", "2,5", "1,234"]


def test_a_missing_column_is_named(read):
    with pytest.raises(InvalidData, match=r'"amount" is missing. Found "id", "due date"'):
        read("id,due date\na,2026-01-01\n", Payment)
    with pytest.raises(InvalidData, match='the column "currency" is missing'):
        read(CLEAN, expected_columns=["id", "currency"])


@pytest.mark.parametrize(
    "odd", ["00123", "NA", "12345678901234567890", "+4412345", "12E3", "0x1F", "192.168.100.200"]
)
def test_a_late_odd_value_alters_nothing(read, odd, monkeypatch):
    monkeypatch.setattr(csv_blocks, "BLOCK", 1000)
    rows = read("code,n\n" + "1,2\n" * 1000 + f"{odd},1.5\n3,0.10\n")
    assert [row["code"] for row in rows] == ["1"] * 1000 + [odd, "3"]
    assert [row["n"] for row in rows] == [2] * 1000 + [Decimal("1.5"), Decimal("0.10")]
    assert str(rows[-1]["n"]) == "0.10"


@pytest.mark.parametrize("block", [7, 64, 2**21])
def test_quoted_line_breaks_and_large_cells_survive_any_boundary(read, block, monkeypatch):
    monkeypatch.setattr(csv_blocks, "BLOCK", block)
    notes = ['a\r\n"b",\nc', " kept ", "z"] * 20 + ["line\n" * 40_000, "last"]
    rows = "".join('x,"{}"\n'.format(note.replace('"', '""')) for note in notes)
    assert [row["note"] for row in read("id,note\n" + rows)] == notes


def test_every_row_is_yielded_or_rejected(read):
    rejected = []
    content = HEADER + 'a,1,2026-01-01\nb,x,2026-01-01\nc,1\n"d"d,1,2026-01-01\ne,2,2026-01-01\n'
    rows = read(content, Payment, reject=lambda row, why: rejected.append(row), on_bad_row="reject")
    assert [row["id"] for row in rows] == ["a", "e"]
    assert [(row.line, row.column) for row in rejected] == [(3, "amount"), (4, None), (5, None)]
    assert rejected[0].cells == {"id": "b", "amount": "x", "due date": "2026-01-01"}


def test_read_records_uses_the_running_step(tmp_path):
    path, reasons = tmp_path / "in.csv", []
    path.write_text(HEADER + "a,x,2026-01-01\n")
    with pytest.raises(InvalidData):
        list(read_records(path, Payment, on_bad_row="reject"))
    context = Context("e", 1, "march/in.csv", "k", lambda row, why: reasons.append(why), None, None)
    token = current_context.set(lambda: context)
    try:
        assert list(read_records(path, Payment, on_bad_row="reject")) == []
    finally:
        current_context.reset(token)
    assert reasons == ['march/in.csv, line 2, column "amount": "x" is not a decimal number.']
    with pytest.raises(PermanentError, match=r"encoding.*charset"):
        read_records(path, encoding="latin-1")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("END,2,1229.25\n", None),
        ("END,3,1229.25\n", "line 4: the trailer says 3, but there are 2 rows"),
        ("END,2,1229.26\n", 'says 1229.26, but the column "Amount" adds up to 1229.25'),
        ("", "does not match csv.trailer.match"),
    ],
)
def test_a_trailer_is_verified(read, last, message):
    csv = {"trailer": {"match": "END", "countField": 2, "sumField": 3, "sumOf": "Amount"}}
    if message is None:
        assert [list(row.values()) for row in read(CLEAN + last, csv=csv)] == EXPECTED
    else:
        with pytest.raises(InvalidData, match=message):
            read(CLEAN + last, csv=csv)


def test_gzip_members_are_all_read_and_a_cut_is_refused(read):
    packed = gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode())
    assert len(read(packed, name="in.csv.gz")) == 2
    whole = gzip.compress(CLEAN.encode())
    flipped = whole[:30] + bytes([whole[30] ^ 1]) + whole[31:]
    for damaged in (flipped, whole + b"junk", *(whole[:n] for n in range(2, len(whole)))):
        with pytest.raises(InvalidData, match="cut short"):
            read(damaged, name="in.csv.gz")


def test_zip_members_are_chosen_by_glob(read):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("b.CSV", "id,n\nb,1.5\n")
        archive.writestr("a.csv", "id,n\na,1\n")
        archive.writestr("notes.txt", "hello")
    rows = read(packed.getvalue(), name="in.zip", member="*.csv")
    assert rows == [{"id": "a", "n": 1}, {"id": "b", "n": Decimal("1.5")}]
    with pytest.raises(InvalidData, match="Set `member`"):
        read(packed.getvalue(), name="in.zip")


@pytest.mark.parametrize(
    ("name", "content", "limits", "setting"),
    [
        ("a.csv", "a,b\n1," + "x" * 200 + "\n2,y\n", {"maxCellBytes": 100}, "maxCellBytes"),
        ("a.csv", "a,b\n" + "x" * 2000, {"maxRowBytes": 100}, "maxRowBytes"),
        ("a.csv", ",".join("abcdef"), {"maxColumns": 5}, "maxColumns"),
        ("a.json", '{"a":"' + "x" * 200 + '"}', {"maxCellBytes": 100}, "maxCellBytes"),
        ("a.json", '{"a":"' + "x" * 200_000, {"maxRowBytes": 100}, "maxRowBytes"),
        ("a.json", '{"a":' * 65 + "1" + "}" * 65, {}, "maxNesting"),
        ("a.jsonl", '{"a":' * 100_000, {}, "maxNesting"),
        ("a.csv.gz", gzip.compress(b"a\n" * 999), {"maxDecompressedBytes": 99}, "maxDecompressed"),
    ],
    ids=range(8),
)
def test_a_file_past_a_limit_is_refused_by_name(read, name, content, limits, setting):
    with pytest.raises(InvalidData, match=f"raise limits.{setting}"):
        read(content, name=name, limits=limits)


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.jsonl", "a.csv.gz", "a.parquet", "a.avro"])
def test_an_empty_file_is_an_empty_input(read, name):
    assert read("", Payment, name=name) == []


@pytest.mark.parametrize("name", ["a.parquet", "a.orc", "a.avro", "a.json", "a.csv.snappy"])
def test_a_file_in_another_format_is_refused(read, name):
    with pytest.raises(InvalidData, match=name):
        read(CLEAN, name=name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"id":"a","amount":1,"dueDate":"2026-01-01"},\n', "never closed"),
        ('[\n\n{"id":"a","amount":1,"amount":2}]', 'line 3: the key "amount" appears twice'),
        ('{"id":"a","amount":true,"dueDate":"2026-01-01"}', "is not a number"),
        ('{"id":"a","amount":null,"dueDate":"2026-01-01"}', "is null"),
        ('{"id":"a","amount":1,"dueDate":0}', "is a number and not a date"),
        ('{"id":"a","amount":1,"dueDate":"03/04/2026"}', "csv.dateFormat"),
        ('{"id":"\\ud800","amount":1,"dueDate":"2026-01-01"}', "half a character"),
    ],
)
def test_doubtful_json_is_refused(read, content, message):
    with pytest.raises(InvalidData, match=message):
        read(content, Payment, name="a.json")


def test_nested_json_is_inferred_from_every_record(tmp_path):
    path = tmp_path / "daily orders.jsonl"
    late = '{"id":2,"to":{"zip":"01234","floor":1.50},"tags":["a"],"Paid On":true}\n'
    path.write_text('{"id":1,"to":{"zip":"1"},"tags":[]}\n' * 2000 + late)
    table = pa.Table.from_batches(read_batches(path, None, ReadOptions()))
    assert table["to"][-1].as_py() == {"zip": "01234", "floor": Decimal("1.50")}
    assert infer_types_block(path, ReadOptions()) == (
        "types:\n  DailyOrders:\n    fields:\n      - [id, int64]\n      - [to, To]\n"
        "      - {name: tags, repeated: string}\n"
        "      - {name: paid_on, type: bool, optional: true}\n"
        "  To:\n    fields:\n      - [zip, string]\n"
        "      - {name: floor, type: decimal, optional: true}\n"
    )


def test_a_class_keeps_its_own_rules(read):
    @dataclass
    class Count:
        n: Annotated[int, Field(ge=0)]
        at: datetime | None = None
        unit: str = "box"

    class Priced(BaseModel):
        model_config = ConfigDict(extra="forbid")
        price: Decimal = Field(alias="Preis")

        @field_validator("price", mode="before")
        @classmethod
        def strip_sign(cls, text):
            return text.lstrip("$")

    at = datetime(2026, 1, 2, 15, 4)
    assert read("n,at\n12.0,2 Jan 2026 3:04 PM\n", Count) == [{"n": 12, "at": at, "unit": "box"}]
    with pytest.raises(InvalidData, match='line 3, column "n": "-1" is not valid'):
        read("n,unit\n1,a\n-1,a\n2,a\n", Count)
    with pytest.raises(InvalidData, match="has lost digits"):
        read("n\n1.23457E+15\n", Count)
    assert read("preis\n$1.50\n", Priced) == [{"Preis": Decimal("1.50")}]
    with pytest.raises(InvalidData, match='column "more"'):
        read("preis,more\n$1.50,x\n", Priced)
