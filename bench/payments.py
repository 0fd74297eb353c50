"""Payments files of any length, and the check of their results."""

import csv


def _payments(count, first, file):
    start = first + file * count
    return ((f"P{n:08}", n * 7919 % 1000, n % 100) for n in range(start, start + count))


def prepare(root, count, files=1, first=0):
    """Each file has `count` rows. Their ids run on from `first`."""
    (root / "staged").mkdir()
    for number in range(files):
        name = f"payments-{number:06}.csv" if files > 1 else "payments.csv"
        with (root / "staged" / name).open("w") as file:
            file.write("ID,Recipient,Amount,Currency\n")
            for id, whole, cents in _payments(count, first, number):
                file.write(f"{id},Supplier {whole},{whole}.{cents:02},EUR\n")


def verify(root, count, files=1, first=0, batch="batch"):
    outputs = sorted((root / "outbox" / batch).iterdir())
    for number, output in zip(range(files), outputs, strict=True):
        with output.open(newline="") as file:
            rows = csv.reader(file)
            assert next(rows) == ["id", "amount", "status"]
            for row, (id, whole, cents) in zip(rows, _payments(count, first, number), strict=True):
                assert row == [id, f"{whole}.{cents:02}", "APPROVED" if whole < 900 else "DECLINED"]
