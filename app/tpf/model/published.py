"""An output, once it is visible."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class PublishedObject:
    """What a target's `onPublished` function is given."""

    target: str
    provider: str
    container: str
    key: str
    """Whole within the container, prefix included."""
    address: str
    """A path or a URL, such as `s3://results/out/a.csv`."""
    size_bytes: int
    items: int
    checksum: str
    """The SHA-256 of the content, in hex."""
    content_type: str | None
    metadata: Mapping[str, str]
    execution_id: str
    source_key: str
