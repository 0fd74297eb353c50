"""The columnar path: files as Arrow batches of one schema, under the row path's rules."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from tpf.formats.arrow_binding import runs_no_code
from tpf.formats.arrow_values import declared_types
from tpf.formats.csv_batches import SurveyedCsv
from tpf.formats.records import csv_records, open_csv, records_of
from tpf.formats.rendering import as_mapping
from tpf.formats.spool import Spool
from tpf.formats.unpacking import TABLE_FORMATS, Part


def batches_of(parts: list[Part], model: Any) -> Iterator[pa.RecordBatch]:
    declared = declared_types([model])
    if model is dict and len(parts) == 1 and parts[0].format == "avro":
        from tpf.formats.avro_files import avro_types

        declared = avro_types(parts[0])
    spool = Spool(declared)
    for part in parts:
        batches, records = _read(part, model)
        if batches is not None and len(parts) == 1:
            yield from batches
            return
        for batch in batches or ():
            spool.add_batch(batch)
        for record in records:
            spool.add_record(as_mapping(record))
    yield from spool.batches()


def _read(part: Part, model: Any) -> tuple[Iterator[pa.RecordBatch] | None, Iterator[Any]]:
    """Batches, if the file can stay in Arrow; otherwise records."""
    if model is not dict and not runs_no_code(model):
        return None, records_of(part, model)
    batches = None
    if part.format == "csv":
        if (table := open_csv(part, model)) is None:
            return None, iter(())
        surveyed = SurveyedCsv(table, model, keep=True)
        if (batches := surveyed.batches()) is None:
            return None, csv_records(table, model, surveyed.fields() if model is dict else None)
    elif part.format in TABLE_FORMATS and part.format != "avro":
        from tpf.formats.table_files import bound_batches

        batches = bound_batches(part, model)
    return batches, records_of(part, model) if batches is None else iter(())
