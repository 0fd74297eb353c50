"""Any number of files of 1 KB, and the check that each came out in upper case."""

import random


def _files(count):
    generator = random.Random(1)
    return ((f"{n:06}.txt", generator.randbytes(512).hex().encode()) for n in range(count))


def prepare(root, count):
    (root / "staged").mkdir()
    for name, content in _files(count):
        (root / "staged" / name).write_bytes(content)


def verify(root, count, batch="batch"):
    found = {path.name: path.read_bytes() for path in (root / "outbox" / batch).iterdir()}
    assert found == {name: content.upper() for name, content in _files(count)}
