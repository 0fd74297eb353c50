"""The `payload` settings that say how records are read and written."""

import codecs
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tpf.model.section import Section

Format = Literal["csv", "json", "jsonl", "parquet", "avro", "orc"]


def _known_charset(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("expected a charset such as UTF-8, windows-1252 or UTF-16") from None
    return codecs.lookup(name).name


def _one_character(text: str) -> str:
    text = "\t" if text == "\\t" else text
    if len(text) != 1 or text in "\r\n":
        raise ValueError('expected one character, such as ";" or "\\t"')
    return text


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"expected a regular expression ({error})") from None
    return text


def _date_format(text: str) -> str:
    used = set(re.findall("%(.)", text))
    if not (used & set("Yy") and used & set("mbBj") and used & set("dj")):
        raise ValueError("expected a format with a day, a month and a year, such as %d/%m/%Y")
    return text


Charset = Annotated[str, AfterValidator(_known_charset)]
Character = Annotated[str, AfterValidator(_one_character)]


class Trailer(Section):
    """A last line that states how many rows came before it, or their total."""

    match: Annotated[str, AfterValidator(_pattern)]
    """A regular expression that the start of the trailer line matches, such as `TRAILER`."""
    count_field: Annotated[int, Field(ge=1)] | str | None = None
    """The trailer's cell that holds the number of rows: its position from 1, or its column."""
    sum_field: Annotated[int, Field(ge=1)] | str | None = None
    """The trailer's cell that holds the total of `sumOf`: its position from 1, or its column."""
    sum_of: str | None = None
    """The column whose values add up to `sumField`."""

    @model_validator(mode="after")
    def _sum_has_both_sides(self) -> Self:
        if (self.sum_field is None) != (self.sum_of is None):
            raise ValueError("sumField and sumOf go together")
        return self


class CsvOptions(Section):
    """How a CSV file is spelled."""

    delimiter: Character | None = None
    """Between cells. Unset: a comma is written; comma, semicolon, tab or `|` is read."""
    header: bool = True
    """Whether a line names the columns. Without one, they are in the declared order."""
    quote_char: Character = '"'
    """Encloses a cell that holds the delimiter or a line break."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Unset: a point is written, and each column's values tell when read."""
    date_format: Annotated[str, AfterValidator(_date_format)] | None = None
    """Such as `%d/%m/%Y`. Unset: ISO 8601 is written, and each column's values tell when read."""
    trailer: Trailer | None = None
    """A last line with a count or a total, which is verified when read."""

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if (self.delimiter or ",") == self.quote_char:
            raise ValueError("delimiter and quoteChar must differ")
        return self


class CsvReadOptions(CsvOptions):
    """How a CSV file is spelled."""

    skip_lines: int = Field(default=0, ge=0)
    """Lines to ignore at the top. Most titles are recognised without it."""
    check_rows: bool = True
    """Whether a row that looks like a header, units, totals or a footnote is a bad row."""


class CsvWriteOptions(CsvOptions):
    """How a CSV file is written."""

    line_ending: Literal["\n", "\r\n", "lf", "crlf", "LF", "CRLF"] = "\n"
    """`lf` or `crlf`."""
    escape_formulas: bool = True
    """Text that a spreadsheet would run gets a leading `'`. Numbers never do."""


class Limits(Section):
    """Past these, a file is refused."""

    max_cell_bytes: int = Field(default=16 * 2**20, ge=1)
    """The size of one cell or JSON value (16 MiB)."""
    max_row_bytes: int = Field(default=64 * 2**20, ge=1)
    """The size of one line or JSON record (64 MiB)."""
    max_columns: int = Field(default=10_000, ge=1)
    """Columns in one file."""
    max_nesting: int = Field(default=64, ge=1, le=200)
    """Levels of JSON objects and arrays in one record."""
    max_decompressed_bytes: int | None = Field(default=None, ge=1)
    """What a compressed file may unpack to. Unset: 256 MiB plus 250 times its own size."""


class ReadOptions(Section):
    """How a file becomes records."""

    format: Format | None = None
    """Unset: told by the file's extension; CSV if that says nothing."""
    compression: Literal["none", "gzip", "zstd", "snappy", "zip"] | None = None
    """Unset: told by the file's name and first bytes."""
    member: str | None = None
    """A glob that picks the files to read in a zip archive. Unset: its only file."""
    charset: Charset = "utf-8"
    """The text's encoding. UTF-8 may start with a byte order mark."""
    csv: CsvReadOptions = Field(default_factory=CsvReadOptions)
    """How a CSV file is spelled."""
    expected_columns: tuple[str, ...] = ()
    """Columns that the file must have. Letter case, spaces and underscores are ignored."""
    on_bad_row: Literal["fail", "reject"] = "fail"
    """`reject` sets a bad row aside with its line, column and reason, and goes on."""
    limits: Limits = Field(default_factory=Limits)
    """Past these, a file is refused."""


class WriteOptions(Section):
    """How items become a file."""

    content_type: str | None = None
    """The object's media type. Unset: that of the format and compression."""
    format: Format | None = None
    """How records are written. Unset: items are `bytes` or `str`, written as they are."""
    compression: Literal["none", "gzip", "zstd", "snappy"] | None = None
    """Of the whole file; in Parquet, Avro and ORC, of the blocks inside it."""
    charset: Charset = "utf-8"
    """The text's encoding. `utf-8-sig` adds the byte order mark that Excel looks for."""
    write_empty: bool = False
    """Whether an execution with no output items still writes a file."""
    csv: CsvWriteOptions = Field(default_factory=CsvWriteOptions)
    """How a CSV file is written."""

    @model_validator(mode="after")
    def _settings_apply(self) -> Self:
        if self.csv.model_fields_set and self.format != "csv":
            raise ValueError("the csv settings need format: csv")
        if self.format in ("parquet", "avro", "orc") and self.charset != "utf-8":
            raise ValueError(f"{self.format} always holds UTF-8: remove charset")
        trailer = self.csv.trailer
        if trailer and not re.fullmatch(r"\^?[\w -]+", trailer.match):
            raise ValueError("a written trailer starts with csv.trailer.match: use plain text")
        return self
