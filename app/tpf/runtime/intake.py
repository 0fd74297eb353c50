"""Binds a plan's source to the ingest stage."""

from tpf.ingest.poll import Ingest, Source
from tpf.runtime.own_files import own_folders, own_targets
from tpf.runtime.registration import Registered, store_of
from tpf.store.database import Database
from tpf.store.ids import new_id


def bind_ingest(database: Database, pipeline: Registered) -> Ingest | None:
    plan = pipeline.plan
    if plan.input.source is None or plan.input.source_name is None:
        return None
    store = store_of(plan, plan.input.source)
    config, retain = plan.input.source, None
    if config.payload.retain:
        from tpf.payloads.repository import Repository

        retain = Repository(plan).retain
    name = plan.input.source_name
    own = own_targets(plan, store), own_folders(plan, store)
    source = Source(plan.name, pipeline.id, name, config, store, *own, retain)
    if store.provider == "stdio":
        from tpf.ingest.stdin import StdinIngest

        return StdinIngest(database, source, pipeline.only or new_id())
    if (selection := plan.config.input.selection) is not None:
        from tpf.ingest.together import BatchIngest, BundleIngest

        names = list(selection.keys.values())
        return BundleIngest(database, source, names) if names else BatchIngest(database, source)
    return Ingest(database, source)
