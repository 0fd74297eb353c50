"""The input of workload D, and the check that all of it arrived."""

import gzip
import random
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable

PIPELINES = Path(__file__).parent / "pipelines" / "table_load"
_CURRENCIES = ("EUR", "USD", "GBP", "CHF")


def write(path, first, count, days):
    """Writes ids from `first` on, spread over `days` dates. Returns the total of the amounts."""
    chance, cents = random.Random(first), 0
    start = date(2026, 1, 1) + timedelta(first // count)
    dates = [str(start + timedelta(day)) for day in range(days)]
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.write("id,amount,currency,date,memo\n")
        for begin in range(first, first + count, 10_000):
            lines = []
            for n in range(begin, min(begin + 10_000, first + count)):
                cents += (amount := chance.getrandbits(20))
                lines.append(
                    f"{n},{amount // 100}.{amount % 100:02},{_CURRENCIES[amount % 4]},"
                    f"{dates[n % days]},Invoice {chance.getrandbits(32):08x}\n"
                )
            file.write("".join(lines))
    return Decimal(cents) / 100


def verify(root, kind, count, total):
    if kind == "parquet":
        rows = pq.read_table(sorted((root / "out").rglob("*.parquet")))
    else:
        table = StaticTable.from_metadata(str(max((root / "out").rglob("*.metadata.json"))))
        assert [field.name for field in table.spec().fields] == ["date"]
        rows = table.scan(selected_fields=("id", "amount", "currency", "date", "memo")).to_arrow()
    assert len(rows) == pc.count_distinct(rows["id"]).as_py() == count
    assert pc.sum(rows["amount"]).as_py() == total
    assert set(rows["currency"].unique().to_pylist()) <= set(_CURRENCIES)
    assert pc.all(pc.starts_with(rows["memo"], "Invoice "), skip_nulls=False).as_py()
    first = rows.slice(0, 1).to_pylist()[0]
    assert [type(first[name]) for name in ("id", "amount", "date")] == [int, Decimal, date]
