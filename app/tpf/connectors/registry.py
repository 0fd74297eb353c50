"""Finds a provider by its name, and opens its stores."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from tpf.connectors.protocol import Store
from tpf.connectors.upload_options import UploadOptions
from tpf.model.errors import UsageError
from tpf.model.section import Section

ENTRY_POINTS = "tpf.providers"
_BUILT_IN = ("filesystem", "s3", "gcs", "azure", "sftp", "stdio")
_EXTRAS = ("gcs", "azure", "sftp")


@dataclass(frozen=True, slots=True)
class Provider:
    """A kind of store. Its settings can be checked without its client library."""

    location: type[Section]
    config: type[Section]
    module: str
    """Has `open_store(location, config, *, base, upload)`, and is imported on first use."""
    extra: str | None = None
    """What to install when `module` lacks a library, such as `tpf-pipeline[gcs]`."""


def names() -> list[str]:
    from importlib.metadata import entry_points

    return [*_BUILT_IN, *sorted(entry_points(group=ENTRY_POINTS).names - set(_BUILT_IN))]


@cache
def provider(name: str) -> Provider:
    """Raises `UsageError` for a name that nothing provides."""
    if name in _BUILT_IN:
        settings = import_module(f"tpf.connectors.{name}_settings")
        extra = f"tpf-pipeline[{name}]" if name in _EXTRAS else None
        return Provider(settings.Location, settings.Config, f"tpf.connectors.{name}", extra)

    from importlib.metadata import entry_points

    for point in entry_points(group=ENTRY_POINTS, name=name):
        found: Provider = point.load()
        return found
    raise UsageError(f'There is no provider "{name}". Use one of: {", ".join(names())}.')


def open_store(
    name: str,
    location: Mapping[str, Any],
    config: Mapping[str, Any],
    *,
    base: Path,
    upload: UploadOptions | None = None,
) -> Store:
    """Builds a store without touching it. Relative paths start at `base`."""
    found = provider(name)
    try:
        module = import_module(found.module)
    except ImportError as error:
        if found.extra is None:
            raise
        raise UsageError(
            f'The provider "{name}" needs the extra {found.extra}, which is not installed '
            f"(missing: {error.name}). Install tpf again with that extra."
        ) from None
    store: Store = module.open_store(
        found.location.model_validate(location),
        found.config.model_validate(config),
        base=base,
        upload=upload or UploadOptions(),
    )
    return store
