"""Divides a stream among groups, and stages an object, or a series of parts, for each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache, partial
from itertools import groupby
from operator import itemgetter
from threading import Lock
from typing import TYPE_CHECKING, Any

from tpf.formats.writing import content_type, extension
from tpf.model.errors import PermanentError
from tpf.pipeline.shapes import Shape
from tpf.publish.naming import with_extension
from tpf.publish.part_workers import PartWorkers
from tpf.publish.parts import Part
from tpf.publish.publisher import Publisher
from tpf.publish.renderers import Renderer, Write
from tpf.publish.target import Draft, Publication, Target

if TYPE_CHECKING:
    from tpf.publish.overflow import Overflow

_ARROW = "pyarrow.lib"
_CHUNK = 2 << 20


@dataclass(slots=True)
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


@lru_cache(64)
def _constants(target: Target) -> tuple[str, str]:
    """The media type, and the extension that the default key template adds."""
    options = target.config.payload
    return content_type(options), extension(options) if target.template.text == "{groupKey}" else ""


class _Group:
    """Rolls to the next `{part}` after the record that reaches the target's object size."""

    __slots__ = ("_name", "_number", "_size", "_writing", "hand", "is_columnar", "part")

    def __init__(self, writing: "_Writing", name: str, lane: int, first: Any) -> None:
        self._writing = writing
        self._name = name
        self._number = self._size = 0
        self.part: Part | None = None
        self.hand = partial(writing.workers.hand, lane)
        self.is_columnar = type(first).__module__ == _ARROW and not writing.is_mapped
        """Batches cannot change, so a part worker does all of such a group's work."""

    def open(self, first: Any) -> Part:
        writing = self._writing
        self._number += 1
        self.part = Part(
            writing.layout.target.config.payload,
            partial(writing.layout.open_group, self._name, first),
            partial(writing.draft, self._name, self._number),
            None if self.is_columnar else self.hand,
            writing.chunk,
        )
        writing.unfinished.add(self.part)
        return self.part

    def add(self, item: Any, count: int = 1) -> None:
        part, writing = self.part or self.open(item), self._writing
        part.renderer.add(item)
        part.draft.items += count
        if writing.object_size is not None:
            self._size = part.renderer.size_with(item)
            if self._size >= writing.object_size and count:
                self.part, self._size = None, 0
                part.seal()
                writing.finish(part) if self.is_columnar else self.hand(writing.finish, part)

    def add_batch(self, batch: Any) -> None:
        size = self._writing.object_size
        if size is None or self._writing.is_mapped or not (batch.num_rows or self._number):
            self.add(batch, batch.num_rows)
            return
        from tpf.publish.batches import head_within

        while batch.num_rows:
            head = head_within(batch, size - self._size)
            self.add(head, head.num_rows)
            batch = batch.slice(head.num_rows)

    def take(self, item: Any) -> None:
        is_batch = type(item).__module__ == _ARROW
        if self.is_columnar and is_batch:
            self.hand(self.add_batch, item)
            return
        if self.is_columnar:
            self._writing.workers.drain()
        self.add_batch(item) if is_batch else self.add(item)


class _Writing:
    def __init__(self, publisher: Publisher, publication: Publication, layout: Layout) -> None:
        target, config = layout.target, layout.target.config
        self.layout = layout
        self.object_size = config.upload.object_size_bytes
        self.is_mapped = layout.group_key is not None and not config.grouping.by
        self.chunk = _CHUNK // (config.grouping.max_open_groups if layout.group_key else 1)
        self.workers = PartWorkers(config.upload.num_part_workers)
        self.unfinished: set[Part] = set()
        self._family = _enter_family(publication, target, layout.suffix)
        self._publisher = publisher
        self._publication = publication
        self._turn = Lock()

    def draft(self, group: str, part: int, own_type: str | None) -> Draft:
        layout, target, suffix = self.layout, self.layout.target, self.layout.suffix
        kind, ending = _constants(target)
        if ending:
            if layout.group_key is None:
                group = with_extension(group, suffix + ending)
            elif not group.endswith(ending):
                group += ending
            suffix = ""
        publication = self._publication
        key = target.template.render(publication.claim, layout.source, groupKey=group, part=part)
        return self._publisher.draft(
            publication, target, key + suffix, self._family, own_type or kind
        )

    def finish(self, part: Part) -> None:
        part.finish(self._turn)
        self.unfinished.discard(part)

    def close(self, groups: Iterable[_Group]) -> None:
        self.workers.drain()
        parts = [(group, group.part) for group in groups if group.part is not None]
        for group, part in parts:
            group.hand(part.seal) if group.is_columnar else part.seal()
        self.workers.drain()
        for _, part in parts:
            self.finish(part)


def _name(value: object) -> str:
    name = str(value.value if isinstance(value, Enum) else value)
    if value is None or not name:
        raise PermanentError("An item's group key is empty, so it has no output to go to.")
    return name


def _named(layout: Layout, items: Iterable[tuple[int, Any]]) -> Iterator[tuple[str, int, Any]]:
    group_key, by = layout.group_key, layout.target.config.grouping.by
    for origin, item in items:
        if group_key is None:
            yield layout.source, origin, item
        elif by and type(item).__module__ == _ARROW:
            from tpf.publish.batches import by_column

            for batch in item.to_batches() if hasattr(item, "to_batches") else [item]:
                yield from ((_name(value), origin, rows) for value, rows in by_column(batch, by))
        else:
            yield _name(group_key(item)), origin, item


def stage_groups(
    publisher: Publisher, publication: Publication, layout: Layout, items: Iterable[tuple[int, Any]]
) -> None:
    """Adds the finished objects to the publication. On an error, unfinished ones are removed."""
    writing, config = _Writing(publisher, publication, layout), layout.target.config
    groups: dict[str, _Group] = {}
    overflow: Overflow | None = None
    try:
        for name, origin, item in _named(layout, items):
            if (group := groups.get(name)) is None:
                if layout.shape is not None and len(groups) >= config.grouping.max_open_groups:
                    overflow = overflow or _overflow(layout.shape)
                    overflow.add(name, origin, item)
                    continue
                group = groups[name] = _Group(writing, name, len(groups), item)
            group.take(item)
        if not groups and config.payload.write_empty:
            groups[layout.source] = _Group(writing, layout.source, 0, None)
            groups[layout.source].open(None)
        writing.close(groups.values())
        for name, spilled in groupby(overflow or (), itemgetter(0)):
            group = None
            for _, _, item in spilled:
                group = group or _Group(writing, name, 0, item)
                group.take(item)
            writing.close([group] if group else [])
    finally:
        writing.workers.close()
        for part in writing.unfinished:
            part.draft.abort()
        if overflow is not None:
            overflow.close()


def stage_value(
    publisher: Publisher, publication: Publication, target: Target, source: str, value: bytes | None
) -> None:
    """The short way for an output that is one value, or none, to be written as it is."""
    family = _enter_family(publication, target)
    if value is not None:
        key = target.template.render(publication.claim, source, groupKey=source, part=1)
        draft = publisher.draft(publication, target, key, family, _constants(target)[0])
        try:
            draft.items = 1
            draft.write(value)
            draft.finish({})
        except BaseException:
            draft.abort()
            raise


def _enter_family(publication: Publication, target: Target, suffix: str = "") -> str:
    family = f"{target.name}{suffix}:{target.template.period(publication.claim)}"
    if target.keeps_objects and not publication.claim.outdated:
        publication.families.append(family)
    return family


def _overflow(shape: Shape) -> "Overflow":
    from tpf.publish.overflow import Overflow

    return Overflow(shape)
