"""The steps of every pipeline here. Each output can be worked out from its input alone."""

import os
import signal
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

import tpf


class Row(BaseModel):
    n: int
    width: int


class Line(BaseModel, frozen=True):
    n: int
    value: str


def parse(file: Path) -> Iterator[Row]:
    yield from tpf.read_records(file, Row)


def render(row: Row) -> Line:
    return Line(n=row.n, value="x" * row.width)


def sift(row: Row) -> Line:
    if row.n % 97 == 0:
        raise tpf.Reject(f"row {row.n}")
    return render(row)


def keep(line: Line) -> Line:
    return line


def die(text: str) -> str:
    os.kill(os.getpid(), signal.SIGKILL)
    return text
