"""Workload D with dlt: a parallel pyarrow reader, into Parquet files or an Iceberg table.

Run as `python dlt_table_load.py parquet|iceberg` in the folder that holds inbox/.
"""

import os
import sys

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["DLT_DATA_DIR"] = os.path.abspath("dlt")

import dlt
import pyarrow as pa
from dlt.sources.filesystem import filesystem
from pyarrow import csv


@dlt.transformer(parallelized=True)
def transactions(files):
    options = csv.ConvertOptions(column_types={"amount": pa.decimal128(38, 2)})
    for file in files:
        yield csv.read_csv(file.local_file_path, convert_options=options)


def main(kind):
    files = filesystem(os.path.abspath("inbox"), file_glob="*.csv.gz", files_per_page=1)
    files.apply_hints(incremental=dlt.sources.incremental("modification_date"))
    rows = files | transactions
    if kind == "iceberg":
        rows.apply_hints(table_format="iceberg", columns={"date": {"partition": True}})
    destination = dlt.destinations.filesystem(os.path.abspath("out"))
    pipeline = dlt.pipeline("bench", destination=destination, dataset_name="bench")
    pipeline.run(rows, loader_file_format="parquet")


if __name__ == "__main__":
    main(sys.argv[1])
