"""Checks the templates that name objects."""

import re
from collections.abc import Collection
from string import Formatter

from tpf.pipeline.findings import Findings, Place, nearest, suggest

OF_EXECUTION = ("sourceKey", "sourceStem", "executionId", "date")
OF_OUTPUT = ("groupKey", *OF_EXECUTION, "part")
OF_FILE = ("fileName", *OF_EXECUTION)

_FORMATS = {"date": r"[^{}]+", "part": r"(0[1-9])?d?"}


def placeholders(
    findings: Findings, place: Place, template: str, known: Collection[str]
) -> set[str]:
    """The names that the template uses. Whatever is wrong with it is reported."""
    try:
        used = [part[1:] for part in Formatter().parse(template) if part[1] is not None]
    except ValueError:
        findings.error(place, f'"{template}" has an unmatched brace.', "Write {{ for a plain one.")
        return set(known)
    for name, spec, conversion in used:
        if name not in known:
            hint = suggest(str(name), known)
            if "groupKey" in known and not nearest(str(name), known):
                hint += " An item's field becomes {groupKey} through grouping.by or a mapper."
            findings.error(place, f"there is no placeholder {{{name}}}.", hint)
            return set(known)
        if conversion or (spec and not re.fullmatch(_FORMATS.get(str(name), ""), spec)):
            hint = "Only dates and parts have one, as in {date:%Y/%m/%d} and {part:03d}."
            findings.error(place, f"{{{name}}} does not take this format.", hint)
    if {"", ".", ".."} & set(template.split("/")) or "\\" in template:
        hint = "Join names with single slashes, and use none at either end."
        findings.error(place, f'"{template}" is not a plain key below the location.', hint)
    return {str(name) for name, _, _ in used}
