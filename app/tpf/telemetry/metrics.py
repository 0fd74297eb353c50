"""Counts what this process does."""

from collections import Counter

totals: Counter[tuple[object, ...]] = Counter()


def count(name: str, amount: float = 1, /, **labels: str) -> None:
    totals[name, *labels.items()] += amount  # type: ignore[assignment]


def observe(name: str, seconds: float, /, **labels: str) -> None:
    count(name, seconds, **labels)
