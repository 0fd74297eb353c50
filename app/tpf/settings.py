"""The settings that come from the environment, and the rule that finds the state folder."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from tpf.model.errors import UsageError

STATE_FOLDER = ".tpf"
PROJECT_MARKERS = ("pyproject.toml", ".git")


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """Each field is read from the variable `TPF_<FIELD>`; an empty variable counts as unset."""

    state_dir: Path
    """Absolute. It may not exist yet: see `create_state_dir`."""
    database_url: str | None = field(default=None, repr=False)
    api_token: str | None = field(default=None, repr=False)
    public_url: str | None = None
    lease_seconds: float = 30.0
    drain_seconds: float = 25.0
    retention: float = 30 * 86400.0
    log_format: Literal["console", "json"] | None = None
    """None leaves the choice to the logger."""
    signing_key: str | None = field(default=None, repr=False)
    """Signs resume tokens. It comes from the database, and has no variable."""

    @classmethod
    def from_environment(cls, pipeline_file: Path | None = None, *more: Path) -> "Settings":
        """Pass every pipeline file that the command was given, since they decide the state."""
        values: dict[str, Any] = {}
        for name, parse in _PARSERS.items():
            variable = f"TPF_{name.upper()}"
            if text := os.environ.get(variable, "").strip():
                try:
                    values[name] = parse(text)
                except ValueError as error:
                    raise UsageError(f"{variable}: {error}.") from None
        if "state_dir" not in values:
            embedded = "database_url" not in values
            if pipeline_file is None:
                values["state_dir"] = _state_around(Path.cwd(), embedded)
            else:
                values["state_dir"] = _state_of([pipeline_file, *(more if embedded else ())])
        return cls(**values)


def create_state_dir(state_dir: Path) -> None:
    """Makes the folder if it is missing, private to this user and invisible to git."""
    try:
        if not state_dir.is_dir():
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            (state_dir / ".gitignore").write_text("*\n")
    except OSError as error:
        raise UsageError(
            f"Cannot create the state folder {state_dir}: {error.strerror}. "
            "Set TPF_STATE_DIR to a folder that you can write to."
        ) from None


def _state_of(pipeline_files: Sequence[Path]) -> Path:
    """Depends on where the files are alone: not on their order, nor on the current folder."""
    folders = [Path(os.path.realpath(file)).parent for file in pipeline_files]
    found = [_nearest(folder, STATE_FOLDER) for folder in folders]
    if len(set(found)) > 1:
        listing = "".join(
            f"\n  {file}: {home / STATE_FOLDER if home else 'none yet'}"
            for file, home in zip(pipeline_files, found, strict=True)
        )
        raise UsageError(
            f"These pipelines keep their history in different state folders:{listing}\n"
            "Run them apart, or choose one history for all with TPF_STATE_DIR or "
            "TPF_DATABASE_URL. Files that only another history knows would run again."
        )
    common = Path(os.path.commonpath(folders))
    return (found[0] or _nearest(common, *PROJECT_MARKERS) or common) / STATE_FOLDER


def _state_around(folder: Path, embedded: bool) -> Path:
    """For commands that name no pipeline. They admit nothing, so they may also look below."""
    if home := _nearest(folder, STATE_FOLDER):
        return home / STATE_FOLDER
    below = sorted(folder.glob(f"*/{STATE_FOLDER}"))
    if len(below) == 1:
        return below[0]
    project = _nearest(folder, *PROJECT_MARKERS)
    # A state folder made at some arbitrary place would adopt every later pipeline below it.
    if embedded and (below or not (project or _nearest(folder, "pipeline.yaml"))):
        raise UsageError(
            f"There is no state folder ({STATE_FOLDER}) in or above {folder}. Run this from your "
            "pipeline's folder, or set TPF_STATE_DIR or TPF_DATABASE_URL."
            + "".join(f"\n  Found: {state}" for state in below)
        )
    return (project or _nearest(folder, "pipeline.yaml") or folder) / STATE_FOLDER


def _nearest(folder: Path, *names: str) -> Path | None:
    for candidate in (folder, *folder.parents):
        if any(os.path.exists(candidate / name) for name in names):
            return candidate
    return None


def _database_url(text: str) -> str:
    # The value is left out of the message, since it may hold a password.
    if not text.startswith(("postgresql://", "postgres://")):
        raise ValueError("expected a URL such as postgresql://user:password@host:5432/database")
    return text


def _api_token(text: str) -> str:
    if not all("!" <= character <= "~" for character in text):
        raise ValueError("expected printable ASCII without spaces, as an HTTP header needs")
    return text


def _public_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.query or url.fragment:
        raise ValueError(f"expected a URL such as https://tpf.example.com, got {text!r}")
    return text.rstrip("/")


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        from tpf.model.section import parse_duration

        try:
            seconds = parse_duration(text)
        except ValueError:
            seconds = math.nan
    if not 0 <= seconds <= 1000 * 365 * 86400:
        raise ValueError(f"expected seconds, or a duration such as PT30S or P30D, got {text!r}")
    return seconds


def _lease_seconds(text: str) -> float:
    if (seconds := _seconds(text)) == 0:
        raise ValueError("expected more than 0 seconds")
    return seconds


def _log_format(text: str) -> str:
    if text.lower() not in ("console", "json"):
        raise ValueError(f"expected console or json, got {text!r}")
    return text.lower()


_PARSERS: dict[str, Callable[[str], object]] = {
    "state_dir": lambda text: Path(os.path.realpath(os.path.expanduser(text))),
    "database_url": _database_url,
    "api_token": _api_token,
    "public_url": _public_url,
    "lease_seconds": _lease_seconds,
    "drain_seconds": _seconds,
    "retention": _seconds,
    "log_format": _log_format,
}
