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
        rows = pq.read_table(sorted((root / "out").rglob("*.parquet")), columns=["id", "amount"])
    else:
        latest = max((root / "out").rglob("*.metadata.json"))
        scan = StaticTable.from_metadata(str(latest)).scan(selected_fields=("id", "amount"))
        rows = scan.to_arrow()
    assert len(rows) == pc.count_distinct(rows["id"]).as_py() == count
    assert pc.sum(rows["amount"]).as_py() == total
