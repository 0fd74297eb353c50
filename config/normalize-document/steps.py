"""A file service: it reads a file and writes one beside it, whichever store they belong to."""

from pathlib import Path


def normalize(document: Path) -> Path:
    """The returned file's name becomes its key."""
    lines = document.read_text("utf-8-sig").strip().splitlines()
    output = document.with_name(f"normalized-{document.name}")
    output.write_text("".join(f"{line.rstrip()}\n" for line in lines), "utf-8")
    return output
