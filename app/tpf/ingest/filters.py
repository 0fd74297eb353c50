"""Decides by its name and date whether an object is an input at all."""

import re
from collections.abc import Collection, Mapping

from tpf.connectors.protocol import Entry
from tpf.pipeline.config.sources import SourceConfig

_TEMPORARY = re.compile(
    r"(^|/)(\.|~\$|_temporary/)|(\.(tmp|temp|part|partial|filepart|crdownload|download|swp"
    r"|inprogress|uploading|_copying_)|~)\Z",
    re.IGNORECASE,
)


def below(prefix: str, key: str) -> str:
    return key.removeprefix(prefix).lstrip("/") if prefix else key


class Filter:
    def __init__(
        self,
        source: SourceConfig,
        prefix: str,
        folders: Mapping[str, str],
        only: Collection[str] = (),
    ) -> None:
        """`folders` are left out, each for its reason. `only` names a bundle's members."""
        self._only = only
        config = source.filter
        self._prefix = prefix
        self._includes = config.include
        self._include = config.compile(*config.include) if config.include else None
        self._excludes = [(pattern, config.compile(pattern)) for pattern in config.exclude]
        self._after = config.modified_after
        self._earliest = config.modified_after.timestamp() if config.modified_after else None
        archive = {source.after.prefix: "it is in the archive"} if source.after.prefix else {}
        self._reasons = {**folders, **archive}
        self._folders = tuple(self._reasons)
        self._marker = None
        if source.poll.done_file:
            pattern = re.sub(r"\\\{(key|stem)\\\}", "[^/]+", re.escape(source.poll.done_file))
            self._marker = re.compile(rf"(^|/){pattern}\Z", re.DOTALL)

    def name_of(self, key: str) -> str:
        """The key below the prefix."""
        return below(self._prefix, key)

    def why_not(self, entry: Entry) -> str | None:
        """The reason for leaving an object out, if there is one."""
        if entry.key.startswith(self._folders):
            return next(why for top, why in self._reasons.items() if entry.key.startswith(top))
        if self._marker is not None and self._marker.search(entry.key):
            return "it is a doneFile marker"
        name = below(self._prefix, entry.key)
        if _TEMPORARY.search(name):
            return "it has a hidden or temporary name"
        if self._only and name not in self._only:
            return "it is not in selection.keys"
        if self._include is not None and not self._include.match(name):
            return f"it matches no filter.include pattern ({', '.join(self._includes)})"
        for pattern, expression in self._excludes:
            if expression.match(name):
                return f"filter.exclude has the pattern {pattern}"
        if self._earliest is not None and entry.modified < self._earliest:
            return f"it is older than filter.modifiedAfter ({self._after})"
        return None
