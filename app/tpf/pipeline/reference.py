"""Describes the pipeline file to people and to editors, from the models that check it."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from tpf.connectors import registry
from tpf.pipeline.config.document import PipelineConfig
from tpf.pipeline.config.publish import TableLocation

Schema = dict[str, Any]

_INTRO = """\
# Pipeline file reference

`tpf schema --reference` writes this page, and `tpf schema --pipeline` a JSON Schema for editors.

An unknown key is an error, and a key with no value counts as absent. A duration is ISO 8601
(`PT30S`, `P1D`) or a number of seconds. `$${` stands for a plain `${`. A file may be 1 MiB long.
"""
_TYPES = {"string": "text", "boolean": "true or false", "object": "keys and values"}
_PROVIDERS = ("filesystem", "s3", "gcs", "azure", "sftp", "stdio")


def pipeline_schema() -> Schema:
    """The JSON Schema of a pipeline file, with each provider's own `location` and `config`."""
    schema = PipelineConfig.model_json_schema()
    definitions = schema["$defs"]

    def rule(names: list[str], key: str, section: type[BaseModel]) -> Schema:
        own = section.model_json_schema()
        definitions.update(own.pop("$defs", {}))
        applies = {"properties": {"provider": {"enum": names}}, "required": ["provider"]}
        return {"if": applies, "then": {"properties": {key: own}}}

    providers = {name: registry.provider(name) for name in registry.names()}
    locations = [rule([name], "location", each.location) for name, each in providers.items()]
    definitions["SourceConfig"]["allOf"] = locations
    definitions["TargetConfig"]["allOf"] = [
        *locations,
        rule(["iceberg"], "location", TableLocation),
    ]
    definitions["ConnectorConfig"]["allOf"] = [
        rule([name, f"{name}.objects"], "config", each.config) for name, each in providers.items()
    ]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def reference_page() -> str:
    parts = [_INTRO, *_sections("Top level", "", PipelineConfig.model_json_schema(), None, {})]
    for name in _PROVIDERS:
        provider = registry.provider(name)
        for key, section in (("location", provider.location), ("config", provider.config)):
            parts += _sections(
                f"Provider `{name}`: `{key}`", key, section.model_json_schema(), None, {}
            )
    return "\n".join(parts)


def _sections(
    title: str, path: str, schema: Schema, definitions: Schema | None, seen: dict[str, str]
) -> Iterator[str]:
    definitions = schema.get("$defs", {}) if definitions is None else definitions
    rows, below = [], []
    for key, field in schema.get("properties", {}).items():
        kind, meaning = _kind(field), field.get("description", "")
        if nested := _nested(field):
            name, suffix = nested
            inner = f"{path}.{key}{suffix}".lstrip(".")
            if seen.setdefault(name, inner) == inner:
                below.append((inner, definitions[name]))
            kind = f"see `{seen[name]}`"
            meaning = meaning or definitions[name].get("description", "")
        default = "required" if key in schema.get("required", ()) else _default(field)
        cells = (f"`{key}`", kind, default, " ".join(meaning.split()))
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n")
    if rows:
        head = "| Key | Value | Default | Meaning |\n|---|---|---|---|\n"
        about = " ".join(schema.get("description", "").split())
        yield "\n\n".join(filter(None, (f"## {title}", about, head + "".join(rows))))
    for inner, section in below:
        yield from _sections(f"`{inner}`", inner, section, definitions, seen)


def _nested(field: Schema) -> tuple[str, str] | None:
    """The section that a field holds, and how its entries are reached."""
    if "$ref" in field:
        return field["$ref"].rpartition("/")[2], ""
    entries = [field.get("additionalProperties"), *field.get("patternProperties", {}).values()]
    choices = [(each, "") for each in field.get("anyOf", ())]
    for inner, suffix in [*choices, (field.get("items"), "[]"), *((e, ".NAME") for e in entries)]:
        if isinstance(inner, dict) and (found := _nested(inner)):
            return found[0], suffix
    return None


def _kind(field: Schema) -> str:
    if "anyOf" in field:
        return " or ".join(_kind(each) for each in field["anyOf"] if each.get("type") != "null")
    if values := [field["const"]] if "const" in field else field.get("enum"):
        return ", ".join(map(_code, values))
    kind = field.get("format") or field.get("type", "any")
    if kind == "array":
        return f"list of {_kind(field['items'])}"
    return "text" if isinstance(kind, list) else str(_TYPES.get(kind, kind))


def _default(field: Schema) -> str:
    value = field.get("default")
    if value in (None, [], {}, ""):
        return ""
    if isinstance(value, str) and ";" in value[1:]:
        return value
    is_duration = field.get("format") == "duration" and not isinstance(value, str)
    return _code(f"PT{value:g}S" if is_duration else value)


def _code(value: object) -> str:
    return f"`{value if isinstance(value, str) and value.isprintable() else json.dumps(value)}`"
