"""Counts what a server's processes do. Outside a server, a call does nothing."""

import os
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tpf.telemetry.catalog import BUCKETS

if TYPE_CHECKING:
    from tpf.telemetry.count_files import CountFile, Series

_VARIABLE = "TPF_METRICS_FOLDER"
"""How a server tells its worker processes where to count."""


class Recorder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.server = (folder / "server").read_text()
        """Names this server's rows in Postgres."""
        self.places: dict[tuple[str, ...], tuple[memoryview[float], int]] = {}
        self._file: CountFile | None = None

    def place(
        self, name: str, labels: dict[str, str], width: int
    ) -> tuple["memoryview[float]", int]:
        from tpf.telemetry.count_files import CountFile

        try:
            self._file = file = self._file or CountFile(self.folder)
            place = file.cells, file.place((name, tuple(sorted(labels.items()))), width)
        except (OSError, ValueError):  # A full disk costs counts, and never work.
            return memoryview(bytearray(8 * width)).cast("d"), 0
        self.places[name, *labels.values()] = place
        return place

    def totals(self) -> dict["Series", list[float]]:
        from tpf.telemetry.count_files import totals

        return totals(self.folder)

    def clear(self) -> None:
        """Only before the workers count."""
        self.places, self._file = {}, None
        for path in self.folder.glob("*.counts"):
            path.unlink()


recorder: Recorder | None = None
if _folder := os.environ.get(_VARIABLE):
    with suppress(OSError):
        recorder = Recorder(Path(_folder))


def start(server: str) -> None:
    """Counts in this process and those that it starts. The same `server` resumes its counts."""
    from tpf.telemetry.count_files import claim_folder

    global recorder
    folder = claim_folder(server)
    name = folder / "server"
    if not name.exists() or not name.read_text():
        name.write_text(os.urandom(16).hex())
    os.environ[_VARIABLE] = str(folder)
    recorder = Recorder(folder)


def count(name: str, amount: float = 1, /, **labels: str) -> None:
    if recorder is not None:
        key = (name, *labels.values())
        cells, at = recorder.places.get(key) or recorder.place(name, labels, 1)
        cells[at] += amount  # CPython does not switch threads within this statement.


def observe(name: str, seconds: float, /, **labels: str) -> None:
    """A histogram's cells are its sum, then its buckets."""
    if recorder is not None:
        key = (name, *labels.values())
        cells, at = recorder.places.get(key) or recorder.place(name, labels, len(BUCKETS) + 2)
        cells[at] += seconds
        cells[at + 1 + bisect_left(BUCKETS, seconds)] += 1
