"""Checks sources and targets against their providers, and against one another."""

import re
from importlib.util import find_spec

from pydantic.alias_generators import to_camel

from tpf.connectors import registry
from tpf.model.errors import UsageError
from tpf.pipeline.config.publish import TableLocation, TargetConfig
from tpf.pipeline.config.sources import SourceConfig
from tpf.pipeline.findings import Place, suggest
from tpf.pipeline.scope import Scope
from tpf.pipeline.structure import read_section
from tpf.pipeline.templates import placeholders

_TABLE_KEYS = {"table", "catalog", "partition_by", "mode"}
_OBJECT_KEYS = {"naming", "grouping", "payload", "on_conflict", "manifest", "on_published"}


def check_stores(scope: Scope) -> None:
    config = scope.config
    for name, connector in config.connectors.items():
        if provider := _provider(scope, ("connectors", name), connector.provider):
            at = ("connectors", name, "config")
            read_section(provider.config, dict(connector.config), scope.findings, at)
    for name, source in config.sources.items():
        _check_source(scope, ("sources", name), source)
    for name, target in config.publish.items():
        check = _check_table if target.kind == "table" else _check_target
        check(scope, ("publish", name), target)
    source_in_use = config.sources.get(config.input.from_ or "")
    if config.orchestration.engine == "airflow" and source_in_use is None:
        scope.error(("orchestration",), "Airflow starts polls, so the pipeline needs input.from.")


def _provider(scope: Scope, at: Place, name: str) -> registry.Provider | None:
    try:
        return registry.provider(name)
    except UsageError:
        hint = 'Add "kind: table".' if name == "iceberg" else suggest(name, registry.names())
        scope.error((*at, "provider"), f'there is no provider "{name}".', hint)
        return None


def _check_location(scope: Scope, at: Place, section: SourceConfig | TargetConfig) -> None:
    provider = _provider(scope, at, section.provider)
    if provider is None:
        return
    read_section(provider.location, dict(section.location), scope.findings, (*at, "location"))
    _check_binding(scope, at, section.binding, section.provider)
    needed = [info.alias for info in provider.config.model_fields.values() if info.is_required()]
    if needed and section.binding is None:
        hint = f"Declare a connector whose config has {', '.join(map(str, needed))}, and name it."
        scope.error((*at, "binding"), f"{section.provider} needs a binding.", hint)


def _check_binding(scope: Scope, at: Place, binding: str | None, provider: str) -> None:
    if binding:
        place = (*at, "binding")
        connector = scope.findings.named(place, binding, "connectors", scope.config.connectors)
        if connector and connector.provider != provider:
            scope.error(place, f'"{binding}" connects to {connector.provider}, not to {provider}.')


def _refuse(scope: Scope, at: Place, given: set[str], idle: set[str], where: str) -> None:
    for key in map(to_camel, sorted(given & idle)):
        scope.error((*at, key), f"{key} has no effect on {where}.", "Remove it.")


def _check_source(scope: Scope, at: Place, source: SourceConfig) -> None:
    _check_location(scope, at, source)
    if source.poll.done_file:
        place = (*at, "poll", "doneFile")
        placeholders(scope.findings, place, source.poll.done_file, ("key", "stem"))
        if source.poll.done_file == "{key}":
            scope.error(place, "an object cannot be its own marker.", 'Use "{key}.done".')
    if source.payload.retain and scope.config.repository is None:
        place = (*at, "payload", "retain")
        if not scope.findings.is_damaged(("repository",)):
            scope.error(place, "retain needs a repository to copy to.", "Add a repository section.")
    if source.provider == "stdio":
        _refuse(scope, at, source.model_fields_set, {"filter", "after"}, "standard input")
        idle = {"done_file", "schedule"}
        _refuse(scope, (*at, "poll"), source.poll.model_fields_set, idle, "standard input")
        if source.location.get("endpoint") == "stdout":
            scope.error((*at, "location"), "a source reads stdin, not stdout.")
        if scope.config.input.selection and scope.config.input.from_ == at[1]:
            scope.error(
                ("input", "selection"), "standard input is one object.", "Remove selection."
            )


def _check_target(scope: Scope, at: Place, target: TargetConfig) -> None:
    _check_location(scope, at, target)
    if target.provider != "iceberg":
        _refuse(scope, at, target.model_fields_set, _TABLE_KEYS, "an object target")
    if target.provider == "stdio":
        idle = {"manifest", "upload", "on_conflict"}
        _refuse(scope, at, target.model_fields_set, idle, "standard output")
        if target.location.get("endpoint") == "stdin":
            scope.error((*at, "location"), "a target writes stdout, not stdin.")


def _check_table(scope: Scope, at: Place, target: TargetConfig) -> None:
    if target.provider != "iceberg":
        scope.error(
            (*at, "provider"), f'there is no table provider "{target.provider}".', "Use iceberg."
        )
    read_section(TableLocation, dict(target.location), scope.findings, (*at, "location"))
    _check_binding(scope, at, target.binding, "s3")
    warehouse = str(target.location.get("warehouse", ""))
    if "://" in warehouse and not warehouse.startswith("s3://"):
        scope.error((*at, "location", "warehouse"), "a warehouse is a folder or an s3:// URL.")
    elif target.binding and "://" not in warehouse:
        scope.error((*at, "binding"), "binding has no effect on a folder.", "Remove it.")
    if find_spec("pyiceberg") is None:
        hint = "Install tpf again with the extra tpf-pipeline[iceberg]."
        scope.error((*at, "provider"), "tables need pyiceberg, which is not installed.", hint)
    _refuse(scope, at, target.model_fields_set, _OBJECT_KEYS | {"upload"}, "a table")
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)+", target.table or ""):
        hint = 'Write it as in "table: staging.transactions".'
        scope.error((*at, "table"), "a table target needs a namespace and a table name.", hint)
