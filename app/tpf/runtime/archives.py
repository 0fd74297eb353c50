"""Opens a source together with its archive."""

from functools import partial
from typing import cast

from tpf.connectors.protocol import Store
from tpf.ingest.archive import Archive, WithArchive
from tpf.pipeline.config.sources import SourceConfig
from tpf.pipeline.plan import Plan
from tpf.runtime.registration import store_of


def narrowed(plan: Plan, source: SourceConfig, prefix: str) -> Store:
    location = {**source.location, "prefix": prefix}
    return store_of(plan, source.model_copy(update={"location": location}))


def archive_of(plan: Plan, source: SourceConfig, store: Store) -> Archive | None:
    prefix = source.after.prefix
    return Archive(store, prefix, partial(narrowed, plan, source)) if prefix else None


def source_store(plan: Plan, source: SourceConfig) -> Store:
    """Reads an archived version from its copy, so that its execution can run again."""
    store = store_of(plan, source)
    archive = archive_of(plan, source, store)
    return cast(Store, WithArchive(store, archive)) if archive else store
