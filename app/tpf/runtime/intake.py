"""Binds a plan's source to the ingest stage."""

import os
from collections.abc import Callable

from tpf.connectors.protocol import Store
from tpf.ingest.poll import Ingest, Source
from tpf.runtime.registration import Registered, store_of
from tpf.store.database import Database
from tpf.store.ids import new_id


def bind_ingest(database: Database, pipeline: Registered) -> Ingest | None:
    plan = pipeline.plan
    if plan.input.source is None or plan.input.source_name is None:
        return None
    store = store_of(plan, plan.input.source)
    own_targets = {
        name: translate
        for name, target in plan.config.publish.items()
        if target.kind == "object"
        and target.provider == store.provider
        and (translate := _overlap(store, store_of(plan, target)))
    }
    config, retain = plan.input.source, None
    if config.payload.retain:
        from tpf.payloads.repository import Repository

        retain = Repository(plan).retain
    name = plan.input.source_name
    source = Source(plan.name, pipeline.id, name, config, store, own_targets, retain)
    if store.provider == "stdio":
        from tpf.ingest.stdin import StdinIngest

        return StdinIngest(database, source, pipeline.only or new_id())
    if (selection := plan.config.input.selection) is not None:
        from tpf.ingest.together import BatchIngest, BundleIngest

        names = list(selection.keys.values())
        return BundleIngest(database, source, names) if names else BatchIngest(database, source)
    return Ingest(database, source)


def _overlap(source: Store, target: Store) -> Callable[[str], str | None] | None:
    """If the two can hold the same object: its key in the target, from its key in the source."""
    here, there = source.container, target.container
    if source.provider == "filesystem":
        here, there = os.path.realpath(here), os.path.realpath(there)
    here, there = here.rstrip("/") + "/", there.rstrip("/") + "/"
    if not here.startswith(there) and not there.startswith(here):
        return None
    return lambda key: (here + key)[len(there) :] if (here + key).startswith(there) else None
