"""Checks plain values against a section, and keeps what is sound for the checks that follow."""

from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tpf.pipeline.annotations import alternatives
from tpf.pipeline.findings import Findings, Place, nearest, suggest

M = TypeVar("M", bound=BaseModel)

_EXPECTED = {
    "model_type": "expected keys and values",
    "dict_type": "expected keys and values",
    "tuple_type": "expected a list such as [a, b]",
    "string_type": "expected text",
    "string_too_short": "expected some text",
    "too_short": "expected at least one entry",
}
_ELSEWHERE = {
    "java": "Remove it: types come from the step's annotations.",
    "endpoint": "An endpoint belongs under connectors.NAME.config, named here with binding: NAME.",
}


def read_section(
    model: type[M], data: dict[str, Any], findings: Findings, at: Place = ()
) -> M | None:
    """Reports every fault. Faulty values are then corrected or dropped until the rest is valid."""
    while True:
        try:
            return model.model_validate(data, by_name=False)
        except ValidationError as invalid:
            errors = invalid.errors(include_url=False)
        if unknown := [error for error in errors if error["type"] == "extra_forbidden"]:
            # A misspelt key is often a missing one too, so these go first.
            for error in unknown:
                _unknown_key(model, data, error["loc"], findings, at)
            continue
        # A list that is too short only because its entries are faulty is not news.
        faults = {
            _existing(data, error): error
            for error in reversed(errors)
            if not any(other["loc"][:-1] == error["loc"] for other in errors)
        }
        for place, error in reversed(faults.items()):
            findings.error((*at, *place), *_explain(model, error, (*at, *place), place))
        for place, error in faults.items():
            dropped = _drop(data, place, error)
            findings.damage((*at, *dropped))
            if not dropped:
                return None


def dotted(place: Place) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in place).lstrip(".")


def _unknown_key(
    model: type[BaseModel], data: Any, loc: Place, findings: Findings, at: Place
) -> None:
    parent, key = _follow(data, loc[:-1]), str(loc[-1])
    value = parent.pop(key)
    known = _keys(_annotation_at(model, loc[:-1]))
    where = f" in {dotted((*at, *loc[:-1]))}" if at or loc[:-1] else ""
    hint = _ELSEWHERE.get(key) or suggest(key, known) or "This section takes no keys."
    findings.error_at(findings.line((*at, *loc)), f'unknown key "{key}"{where}.', hint)
    if (meant := nearest(key, known)) and meant not in parent:
        parent[meant] = value
        wrong, right = (*at, *loc), (*at, *loc[:-1], meant)
        for place in [place for place in findings.lines if place[: len(wrong)] == wrong]:
            findings.lines[(*right, *place[len(wrong) :])] = findings.lines[place]


def _explain(
    model: type[BaseModel], error: ErrorDetails, full: Place, loc: Place
) -> tuple[str, str]:
    kind, given = error["type"], error["input"]
    if kind == "missing":
        meanings: dict[Any, str] = getattr(_annotation_at(model, loc[:-1]), "meanings", dict)()
        hint = " ".join(meanings.get(loc[-1], "").split())
        return f'{dotted(full[:-1]) or "the pipeline"} needs "{loc[-1]}".', hint
    what = _EXPECTED.get(kind) or error["msg"].removeprefix("Value error, ")
    what = what.replace("Input should be", "expected").partition(", unable to parse")[0]
    if kind == "string_pattern_mismatch":
        is_url = "http" in what
        what = "expected an http:// or https:// address" if is_url else "expected plain text"
    hint = ""
    if kind == "literal_error":
        choices = error["ctx"]["expected"].split("'")[1::2]
        hint = suggest(str(given), choices) if nearest(str(given), choices) else ""
    elif kind == "string_type":
        hint = "Put quotes around the value."
    # These may hold a secret from the environment.
    private = {"config", "headers", "catalog", "url", "queueUrl", "location"} & set(full)
    got = "" if private or isinstance(given, dict | list) else f', but got "{str(given)[:60]}"'
    if got and not what.startswith("expected"):
        return f'{dotted(full)} is "{str(given)[:60]}": {what.rstrip(".")}.', hint
    return f"{dotted(full)}: {what.rstrip('.')}{got}.", hint


def _existing(data: Any, error: ErrorDetails) -> Place:
    """The error's place, less the labels that pydantic adds for the members of a union."""
    if error["type"] == "missing":
        return error["loc"]
    for depth, part in enumerate(error["loc"]):
        if not (
            part in data if isinstance(data, dict) else isinstance(data, list) and type(part) is int
        ):
            return error["loc"][:depth]
        data = data[part]
    return error["loc"]


def _drop(data: Any, place: Place, error: ErrorDetails) -> Place:
    """Removes a faulty value, or what lacks one, and says which. A step keeps its position."""
    if error["type"] == "missing":
        if place == ("appName",):
            data["appName"] = "unnamed"
            return place
        place = place[:-1]
    if place[:1] == ("steps",) and len(place) == 2:
        data["steps"][place[1]] = {"name": f"step {int(place[1]) + 1}"}
        return place
    while place and isinstance(place[-1], int):
        place = place[:-1]
    if place and isinstance(parent := _follow(data, place[:-1]), dict):
        parent.pop(place[-1], None)
    return place


def _follow(data: Any, place: Place) -> Any:
    try:
        for part in place:
            data = data[part]
    except (LookupError, TypeError):
        return None
    return data


def _keys(annotation: Any) -> dict[str, Any]:
    fields = getattr(annotation, "model_fields", {})
    return {info.alias or name: info for name, info in fields.items()}


def _annotation_at(annotation: Any, place: Place) -> Any:
    for part in place:
        if get_origin(annotation) in (dict, tuple):
            annotation = get_args(annotation)[get_origin(annotation) is dict]
        else:
            annotation = getattr(_keys(annotation).get(str(part)), "annotation", None)
        annotation = alternatives(annotation)[0]
    return annotation
