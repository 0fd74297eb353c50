"""Verifies the count and the total that a CSV file's last line states."""

import re
from decimal import Decimal

from tpf.formats.csv_table import CsvTable
from tpf.formats.faults import Faults, shown
from tpf.formats.fields import Field, check_columns, positions_of
from tpf.formats.options import Trailer
from tpf.formats.spellings import number_readings
from tpf.formats.values import EXACT, BadValue


def verify_trailer(table: CsvTable | None, trailer: Trailer, faults: Faults) -> None:
    count, line, text = -1, 0, ""
    cells: list[str] | None = None
    for row in table.all_rows() if table else ():
        count += 1
        line, cells, text = row
    if not (table and cells and any(re.match(trailer.match, start) for start in (text, cells[0]))):
        problem = f"the last line does not match csv.trailer.match ({shown(trailer.match)})."
        raise faults.error(f"{problem} Is the file cut off?", line)
    mark = table.part.options.csv.decimal

    def check(field: int | str, setting: str, actual: Decimal, claim: str) -> None:
        position = field - 1 if isinstance(field, int) else _position(table, field)
        stated = cells[position] if position < len(cells) else ""
        readings = number_readings(stated)
        if not readings:
            problem = f"the trailer has {shown(stated)} at csv.trailer.{setting}, not a number."
            raise faults.error(problem, line)
        if actual not in ([readings.get(mark)] if mark else readings.values()):
            raise faults.error(f"the trailer says {stated}, but {claim}.", line)

    if trailer.count_field is not None:
        check(trailer.count_field, "countField", Decimal(count), f"there are {count} rows")
    if trailer.sum_field is not None and trailer.sum_of is not None:
        total = _total(table, _position(table, trailer.sum_of))
        claim = f"the column {shown(trailer.sum_of)} adds up to {total}"
        check(trailer.sum_field, "sumField", total, claim)


def _position(table: CsvTable, column: str) -> int:
    field = [Field(column, "text", required=True)]
    check_columns(field, table.layout.names, table.part.faults, table.layout.skip)
    return positions_of(field, table.layout.names)[0][0]


def _total(table: CsvTable, position: int) -> Decimal:
    faults, total = table.part.faults, Decimal(0)
    read = table.reader(position, "decimal").read
    # A row that cannot be added leaves the total unverified, so none is set aside here.
    for line, cells in table.rows(Faults(faults.name, faults.limits)):
        try:
            total = EXACT.add(total, read(cells[position] or "0"))
        except BadValue as error:
            problem = f"{shown(cells[position])} {error} The trailer cannot be verified."
            raise faults.error(problem, line, table.layout.names[position]) from None
    return total
