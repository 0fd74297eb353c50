"""A file service's reads, hashes and writes in plain Python, with no database."""

import hashlib
import os
import tempfile
import time
from pathlib import Path

from bench.pipelines.large_file import steps
from bench.rig import arrive


def checksum(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _copy(source, target, *, durable):
    digest = hashlib.sha256()
    with source.open("rb", buffering=0) as reader, target.open("wb") as writer:
        while chunk := reader.read(1 << 20):
            digest.update(chunk)
            writer.write(chunk)
        if durable:
            writer.flush()
            os.fsync(writer.fileno())
    return digest.hexdigest()


async def run(root, url):
    outbox = root / "outbox"
    outbox.mkdir()
    arrive(root)
    start = time.perf_counter()
    [source] = (root / "inbox" / "batch").iterdir()
    admitted = checksum(source)
    with tempfile.TemporaryDirectory() as workspace:
        staged = Path(workspace, source.name)
        assert _copy(source, staged, durable=False) == admitted
        result = steps.copy(staged)
        _copy(result, outbox / ".part", durable=True)
    (outbox / ".part").rename(outbox / result.name)
    os.fsync(folder := os.open(outbox, os.O_RDONLY))
    os.close(folder)
    return time.perf_counter() - start
