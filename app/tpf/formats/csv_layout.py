"""Finds a CSV file's delimiter and its header, which may lie below a title."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from tpf.formats.csv_lines import lines_of, split_rows
from tpf.formats.csv_strays import Header, RecordShape, header_of
from tpf.formats.faults import shown
from tpf.formats.fields import Field, check_columns, column_problem, positions_of, wanted_columns
from tpf.formats.spellings import looks_like_value
from tpf.formats.unpacking import Part
from tpf.model.errors import InvalidData

_SAMPLE_LINES = 100
_SAMPLE_SIZE = 2**22
_Sample = list[tuple[int, list[str], str]]


@dataclass(frozen=True, slots=True)
class Layout:
    delimiter: str
    names: list[str]
    width: int
    """Cells in a row. Those past the names come from a trailing delimiter, and are empty."""
    skip: int
    """Lines before the first row."""
    header: Header
    units_line: int = 0
    """Where a row of units stands below the header, if one does."""


def find_layout(part: Part, fields: Sequence[Field]) -> Layout | None:
    """None for a file with nothing in it."""
    options, faults = part.options, part.faults
    samples, skip = _samples(part)
    if not samples:
        return None
    wanted = wanted_columns(fields, options.expected_columns)
    if not options.csv.header:
        names = [field.key for field in fields] or list(options.expected_columns)
        delimiter = max(samples, key=lambda each: _regularity(samples[each], len(names)))
        rows = samples[delimiter]
        names = names or [f"column_{n + 1}" for n in range(_usual_width(rows))]
        check_columns(wanted, names, faults)
        return Layout(
            delimiter, names, _width(rows, len(names), len(names)), skip, header_of(*names)
        )
    delimiter, index = _by_names(samples, wanted) if wanted else _by_shape(samples)
    line, cells, text = samples[delimiter][index]
    rows = samples[delimiter][index + 1 :]
    names = [cell.strip() for cell in cells]
    while not names[-1] and len(names) > 1 and not _filled(rows, len(names) - 1):
        names.pop()
    names = [name or f"column_{n + 1}" for n, name in enumerate(names)]
    if "\0" in text:
        raise faults.error("this is not plain text. Set `format`, or `charset` if it is UTF-16.")
    if wanted and not any(positions_of(wanted, names)):
        problem = column_problem(wanted, names) or "none of the declared columns is there."
        raise faults.error(f"{problem} Check csv.delimiter and csv.header.", line)
    check_columns(wanted, names, faults, line)
    if not fields:
        _check_undeclared(part, names, line, bool(wanted))
    if index:
        shape = RecordShape(names, fields, [row[1] for row in rows], options.csv.date_format)
        _check_title(part, samples[delimiter][:index], shape, line)
    # A declared type refuses units by itself.
    has_units = not fields and options.csv.check_rows and _starts_with_units(part, names, rows)
    last_line = line + len(re.findall(r"\r\n?|\n", text.rstrip("\r\n")))
    width = _width(rows, len(names), len(cells))
    return Layout(
        delimiter, names, width, last_line, header_of(*cells), rows[0][0] if has_units else 0
    )


def _samples(part: Part) -> tuple[dict[str, _Sample], int]:
    """The first rows under each delimiter that is possible, and the lines before them."""
    delimiters, skip = _delimiters(part)
    samples: dict[str, _Sample] = {}
    failure = None
    for delimiter in delimiters:
        try:
            for row in _first_rows(part, delimiter, skip):
                samples.setdefault(delimiter, []).append(row)
        except InvalidData as error:
            # The delimiter may be the wrong one. If the fault is real, reading meets it again.
            failure = error
        else:
            if delimiter not in samples:
                return {}, skip
    if failure and not samples:
        raise failure
    return samples, skip


def _delimiters(part: Part) -> tuple[str, int]:
    csv, head = part.options.csv, ""
    with part.text() as text:
        lines = islice(lines_of(text, part.faults), csv.skip_lines, None)
        first = next(lines, "")
        if hint := re.fullmatch(r'"?sep=(.)"?[,;\s]*', first, re.IGNORECASE):
            return csv.delimiter or hint[1], csv.skip_lines + 1
        for line in islice(filter(str.strip, lines), 0 if csv.delimiter else _SAMPLE_LINES):
            if len(head := head + line) > _SAMPLE_SIZE:
                break
    usual = "".join(d for d in ",;\t|" if d != csv.quote_char and (d in first or d in head))
    return csv.delimiter or usual or ",", csv.skip_lines


def _first_rows(part: Part, delimiter: str, skip: int) -> Iterator[tuple[int, list[str], str]]:
    size, quote = 0, part.options.csv.quote_char
    with part.text() as text:
        lines = islice(lines_of(text, part.faults), skip, None)
        rows = split_rows(lines, delimiter, quote, part.faults, skip)
        for line, cells, row in islice(rows, _SAMPLE_LINES):
            yield line, cells or [row.strip()], row
            if (size := size + len(row)) > _SAMPLE_SIZE:
                return


def _by_names(samples: dict[str, _Sample], wanted: list[Field]) -> tuple[str, int]:
    """The first row that holds the required columns, or else the one that comes closest."""
    best = (False, 0, 0), next(iter(samples)), 0
    for index in range(_SAMPLE_LINES):
        for delimiter, rows in samples.items():
            if index < len(rows):
                cells = rows[index][1]
                found = sum(map(bool, positions_of(wanted, cells)))
                whole = found > 0 and column_problem(wanted, cells) is None
                fits = sum(len(row[1]) == len(cells) for row in rows[index + 1 : index + 4])
                score = (whole, found, -index * 4 + fits)
                if found and score > best[0]:
                    best = score, delimiter, index
        if best[0][0] and (best[0][1] == len(wanted) or any(f.required for f in wanted)):
            break
    return best[1], best[2]


def _by_shape(samples: dict[str, _Sample]) -> tuple[str, int]:
    def score(delimiter: str) -> tuple[bool, bool, float, int]:
        rows = samples[delimiter][_below_title(samples[delimiter]) :]
        header = rows[0][1]
        alike = sum(len(row[1]) == len(header) for row in rows) / len(rows)
        return len(header) > 1, not any(map(looks_like_value, header)), alike, len(header)

    delimiter = max(samples, key=score)
    return delimiter, _below_title(samples[delimiter])


def _below_title(rows: _Sample) -> int:
    """Rows are skipped only if they are sparse, and what follows is plainly a header."""
    fullest = max(sum(map(bool, cells)) for _, cells, _ in rows)
    width = _usual_width(rows)
    for index, (line, cells, _) in enumerate(rows):
        filled = sum(map(bool, cells))
        if len(cells) >= width - 1 and filled >= max(fullest - 1, min(fullest, 2)):
            if filled == 2 < fullest and any(map(looks_like_value, cells)):
                continue
            if index == 0 or any(map(looks_like_value, cells)):
                return 0
            after_gap = line > rows[index - 1][0] + 1
            values = (cell for row in rows[index + 1 : index + 6] for cell in row[1])
            return index if after_gap or any(map(looks_like_value, values)) else 0
        if filled > max(2, (fullest + 1) // 2):
            break
    return 0


def _usual_width(rows: _Sample) -> int:
    widths = Counter(len(cells) for _, cells, _ in rows)
    return max(widths, key=lambda width: (widths[width] * min(width, 4), width))


def _regularity(rows: _Sample, declared: int) -> tuple[bool, bool, int]:
    width = _usual_width(rows)
    return width == declared, width > 1, sum(len(cells) == width for _, cells, _ in rows)


def _filled(rows: _Sample, position: int) -> bool:
    """Whether a column with no name is really one, and not a few rows that spill over."""
    return 2 * sum(any(cells[position:]) for _, cells, _ in rows) > len(rows)


def _width(rows: _Sample, named: int, in_header: int) -> int:
    # One width for all rows: were a spare empty cell allowed, an unquoted 1,234 could shift cells.
    body = rows[:-1] if len(rows) > 2 else rows
    widths = {len(cells) for _, cells, _ in body}
    if len(widths) == 1 and not any(any(cells[named:]) for _, cells, _ in body):
        width = widths.pop()
        if named <= width <= in_header or (width == in_header + 1 and len(body) > 1):
            return width
    return in_header


def _check_title(part: Part, above: _Sample, shape: RecordShape, header_line: int) -> None:
    """Sorting a sheet can move its header down, and the rows above it must not pass as a title."""
    for line, cells, text in above:
        if shape.fits(cells):
            raise part.faults.error(
                f"{shown(text.strip())} looks like a record, above the header on line "
                f"{header_line}. Move the header up or, if this is a title, set csv.skipLines "
                f"to {header_line - 1}.",
                line,
            )


def _starts_with_units(part: Part, names: list[str], rows: _Sample) -> bool:
    if len(rows) < 3 or any(map(str.isdigit, rows[0][2])):
        return False
    shape = RecordShape(names, (), [row[1] for row in rows[1:]], part.options.csv.date_format)
    return shape.is_units(rows[0][1])


def _check_undeclared(part: Part, names: list[str], line: int, expected: bool) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            problem = f"the column {shown(name)} appears {count} times. Keep one."
            raise part.faults.error(problem, line)
    if expected or "header" in part.options.csv.model_fields_set:
        return
    for name in names:
        if looks_like_value(name) and not re.fullmatch(r"(19|20)[0-9]{2}", name):
            raise part.faults.error(
                f"{shown(name)} looks like a value and not like a column's name. Set csv.header to "
                "false if there is no header or to true if this is it, or list expectedColumns.",
                line,
            )
