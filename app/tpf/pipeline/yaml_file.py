"""Reads a pipeline file into plain values, and notes the line of each."""

import os
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from tpf.pipeline.findings import Findings, Place

MAX_BYTES = 1024 * 1024
MAX_VALUES = 100_000
MAX_DEPTH = 50

_VARIABLE = re.compile(r"\$(\$)(?=\{)|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_CORE = "tag:yaml.org,2002:"


class _TooBig(Exception):
    pass


def read_yaml(file: Path, findings: Findings) -> dict[str, Any] | None:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise _TooBig
        yaml = YAML(typ="safe", pure=True)
        root = _compose(yaml, data)
        if isinstance(root, MappingNode):
            return _Reader(yaml, findings).mapping(root, ())
        findings.error_at(1, "this is not a pipeline file.", 'Start it with "appName: NAME".')
    except OSError as error:
        hint = "Name the pipeline's YAML file; tpf init DIR writes an example."
        findings.error_at(1, f"cannot read this file: {error.strerror}.", hint)
    except (_TooBig, RecursionError):
        limits = f"1 MiB, {MAX_VALUES:,} values or {MAX_DEPTH} levels"
        findings.error_at(1, f"this file is past the limit of {limits}.")
    except ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        findings.error_at(line, f"this is not text: {error.reason}.", "Save the file as UTF-8.")
    except YAMLError as error:
        findings.error_at(*_syntax_problem(error))
    return None


def _compose(yaml: YAML, data: bytes) -> Any:
    try:
        return yaml.compose(data)
    except (AssertionError, OverflowError, ValueError):
        # How the library meets an unknown %YAML version, or an escape that is no character.
        raise YAMLError("a %YAML line, a tag or a backslash escape cannot be read") from None


def _syntax_problem(error: YAMLError) -> tuple[int, str, str]:
    hint = (
        "Use plain spaces, not tabs or no-break spaces, "
        'and put quotes around a value that holds * { } [ ] or ": ".'
    )
    if not isinstance(error, MarkedYAMLError):
        return 1, f"this is not valid YAML: {error}.", hint
    mark = error.problem_mark or error.context_mark
    what = str(error.problem)
    if error.context and error.context_mark:
        what += f", {error.context} from line {error.context_mark.line + 1}"
    return mark.line + 1 if mark else 1, f"this is not valid YAML: {what}.", hint


class _Reader:
    def __init__(self, yaml: YAML, findings: Findings) -> None:
        self._constructor = yaml.constructor
        self._findings = findings
        self._values = 0

    def mapping(self, node: MappingNode, place: Place) -> dict[str, Any]:
        """A key with no value counts as absent."""
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        first: dict[str, int] = {}
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                self._findings.error_at(line, "a key must be text.", "Put quotes around the value.")
            elif str(key_node.tag) == f"{_CORE}merge":
                self._merge(value_node, place, merged)
            elif key in first:
                message = f'"{key}" is set twice, here and on line {first[key]}.'
                self._findings.error_at(line, message, "Keep one of them.")
            else:
                first[key] = self._findings.lines[(*place, key)] = line
                own[key] = self._value(value_node, (*place, key))
        return {key: value for key, value in (merged | own).items() if value is not None}

    def _merge(self, node: Node, place: Place, merged: dict[str, Any]) -> None:
        for each in node.value if isinstance(node, SequenceNode) else [node]:
            value = self._value(each, (*place, "<<"))
            if isinstance(value, dict):
                merged.update(value | merged)
            else:
                self._findings.error_at(node.start_mark.line + 1, '"<<" takes a mapping.')

    def _value(self, node: Node, place: Place) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or len(place) > MAX_DEPTH:
            raise _TooBig
        self._findings.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, MappingNode):
            return self.mapping(node, place)
        if isinstance(node, SequenceNode):
            return [self._value(each, (*place, n)) for n, each in enumerate(node.value)]
        try:
            value = self._constructor.construct_object(node)
        except (ValueError, LookupError, OverflowError):
            return node.value
        if isinstance(value, str):
            return _VARIABLE.sub(lambda found: self._variable(found, place), value)
        # A prefix such as 007 or a version such as 1.10 must not lose its digits.
        return node.value if type(value) in (int, float) and str(value) != node.value else value

    def _variable(self, found: re.Match[str], place: Place) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return "$"
        value = os.environ.get(name)
        if not value and default is not None:
            return default
        if value is None:
            hint = f"Set it, or give a default: ${{{name}:-value}}."
            message = f"the environment variable {name} is not set."
            self._findings.error_at(self._findings.line(place), message, hint)
            self._findings.damage(place)
        return value or ""
