"""Workload A on MinIO, beside a threaded boto3 loop that keeps no state."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import boto3
from botocore.config import Config

from bench.minio import minio
from bench.rig import reach
from bench.service import serving
from tests.support.s3 import new_bucket

THREADS = 8


def in_threads(function, items):
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(function, items))


def report(rig):
    count, generator = rig.sized(10_000), random.Random(1)
    files = {f"{number:06}.txt": generator.randbytes(512).hex().encode() for number in range(count)}
    buckets = []

    def prepare(root):
        buckets.append(bucket := new_bucket(os.environ["AWS_ENDPOINT_URL"]))
        os.environ["BENCH_BUCKET"] = bucket.name
        in_threads(lambda name: bucket.put(f"in/{name}", files[name]), files)

    def verify(root):
        found = in_threads(lambda name: buckets[-1].get(f"out/{name}"), files)
        assert found == [content.upper() for content in files.values()]

    async def loop(root, url):
        options = Config(max_pool_connections=THREADS, request_checksum_calculation="when_required")
        s3, bucket = boto3.client("s3", config=options), buckets[-1].name

        def convert(key):
            content = s3.get_object(Bucket=bucket, Key=key)["Body"].read()
            s3.put_object(Bucket=bucket, Key=f"out/{key[3:]}", Body=content.upper())

        start = time.perf_counter()
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix="in/")
        in_threads(convert, (found["Key"] for page in pages for found in page["Contents"]))
        return time.perf_counter() - start

    async def tpf(root, url):
        async with serving("small_objects_s3", root, url) as service:
            service.processes["poller"].wait_for_log("poller.ready")
            start = time.perf_counter()
            await service.connection.execute("NOTIFY tpf, 'poll:bench'")
            await reach(count, service.succeeded)
            return time.perf_counter() - start

    with minio(rig):
        systems = {f"boto3, {THREADS} threads": loop, "tpf": tpf}
        rig.compare(f"A on MinIO: {count:,} objects", count, "objects", systems, prepare, verify)
