"""An object as it was when it was admitted."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from tpf.model.reference import PayloadRef


@dataclass(frozen=True, slots=True)
class ObjectSnapshot:
    """What an input mapper, or a first step that asks for it, is given."""

    source: str
    provider: str
    container: str
    key: str
    version_id: str | None
    etag: str
    size_bytes: int
    last_modified: datetime
    content_type: str | None
    reference: PayloadRef
    metadata: dict[str, str] = field(default_factory=dict)
    text: str | None = None
    """The decoded content, in `text` mode."""
    local_path: Path | None = None
    """On a file system: a verified copy that lasts while the execution runs."""
