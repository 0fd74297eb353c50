"""Rewrites a type's pydantic schema, so that its values pass through JSON unchanged."""

import sys
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

JSON_CONFIG: Any = {
    "ser_json_bytes": "base64",
    "val_json_bytes": "base64",
    "ser_json_inf_nan": "strings",
}

_WRAPPERS = ("function-before", "function-after", "function-wrap")
_FIELDS = ("model-field", "dataclass-field", "typed-dict-field")
_OPAQUE = (*_WRAPPERS, "function-plain", "is-instance")
_NOT_SCHEMAS = ("default", "metadata", "expected", "members", "config", "serialization", "function")


class DeclaredRecord(BaseModel):
    """The parent of every type that is declared in YAML."""

    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())


def rewrite(node: Any, *, stored: bool) -> Any:
    """A copy of a core schema that carries bytes and NaN in JSON.

    With `stored`, it also holds every field and leaves out the user's validators and serializers:
    they ran when the value was made, and a second pass could refuse or change it.
    """
    if isinstance(node, list | tuple):
        return type(node)(rewrite(child, stored=stored) for child in node)
    if not isinstance(node, dict):
        return node
    kind = node.get("type")
    if not isinstance(kind, str):
        return {name: rewrite(child, stored=stored) for name, child in node.items()}
    copy = {
        key: child if key in _NOT_SCHEMAS else rewrite(child, stored=stored)
        for key, child in node.items()
    }
    if kind in ("model", "dataclass", "typed-dict"):
        copy["config"] = {**copy.get("config", {}), **JSON_CONFIG}
        if not stored and issubclass(copy.get("cls", dict), DeclaredRecord):
            # A sender may add fields; a step's own dict may not, as that is usually a typo.
            copy["config"]["extra_fields_behavior"] = "ignore"
    return _bare(copy) if stored else copy


def _bare(node: dict[str, Any]) -> dict[str, Any]:
    kind = node["type"]
    node.pop("computed_fields", None)
    if kind == "model":
        node["custom_init"] = False
    if kind == "dataclass" and all(field.init for field in fields(node["cls"])):
        node["post_init"] = False
    if kind in _FIELDS:
        for key in ("serialization_exclude", "serialization_exclude_if", "validation_alias"):
            node.pop(key, None)
        if "serialization_alias" in node:
            node["validation_alias"] = node["serialization_alias"]
        if node.get("init") is False:
            node["init"] = True
    wraps_json = kind in _WRAPPERS and node["schema"]["type"] != "is-instance"
    if wraps_json and _is_users(node["function"]["function"]):
        node = {**node["schema"], **{k: node[k] for k in ("ref", "serialization") if k in node}}
    if node["type"] not in _OPAQUE and _is_users(node.get("serialization", {}).get("function")):
        del node["serialization"]
    return node


def _is_users(function: Any) -> bool:
    """False for the functions that make a type what it is, such as those of Path or SecretStr."""
    if function is None or isinstance(function, type):
        return False
    owner = getattr(function, "__self__", None)
    if isinstance(owner, type):
        return issubclass(owner, BaseModel) or is_dataclass(owner)
    module = getattr(getattr(function, "func", function), "__module__", None) or "builtins"
    package = module.partition(".")[0]
    return not package.startswith("pydantic") and package not in sys.stdlib_module_names
