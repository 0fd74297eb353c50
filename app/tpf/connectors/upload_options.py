"""The `upload` section of a target: how objects are cut into parts and sent."""

from pydantic import Field

from tpf.model.section import Section

MIB = 1024 * 1024


class UploadOptions(Section):
    num_part_workers: int = Field(default=2, ge=1, le=64)
    """Threads that format records into parts."""
    num_upload_workers: int = Field(default=8, ge=1, le=256)
    """Threads that send parts, and objects smaller than a part."""
    num_upload_completers: int = Field(default=2, ge=1, le=64)
    """Threads that complete multipart uploads."""
    max_memory_ratio_reserved_for_parts: float | None = Field(default=None, gt=0, lt=1)
    """The share of the machine's or container's memory that one process may fill with parts.
    Unset: 64 MiB."""
    part_size_bytes: int = Field(default=10 * MIB, ge=5 * MIB, le=4000 * MIB)
    """The size of every part but the last."""
    object_size_bytes: int | None = Field(default=None, ge=1)
    """Starts the next `{part}` object at the first record boundary past this size."""
