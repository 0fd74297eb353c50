"""The workspace of one call of a file service: what is put there, and what may be taken out."""

import os
import stat
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel

from tpf.model.errors import PermanentError
from tpf.model.reference import PayloadRef
from tpf.payloads import workspace
from tpf.payloads.errors import OutsideWorkspace, check_size
from tpf.payloads.materializer import Materializer
from tpf.pipeline.plan import FileInput


def each(value: Any, change: Callable[[Any], Any]) -> Any:
    """A file field holds one value, a list of them, or None."""
    if isinstance(value, list | tuple):
        return [change(one) for one in value]
    return None if value is None else change(value)


class Invocation:
    def __init__(self, materializer: Materializer, check: Callable[[], None]) -> None:
        """`check` raises once the execution has stopped."""
        self._materializer = materializer
        self._check = check
        self._folder: Path | None = None
        self._staged = 0

    def stage(self, plan: FileInput, item: Any) -> Any:
        """What the function takes in place of `item`."""
        self._folder = folder = workspace.create().resolve()
        held = (
            {"": item} if plan.record is PayloadRef else {n: getattr(item, n) for n in plan.files}
        )
        references: list[PayloadRef] = []
        for value in held.values():
            each(value, references.append)
        if len(references) > 1:
            declared = sum(reference.size_bytes for reference in references)
            check_size(f"The total of its {len(references)} files", declared, plan.max_bytes)
        paths = {
            name: each(value, lambda reference: self._copy(reference, folder, plan.max_bytes))
            for name, value in held.items()
        }
        if plan.view is Path:
            return next(iter(paths.values()))
        values = {own: paths.get(name, getattr(item, name)) for own, name in plan.fields.items()}
        if issubclass(plan.view, BaseModel):
            return plan.view.model_validate(values, by_name=True)
        return plan.view(**values)

    def _copy(self, reference: PayloadRef, folder: Path, max_bytes: int | None) -> Path:
        name = reference.key.rpartition("/")[2].encode(errors="replace")[-255:]
        path = folder / (name.decode(errors="ignore").replace("\0", "") or "payload")
        chunks = self._materializer.stream(reference, max_bytes and max_bytes - self._staged)
        with workspace.needing_space(reference.key), closing(chunks):
            chunk = next(chunks, b"")  # A reference is refused before its name is used.
            if path.exists():
                path = folder / os.urandom(6).hex() / path.name
                path.parent.mkdir()
            with path.open("xb") as file:
                self._staged += file.write(chunk)
                for chunk in chunks:
                    self._check()
                    self._staged += file.write(chunk)
        return path

    def open_returned(self, path: object) -> IO[bytes]:
        if not isinstance(path, Path):
            found = "None" if path is None else type(path).__name__
            raise PermanentError(f"Expected the Path of a file, but got {found}.")
        assert self._folder is not None
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._folder):
            linked = Path(os.path.abspath(path)).is_relative_to(self._folder)
            raise OutsideWorkspace(
                f"It returned {path}, which {'is a link that leaves' if linked else 'is outside'} "
                "its workspace. Write the file beside the input, as in file.with_name(...)."
            )
        try:
            reason = "" if stat.S_ISREG(real.lstat().st_mode) else "it is not a regular file"
            if not reason:
                return open(os.open(real, os.O_RDONLY | os.O_NOFOLLOW), "rb", buffering=0)
        except OSError as error:
            reason = str(error.strerror).lower()
        raise PermanentError(f"It returned {path.name}, but {reason}.", code="NOT_A_FILE")

    def close(self) -> None:
        if self._folder is not None:
            workspace.remove(self._folder)
