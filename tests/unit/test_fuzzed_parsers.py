"""Whatever a parser of ours is given, it gives a result or refuses with a message of ours."""

import os
import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import tpf
from tests.support.machine import CHECKOUT
from tpf.api.cursors import Cursor, Int64
from tpf.formats.options import ReadOptions
from tpf.formats.reading import read_batches, read_rows
from tpf.formats.spellings import date_readings, number_readings
from tpf.model.errors import ConfigError, InvalidData, TpfError
from tpf.model.interaction import Request
from tpf.pipeline.shapes import Shape, load_json
from tpf.transports.tokens import Tokens

EFFORT = int(os.environ.get("FUZZ_EFFORT", "1"))


def fuzz(examples):
    return settings(
        max_examples=examples * EFFORT,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def strung(pieces, most):
    """Random bytes seldom get past the first check, so inputs are made of the syntax's parts."""
    return st.lists(st.sampled_from(pieces), max_size=most).map(pieces[0][:0].join)


def damaged(whole, pieces):
    """A good input with a few stretches replaced."""

    def apply(edits):
        data = whole
        for at, length, piece in edits:
            data = data[:at] + piece + data[at + length :]
        return data

    edit = st.tuples(st.integers(0, len(whole)), st.integers(0, 6), st.sampled_from(pieces))
    return st.lists(edit, min_size=1, max_size=3).map(apply)


class Row(BaseModel):
    id: int
    amount: Decimal | None = None
    day: date | None = None


class Loose(BaseModel):
    id: str | None = None
    amount: float | None = None
    day: datetime | None = None


NUMBERS = [
    *("0", "1", "-7", "007", "1.5", "1,5", "1.234", "1,234.50", "(3)", "NaN", "-Infinity"),
    *("1e999", "1e-999", "1e99999", "9" * 19, "9" * 40, "9" * 5000, "0." + "1" * 45),
    *("\u0663", "\u00b2"),
]
DATES = [
    *("2024-02-29", "2023-02-29", "0000-01-01", "9999-12-31", "01/02/2024", "13/01/2024"),
    *("1 Mar 2024", "2024-01-01 25:00", "2024-01-01T10:00Z", "0001-01-01T00:00+23:59"),
    *("20240101", "2024-01-01 10:00", "9999-12-31T23:59-23:00"),
]
VALUES = [value.encode() for value in (*NUMBERS, *DATES, "true", "null", "x", "")]
NOISE = [b"\n", b"\r", b"\r\n", b" ", b"\0", b"\x1a", b"\xff", b"\xef\xbb\xbf", b"\xc3", b""]
CSV = [b",", b";", b"\t", b"|", b'"', b'""', b"sep=;\n", b"id", b"ID", b"amount", b"TOTAL", *NOISE]
JSON = [
    *rb'[ ] { } , : " \ [] {} "id": "day": "\ud800" "\u0000" "" [[1],2] {"a":1}'.split(),
    *NOISE,
]
JSON += [b"[" * 2000, b'{"a":' * 100]


def table(line, values):
    cell = st.sampled_from(values)
    return st.lists(st.tuples(cell, cell, cell).map(line.__mod__), max_size=4).map(b"".join)


CSV_FILES = st.one_of(
    strung(CSV + VALUES, 25),
    damaged(b'id,amount,day\n1,"2.50",2024-01-31\n2,3,2024-02-01\nTOTAL,2,5.50\n', CSV + VALUES),
    table(b"%s;%s;%s\n", [b"1"] * 20 + VALUES).map(b"id;amount;day\n".__add__),
)
CSV_OPTIONS = [
    {},
    {"header": False},
    {"delimiter": ";", "decimal": ","},
    {"date_format": "%d/%m/%Y"},
    {"trailer": {"match": "TOTAL", "count_field": 2, "sum_field": 3, "sum_of": "amount"}},
]
JSON_VALUES = [b"1"] * 10 + VALUES + [b'"%s"' % value for value in VALUES]
JSON_VALUES += rb'[] {} [1,"a"] [[1],2] {"a":1} {"a":[]} {"":null} "\ud800" {"\ud800":1}'.split()
JSON_FILES = st.one_of(
    strung(JSON + VALUES, 20),
    damaged(b'[{"id": 1, "amount": 2.5},\n{"id": 2, "day": "2024-01-31"}]', JSON + VALUES),
    table(b'{"id":%s,"amount":%s,"day":%s}\n', JSON_VALUES),
)
MODELS = st.sampled_from([dict, Row, Loose])


def read_every_way(file, data, model, **options):
    file.write_bytes(data)
    for read in (read_rows, read_batches):
        for on_bad_row in ("fail", "reject"):
            chosen = ReadOptions(on_bad_row=on_bad_row, **options)
            with suppress(TpfError):
                list(read(file, model, chosen, reject=lambda *_: None))


@fuzz(300)
@given(CSV_FILES, MODELS, st.sampled_from(CSV_OPTIONS), st.sampled_from(["utf-8"] * 4 + ["utf-16"]))
def test_csv(tmp_path, data, model, csv, charset):
    read_every_way(tmp_path / "rows.csv", data, model, csv=csv, charset=charset)


@fuzz(300)
@given(JSON_FILES, MODELS, st.sampled_from(["json", "jsonl"]))
def test_json_files(tmp_path, data, model, extension):
    read_every_way(tmp_path / f"rows.{extension}", data, model)


@fuzz(200)
@given(JSON_FILES, st.sampled_from([Row, Row | Loose, list[Loose], Decimal, dict]))
def test_json_replies(data, annotation):
    with suppress(TpfError):
        Shape.of(annotation).decode_value(load_json(data))


@fuzz(300)
@given(strung([*NUMBERS, *"-+().,e' \u2212\u00a0", "000", "12"], 5))
def test_a_number_keeps_its_digits(text):
    for number in number_readings(text).values():
        written = re.sub(r"\D", "", text.partition("e")[0]).lstrip("0") or "0"
        assert "".join(map(str, number.as_tuple().digits)) == written


@fuzz(300)
@given(
    strung([*DATES, *"-/.:,T ", "31", "12", "2024", "pm", "th", "Sept", "+99", " 9:30"], 5),
    st.sampled_from([None, "%d/%m/%Y", "%Y%j", "%d %b %y %H:%M%z"]),
)
def test_a_date_has_its_year_in_the_text(text, date_format):
    for day in date_readings(text, date_format).values():
        assert f"{day.year % 100:02}" in text


YAML = [
    *b": - [ ] { } &a *a <<: ? ! | > ' \" # ${ ${X} ~ --- ... %YAML \\U99999999 .inf 0x".split(),
    *(b"!!%s " % tag for tag in b"int float bool binary set timestamp map seq omap x".split()),
    *(b"%YAML 1.3\n---\n", b'"\\ud800"', b'"\\0"', b"2024-13-45", b"=", b"\t", b"\n  ", *NOISE),
    *(b"9" * 5000, b"P99999999999999D", b"{0}", b"{date:%}", b"-1", b"&a [*a]", b"**", b"../"),
]
EXAMPLES = [CHECKOUT / "config" / name for name in ("csv-payments", "vendor-import", "claim-check")]


@pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.name)
@fuzz(70)
@given(data=st.data())
def test_pipeline_files(compiling, folder, data):
    whole = re.sub(rb"\s*#.*", b"", (folder / "pipeline.yaml").read_bytes())
    values = st.sampled_from(list(re.finditer(rb"(?<=: )[^\s,{}\[\]]+", whole)))
    replaced = st.builds(
        lambda value, piece: whole[: value.start()] + piece + whole[value.end() :],
        values,
        strung(YAML, 2),
    )
    file = compiling.folder / "pipeline.yaml"
    file.write_bytes(data.draw(damaged(whole, YAML) | replaced))
    for code in folder.glob("steps.py"):
        (compiling.folder / code.name).write_bytes(code.read_bytes())
    with suppress(ConfigError):
        compiling.plans(file)


