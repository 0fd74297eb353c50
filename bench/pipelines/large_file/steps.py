import shutil
from pathlib import Path


def copy(file: Path) -> Path:
    return shutil.copyfile(file, file.with_name(f"copy-{file.name}"))
