"""Which declared source or target a reference belongs to, and which keys it may name there."""

import json
import os
import re
from collections.abc import Callable
from functools import cached_property
from hashlib import sha256
from typing import Any

from tpf.connectors import registry
from tpf.connectors.protocol import STAGING_PREFIX, Store
from tpf.model.reference import ConnectorOrigin
from tpf.payloads.errors import ReferenceRefused
from tpf.pipeline.config.publish import TargetConfig
from tpf.pipeline.config.sources import SourceConfig
from tpf.pipeline.plan import Plan

# How a store is reached and who signs in may change; which store it is may not.
_NOT_IDENTITY = re.compile(
    r".*_(env|file)|prefix|region|path_style|timeout|profile|anonymous|managed_identity|client_id"
    r"|host_key"
)


class Place:
    """A source or a target, as references know it."""

    def __init__(
        self,
        plan: Plan,
        name: str,
        section: SourceConfig | TargetConfig,
        open_store: Callable[[str], Store],
    ) -> None:
        self.name = name
        self.section = section
        self.role = "source" if isinstance(section, SourceConfig) else "target"
        self.binding = section.binding or name
        self._connection = plan.config.connection(section)
        self._open_store = open_store

    @cached_property
    def store(self) -> Store:
        return self._open_store(self.name)

    @cached_property
    def container(self) -> str:
        """A folder goes by its name in the pipeline, so that a project can be moved."""
        return self.name if self.section.provider == "filesystem" else self.store.container

    @cached_property
    def origin(self) -> ConnectorOrigin:
        provider = self.section.provider
        identity = json.dumps(self._identity(), sort_keys=True)
        return ConnectorOrigin(
            binding_name=self.binding,
            provider_id=f"{provider}.objects",
            operation_id=provider,
            operation_kind="tpf:object-source",
            operation_major_version=1,
            provider_major_version=1,
            has_configuration=True,
            configuration_schema_id=f"{provider}.objects.provider",
            configuration_schema_version=1,
            configuration_digest=sha256(identity.encode()).hexdigest(),
        )

    def _identity(self) -> dict[str, Any]:
        """Stored references depend on every detail here."""
        name = self.section.provider
        if name == "filesystem":
            return {}
        provider, settings = registry.provider(name), dict[str, Any]()
        for model, given in (
            (provider.location, self.section.location),
            (provider.config, self._connection),
        ):
            settings |= model.model_validate(given).model_dump(mode="json", exclude_defaults=True)
        if name == "s3" and "endpoint" not in settings:
            settings["endpoint"] = os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
        if settings.get("endpoint"):
            settings["endpoint"] = str(settings["endpoint"]).rstrip("/")
        return {k: v for k, v in settings.items() if v and not _NOT_IDENTITY.fullmatch(k)}


def confine(store: Store, key: str, *, hidden: bool) -> None:
    """Refuses a key outside the store's prefix. `hidden` allows names that start with a dot."""
    inside = _is_below(key, store.prefix, hidden)
    if inside and store.provider == "filesystem":
        # The store itself follows a link to anywhere in its root.
        folder, slash, start = store.prefix.rpartition("/")
        top = os.path.join(os.path.realpath(store.address(folder + slash)), start)
        try:
            inside = _is_below(os.path.realpath(store.address(key)), top, hidden)
        except ValueError:
            inside = False
    if not inside:
        raise outside(key)


def outside(key: str) -> ReferenceRefused:
    return ReferenceRefused(
        f"The reference to {key[:200]!a} points outside the pipeline's sources, targets and "
        "repository. Declare the place that holds it as a source."
    )


def _is_below(key: str, prefix: str, hidden: bool) -> bool:
    names = re.split(r"[/\\]", key[prefix.rfind("/") + 1 :])
    barred = STAGING_PREFIX if hidden else "."
    return key.startswith(prefix) and not any(
        name in (".", "..") or name.startswith(barred) for name in names
    )
