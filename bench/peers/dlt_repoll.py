"""Workload C with dlt: loads the files that are newer than its cursor.

Run in the folder that holds inbox/. For each line on stdin it runs once, and prints the number of
files that it read and the seconds.
"""

import os
import sys
import time

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["DLT_DATA_DIR"] = os.path.abspath("dlt")

import dlt
from dlt.sources.filesystem import filesystem

read = []


@dlt.transformer
def upper(files):
    read.extend(file["file_name"] for file in files)
    yield [{"name": file["file_name"], "text": file.read_bytes().upper()} for file in files]


def main():
    destination = dlt.destinations.filesystem(os.path.abspath("out"))
    pipeline = dlt.pipeline("bench", destination=destination, dataset_name="bench")
    for _ in sys.stdin:
        read.clear()
        start = time.perf_counter()
        files = filesystem(os.path.abspath("inbox"), file_glob="batch/*", files_per_page=1000)
        files.apply_hints(incremental=dlt.sources.incremental("modification_date"))
        pipeline.run(files | upper)
        print(len(read), time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
