"""Workload F: 2 GB of rows become one CSV object on MinIO."""

import csv
import os
import time
from hashlib import sha256
from pathlib import Path

from bench.minio import minio
from bench.pipelines.large_output.steps import rows
from bench.service import serving
from tests.support.s3 import new_bucket

KEY = "batch/rows.csv"


def lines(count):
    yield b"id,account,cents,currency,memo\n"
    for row in rows(str(count)):
        yield f"{','.join(map(str, row.values()))}\n".encode()


def report(rig):
    count, expected, size, peaks = rig.sized(4_000_000), sha256(), 0, []
    for line in lines(count):
        expected.update(line)
        size += len(line)

    def prepare(root):
        (root / "staged").mkdir()
        (root / "staged" / "rows.txt").write_text(str(count))

    def verify(root):
        found = sha256()
        for chunk in s3.get_object(Bucket=bucket.name, Key=KEY)["Body"].iter_chunks(1 << 20):
            found.update(chunk)
        assert found.digest() == expected.digest()
        for key in (KEY, "ready.csv"):
            s3.delete_object(Bucket=bucket.name, Key=key)

    async def render_then_upload(root, url):
        start, path = time.perf_counter(), root / "rows.csv"
        with path.open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(next(rows("1")))
            writer.writerows(row.values() for row in rows(str(count)))
        s3.upload_file(str(path), bucket.name, KEY)
        seconds = time.perf_counter() - start
        path.unlink()
        return seconds

    async def tpf(root, url):
        async with serving("large_output", root, url) as service:
            seconds = await service.time_batch(1)
            if Path("/proc").is_dir():
                peaks.append(service.peaks_mb()["worker"])
            return seconds

    with minio(rig) as endpoint:
        bucket = new_bucket(endpoint)
        s3, os.environ["BENCH_BUCKET"] = bucket.client, bucket.name
        systems = {"csv.writer, then upload_file": render_then_upload, "tpf": tpf}
        title = f"F. One large output: {count:,} rows, {size / 1e6:,.0f} MB"
        rig.compare(title, size / 1e6, "MB", systems, prepare, verify)
    if peaks:
        print(f"\nThe peak memory of tpf's worker was {max(peaks):.0f} MB.")
