"""Surveys a CSV file in Arrow, and casts it there if all its values are spelled plainly."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from tpf.formats.arrow_binding import ArrowBinding, Seen
from tpf.formats.csv_blocks import text_batches
from tpf.formats.csv_table import CsvTable
from tpf.formats.fields import Field
from tpf.formats.spool import Stash
from tpf.formats.survey import Survey


class SurveyedCsv:
    """One pass over the file. With `keep`, its text is held so that there need be no second."""

    def __init__(self, table: CsvTable, model: Any = dict, *, keep: bool = False) -> None:
        self._table, self._stash, self._bad_rows = table, Stash(), False
        names, faults = table.layout.names, table.part.faults
        self._binding = None if model is dict else ArrowBinding(model, names)
        csv, usual_point = table.part.options.csv, table.layout.delimiter == ","
        self._surveys = [Survey(csv, usual_point) for _ in names]
        self._nulls = [False] * len(names)
        wanted = self._binding.typed_positions() if self._binding else range(len(names))
        # With a model, an earlier row may hold a bad value, which is then the one to report.
        if faults.reject or self._binding:
            faults = replace(faults, reject=lambda row, reason: setattr(self, "_bad_rows", True))
        for columns in text_batches(table, faults):
            for position in wanted:
                columns[position] = self._surveys[position].add(columns[position])
            self._nulls = [n or c.null_count > 0 for n, c in zip(self._nulls, columns, strict=True)]
            if keep:
                self._stash.add(columns, sum(column.nbytes for column in columns))

    def fields(self) -> tuple[Field, ...]:
        columns = zip(self._table.layout.names, self._surveys, strict=True)
        return tuple(Field(name, survey.kind) for name, survey in columns)

    def batches(self) -> Iterator[pa.RecordBatch] | None:
        """None if some value needs the row path."""
        kinds = [survey.plain_type() for survey in self._surveys]
        if self._binding:
            kinds = [
                kind if survey.has_values else pa.null()
                for kind, survey in zip(kinds, self._surveys, strict=True)
            ]
            seen = map(Seen, kinds, self._nulls, (survey.extremes for survey in self._surveys))
            fits = self._binding.fits(list(seen), from_text=True)
        else:
            fits = all(kind is not None for kind in kinds)
        if not fits:
            self._stash.close()
            return None
        return self._cast(kinds)

    def _cast(self, kinds: list[Any]) -> Iterator[pa.RecordBatch]:
        table = self._table
        if self._bad_rows:
            deque(table.rows(table.part.faults), 0)
        for columns in self._stash.drain():
            if not len(columns[0]):
                continue
            if self._binding:
                yield self._binding.batch(columns, kinds, from_text=True)
            else:
                arrays = [column.cast(kind) for column, kind in zip(columns, kinds, strict=True)]
                yield pa.RecordBatch.from_arrays(arrays, table.layout.names)
