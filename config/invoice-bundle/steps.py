"""A step that takes several named files, and gives ordinary records."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import tpf


@dataclass(frozen=True)
class MaterializedInvoiceFiles:
    invoice: Path
    catalogue: Path


@dataclass(frozen=True)
class Price:
    article: str
    price: Decimal


@dataclass(frozen=True)
class Line:
    article: str
    quantity: int


@dataclass(frozen=True)
class PricedLine:
    article: str
    quantity: int
    total: Decimal


def price(files: MaterializedInvoiceFiles, ctx: tpf.Context) -> Iterator[PricedLine]:
    prices = {row.article: row.price for row in tpf.read_records(files.catalogue, Price)}
    for line in tpf.read_records(files.invoice, Line):
        if line.article in prices:
            yield PricedLine(line.article, line.quantity, line.quantity * prices[line.article])
        else:
            ctx.reject(line, f"{line.article} is not in the catalogue.")
