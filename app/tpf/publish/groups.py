"""Divides a stream among groups, and stages an object for each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from itertools import groupby
from operator import itemgetter
from typing import Any

from tpf.formats.writing import content_type, extension
from tpf.model.errors import PermanentError
from tpf.pipeline.shapes import Shape
from tpf.publish.naming import with_extension
from tpf.publish.publisher import Publisher
from tpf.publish.renderers import Renderer, Write
from tpf.publish.target import Draft, Publication, Target


@dataclass(frozen=True, slots=True)
class Layout:
    """How one execution's items are laid out in a target."""

    target: Target
    source: str
    """The source key below its prefix: the group key, where items have none."""
    group_key: Callable[[Any], object] | None
    open_group: Callable[[str, Any, Write], Renderer]
    """Takes the group key and its first item, which is None for an empty output."""
    shape: Shape | None = None
    """Stores the items of groups that spill."""
    suffix: str = ""
    """Ends every key, to keep a second kind of output apart from the first."""


class _Group:
    """Writes one group, rolling to the next `{part}` at the target's object size."""

    __slots__ = ("_draft", "_name", "_part", "_renderer", "_writing")

    def __init__(self, writing: "_Writing", name: str) -> None:
        self._writing = writing
        self._name = name
        self._part = 0
        self._draft: Draft | None = None
        self._renderer: Renderer | None = None

    def open(self, first: Any) -> tuple[Renderer, Draft]:
        self._part += 1
        self._renderer = self._writing.layout.open_group(self._name, first, self._write)
        self._draft = self._writing.draft(self._name, self._part, self._renderer.content_type)
        return self._renderer, self._draft

    def _write(self, data: bytes) -> None:
        assert self._draft is not None
        self._draft.write(data)

    def add(self, item: Any) -> None:
        renderer, draft = self._renderer, self._draft
        if renderer is None or draft is None:
            renderer, draft = self.open(item)
        renderer.add(item)
        draft.items += item.num_rows if type(item).__module__ == "pyarrow.lib" else 1
        if draft.size >= self._writing.object_size:
            self.close()

    def close(self) -> None:
        if self._renderer is not None and self._draft is not None:
            self._draft.finish(self._renderer.close())
            self._renderer = self._draft = None

    def abort(self) -> None:
        if self._draft is not None:
            self._draft.abort()


class _Writing:
    def __init__(self, publisher: Publisher, publication: Publication, layout: Layout) -> None:
        target = layout.target
        self.layout = layout
        self.object_size = target.config.upload.object_size_bytes or float("inf")
        self.family = f"{target.name}{layout.suffix}:{target.template.period(publication.claim)}"
        self._publisher = publisher
        self._publication = publication
        if target.keeps_objects and not publication.claim.outdated:
            publication.families.append(self.family)

    def draft(self, group: str, part: int, own_type: str | None) -> Draft:
        layout, target = self.layout, self.layout.target
        options, template = target.config.payload, target.template
        if template.text == "{groupKey}" and options.format:
            ending = extension(options)
            if layout.group_key is None:
                group = with_extension(group, layout.suffix + ending)
            elif not group.endswith(ending):
                group += ending
            suffix = ""
        else:
            suffix = layout.suffix
        key = template.render(self._publication.claim, layout.source, groupKey=group, part=part)
        kind = own_type or content_type(options)
        return self._publisher.draft(self._publication, target, key + suffix, self.family, kind)


def _name(value: object) -> str:
    name = str(value.value if isinstance(value, Enum) else value)
    if value is None or not name:
        raise PermanentError("An item's group key is empty, so it has no output to go to.")
    return name


def stage_groups(
    publisher: Publisher, publication: Publication, layout: Layout, items: Iterable[tuple[int, Any]]
) -> None:
    """Adds the finished objects to the publication. On an error, unfinished ones are removed."""
    writing, config = _Writing(publisher, publication, layout), layout.target.config
    group_key, groups, overflow = layout.group_key, dict[str, _Group](), None
    try:
        for origin, item in items:
            name = layout.source if group_key is None else _name(group_key(item))
            if (group := groups.get(name)) is None:
                if layout.shape is not None and len(groups) >= config.grouping.max_open_groups:
                    if overflow is None:
                        from tpf.publish.overflow import Overflow

                        overflow = Overflow()
                    overflow.add(name, origin, layout.shape.encode(item))
                    continue
                group = groups[name] = _Group(writing, name)
            group.add(item)
        if not groups and config.payload.write_empty:
            groups[layout.source] = _Group(writing, layout.source)
            groups[layout.source].open(None)
        for group in groups.values():
            group.close()
        if overflow is not None and layout.shape is not None:
            for name, spilled in groupby(overflow, itemgetter(0)):
                groups = {name: _Group(writing, name)}
                for _, _, data in spilled:
                    groups[name].add(layout.shape.decode(data))
                groups[name].close()
    except BaseException:
        for group in groups.values():
            group.abort()
        raise
    finally:
        if overflow is not None:
            overflow.close()
