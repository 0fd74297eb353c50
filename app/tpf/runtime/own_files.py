"""Finds what a pipeline itself writes inside its source, so that none of it is taken for input."""

import os
import posixpath
from collections.abc import Iterator
from functools import partial

from tpf.connectors.protocol import Entry, Store
from tpf.ingest.listing import OwnTarget
from tpf.pipeline.config.publish import TargetConfig
from tpf.pipeline.plan import Plan
from tpf.publish.naming import REPLACED
from tpf.runtime.registration import store_of


def own_targets(plan: Plan, source: Store) -> dict[str, OwnTarget]:
    """The targets that may hold the same objects as the source."""
    assert plan.input.source is not None
    here, found = _top(source), {}
    for name, section in plan.config.publish.items():
        if section.kind == "object" and section.provider == source.provider:
            target = store_of(plan, section)
            there = _top(target)
            if here.startswith(there) or there.startswith(here):
                is_sure = plan.config.connection(section) == plan.config.connection(
                    plan.input.source
                )
                holds = None if is_sure else partial(_holds, target)
                found[name] = OwnTarget(partial(_key_below, there, here), holds)
    return found


def own_folders(plan: Plan, source: Store) -> dict[str, str]:
    """Prefixes of the source's keys, each with the reason why no input is there."""
    here, found = _top(source), {}
    for folder, what in _folders(plan, source):
        if folder.startswith(here) and not (here + source.prefix).startswith(folder):
            found[folder[len(here) :]] = f"it is in this pipeline's {what}"
    return found


def _folders(plan: Plan, source: Store) -> Iterator[tuple[str, str]]:
    for section in plan.config.publish.values():
        if section.kind == "table":
            yield from ((folder, "warehouse") for folder in _table_folders(plan, section))
        elif section.provider == source.provider:
            target = store_of(plan, section)
            yield _top(target) + target.prefix + REPLACED, "replaced outputs"
    if (repository := plan.config.repository) is not None:
        if repository.s3 is not None:
            top = f"s3://{repository.s3.bucket}/{repository.s3.prefix}"
        else:
            assert repository.filesystem is not None
            top = _folder(plan, repository.filesystem.root)
        yield from ((f"{top}{kind}/", "repository") for kind in ("sha256", "versions"))


def _table_folders(plan: Plan, section: TargetConfig) -> Iterator[str]:
    """The table's own folder matters where the warehouse holds the source too."""
    for warehouse in filter(
        None, (section.location["warehouse"], section.catalog.get("warehouse"))
    ):
        yield (top := _folder(plan, warehouse))
        yield f"{top}{(section.table or '').replace('.', '/')}/"


def _folder(plan: Plan, place: str) -> str:
    place = place.removeprefix("file://")
    if "://" not in place:
        place = os.path.realpath(plan.file.parent / os.path.expanduser(place))
    return place.rstrip("/") + "/"


def _top(store: Store) -> str:
    """What comes before a key, spelled alike for two stores that may be one."""
    if store.provider == "filesystem":
        return os.path.realpath(store.container).rstrip("/") + "/"
    container = posixpath.normpath(f"/{store.container}").strip("/")
    return f"{store.provider}://{container}/" if container else f"{store.provider}://"


def _key_below(there: str, here: str, key: str) -> str | None:
    return (here + key)[len(there) :] if (here + key).startswith(there) else None


def _holds(target: Store, key: str, entry: Entry) -> bool:
    """Two servers may have a bucket or a folder of one name, and one server may have two names."""
    found = target.stat(key)
    return found is not None and found.fingerprint == entry.fingerprint