@pytest.mark.parametrize(
    "text",
    [
        'appName: "\\U99999999"',
        'appName: "\\U00110000"',
        "%YAML 1.3\n---\nappName: a",
        "appName: !!int",
        "appName: !!float",
    ],
)
def test_yaml_that_the_library_trips_over_is_refused(compiling, text):
    assert compiling.problems(compiling.write(text))[0].startswith("1: ")


BASE64 = [*"A_-=+/ \n\0\u00e9\ud800", "", "AAAA", "====", "W10", "OTk5"]
CURSOR = Cursor(tuple[UUID, Int64])


@fuzz(200)
@given(damaged(CURSOR.write((UUID(int=7), 2**63 - 1)), BASE64) | st.text())
def test_cursors(text):
    with suppress(InvalidData):
        if place := CURSOR.read(text):
            assert -(2**63) <= place[1] < 2**63


TOKENS = Tokens("key")
TOKEN = TOKENS.issue(Request(UUID(int=1), UUID(int=2), "a", b"{}", 2e9, 1, 0))


@fuzz(200)
@given(damaged(TOKEN, BASE64) | st.text())
@example(TOKEN)
def test_only_the_issued_token_is_read(text):
    assert (TOKENS.read(text) is not None) == (text == TOKEN)


REFERENCE = (CHECKOUT / "tests/unit/reference/full.bin").read_bytes()


@fuzz(200)
@given(damaged(REFERENCE, [b"", b"\xff" * 10, *(bytes([n]) for n in range(256))]) | st.binary())
def test_a_reference_that_decodes_survives_encoding(data):
    try:
        reference = tpf.PayloadRef.decode(data)
    except ValueError:  # What `decode` promises, in place of a `TpfError`.
        return
    assert tpf.PayloadRef.decode(reference.encode()) == reference
