"""The step of workload F: rows of about 500 bytes."""

import random
from collections.abc import Iterator

MEMOS = [random.Random(seed).randbytes(233).hex() for seed in range(1000)]


def rows(count: str) -> Iterator[dict]:
    for number in range(int(count)):
        yield {
            "id": number,
            "account": f"ACCOUNT-{number % 9973:05}",
            "cents": number * 37 % 100_000,
            "currency": "EUR",
            "memo": MEMOS[number % 1000],
        }
