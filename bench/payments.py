"""A payments file of any length, and the check of its result."""

import csv


def _payments(count):
    return ((f"P{n:08}", n * 7919 % 1000, n % 100) for n in range(count))


def prepare(root, count):
    (root / "staged").mkdir()
    with (root / "staged" / "payments.csv").open("w") as file:
        file.write("ID,Recipient,Amount,Currency\n")
        for id, whole, cents in _payments(count):
            file.write(f"{id},Supplier {whole},{whole}.{cents:02},EUR\n")


def verify(root, count):
    (output,) = (root / "outbox" / "batch").iterdir()
    with output.open(newline="") as file:
        rows = csv.reader(file)
        assert next(rows) == ["id", "amount", "status"]
        for row, (id, whole, cents) in zip(rows, _payments(count), strict=True):
            assert row == [id, f"{whole}.{cents:02}", "APPROVED" if whole < 900 else "DECLINED"]
