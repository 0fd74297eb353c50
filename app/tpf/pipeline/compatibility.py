"""Tells whether the JSON of one type is always valid for another, by structure and not by name."""

from typing import Any

from tpf.pipeline.variants import Variant

Schema = dict[str, Any]


def misfit(sent: Variant, taken: Variant) -> str | None:
    """Why an item of `sent` may not be a valid `taken`. Bounds on values are not compared."""
    if issubclass(sent.cls, taken.cls) and sent.cls not in (list, dict):
        return None
    ours: Schema = {}
    theirs: Schema = {}
    first, second = sent.json_schema(ours), taken.json_schema(theirs)
    return _Comparison(ours, theirs).misfit(first, second, "")


class _Comparison:
    def __init__(self, ours: Schema, theirs: Schema) -> None:
        self._ours, self._theirs = ours, theirs
        self._open: set[tuple[int, int]] = set()

    def misfit(self, sent: Schema, taken: Schema, path: str) -> str | None:
        sent, taken = _resolved(sent, self._ours), _resolved(taken, self._theirs)
        pair = (id(sent), id(taken))
        if pair in self._open:
            return None
        self._open.add(pair)
        found = self._compare(sent, taken, path)
        self._open.remove(pair)
        return found

    def _compare(self, sent: Schema, taken: Schema, path: str) -> str | None:
        if choices := _choices(sent):
            return next(filter(None, (self.misfit(each, taken, path) for each in choices)), None)
        if choices := _choices(taken):
            reasons = [self.misfit(sent, each, path) for each in choices]
            return reasons[0] if all(reasons) else None
        where = f'"{path}"' if path else "it"
        kind, wanted = _kind(sent), _kind(taken)
        if kind is None or wanted is None:
            return None
        widened = (kind, wanted) == ("integer", "number") or sent["type"] == wanted
        if kind != wanted and not widened:
            return f"{where} may be {kind}, where {wanted} is expected"
        if (allowed := _values(taken)) and not set(_values(sent) or [""]) <= set(allowed):
            return f"{where} may be other than {', '.join(allowed)}"
        if kind == "array":
            return self.misfit(sent.get("items", {}), taken.get("items", {}), path)
        return self._fields(sent, taken, path) if "properties" in sent else None

    def _fields(self, sent: Schema, taken: Schema, path: str) -> str | None:
        ours, theirs = sent["properties"], taken.get("properties", {})
        for name in (*theirs, *ours):
            inner = f"{path}.{name}".lstrip(".")
            if name not in ours and name in taken.get("required", ()):
                return f'it has no "{inner}"'
            if name not in theirs and taken.get("additionalProperties") is False:
                return f'"{inner}" is not allowed there'
            if (
                name in ours
                and name in theirs
                and (why := self.misfit(ours[name], theirs[name], inner))
            ):
                return why
        return None


def _resolved(schema: Schema, definitions: Schema) -> Schema:
    found: Schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    return found


def _choices(schema: Schema) -> list[Schema]:
    found: list[Schema] = schema.get("anyOf") or schema.get("oneOf") or []
    return found


def _kind(schema: Schema) -> str | None:
    found: str | None = schema.get("format") or schema.get("type")
    return found


def _values(schema: Schema) -> list[str]:
    return [
        repr(each) for each in ([schema["const"]] if "const" in schema else schema.get("enum", []))
    ]
