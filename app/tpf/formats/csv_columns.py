"""Renders Arrow batches as CSV lines, giving the bytes that `CsvWriter` gives row by row."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from tpf.formats.arrow_values import python_rows


def csv_cells(
    name: str, column: pa.Array, ordinary: str, render: Callable[[Any], str], plain: bool
) -> pa.Array:
    """`render` gets whatever is neither `ordinary` text nor, under `plain` settings, a scalar."""
    kind = column.type
    if types.is_string(kind):
        odd = pc.invert(pc.match_substring_regex(column, rf"\A(?:{ordinary})\z")).fill_null(False)
        rendered = pa.array(map(render, column.filter(odd).to_pylist()), pa.string())
        return pc.replace_with_mask(column, odd, rendered).fill_null("")
    # Past six places, Arrow may write an exponent.
    fixed_point = types.is_decimal(kind) and 0 <= kind.scale <= 6
    if plain and (fixed_point or types.is_integer(kind) or kind in (pa.bool_(), pa.date32())):
        return column.cast(pa.string()).fill_null("")
    rows = python_rows(pa.record_batch([column], [name]))
    return pa.array([render(row[name]) for row in rows], pa.string())


def csv_text(columns: list[pa.Array | None], delimiter: str, empty_row: str, end: str) -> str:
    cells = ["" if column is None else column for column in columns]
    lines = pc.binary_join_element_wise(*cells, delimiter)
    lines = pc.if_else(pc.equal(lines, ""), empty_row, lines)
    return (
        str(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), end)[0].as_py()) + end
    )
