"""Binds a plan's source to the ingest stage."""

import os
from collections.abc import Callable

from tpf.connectors.protocol import Store
from tpf.ingest.poll import Ingest
from tpf.runtime.registration import Registered, store_of
from tpf.store.database import Database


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
    source = (plan.input.source_name, plan.input.source, store)
    return Ingest(database, plan.name, pipeline.id, *source, own_targets)


def _overlap(source: Store, target: Store) -> Callable[[str], str | None] | None:
    """If the two can hold the same object: its key in the target, from its key in the source."""
    here, there = source.container, target.container
    if source.provider == "filesystem":
        here, there = os.path.realpath(here), os.path.realpath(there)
    here, there = here.rstrip("/") + "/", there.rstrip("/") + "/"
    if not here.startswith(there) and not there.startswith(here):
        return None
    return lambda key: (here + key)[len(there) :] if (here + key).startswith(there) else None
