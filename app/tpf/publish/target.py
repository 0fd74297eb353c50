"""A target, and the outputs that an execution stages for it."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from tpf.connectors.protocol import Staged, Store
from tpf.flow.spool import Spool
from tpf.model.claim import Claim
from tpf.pipeline.config.publish import TargetConfig
from tpf.publish.naming import REPLACED, Template
from tpf.store.publications import Row, metadata_json


class Target:
    def __init__(self, name: str, config: TargetConfig, store: Store) -> None:
        self.name = name
        self.config = config
        self.store = store
        self.template = Template(config.naming.key_template)
        self.keeps_objects = config.provider != "stdio"
        self.on_conflict = config.on_conflict if self.keeps_objects else "overwrite"

    def aside(self, key: str, round_: str) -> str:
        """Where the output that a round published at `key` is kept once it is replaced."""
        prefix = self.store.prefix
        return f"{prefix}{REPLACED}{round_}/{key.removeprefix(prefix)}"


class Output(NamedTuple):
    position: int
    target: str
    family: str
    staged: Staged
    checksum: str
    size: int
    items: int

    def row(self) -> Row:
        staged = self.staged
        return Row(
            self.position,
            self.target,
            staged.key,
            self.family,
            self.checksum,
            self.size,
            self.items,
            staged.handle,
            staged.content_type,
            metadata_json(staged.metadata) if staged.metadata else None,
        )

    @classmethod
    def from_row(cls, row: Row) -> "Output":
        metadata = json.loads(row.metadata or "{}")
        staged = Staged(row.key, row.handle, None, row.content_type, metadata)
        return cls(row.position, row.target, row.family, staged, row.checksum, row.size, row.items)


MANIFEST = -1
"""The `items` of a manifest, which is made visible after everything that it lists."""


_rounds = count()


@lru_cache(1)
def _timestamp(second: int) -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(second))}-{os.urandom(6).hex()}"


def new_round() -> str:
    """Unique, and readable as a folder name under `.replaced/`."""
    return f"{_timestamp(int(time.time()))}{next(_rounds):x}"


INTERIM = "-files"
"""Ends the name of a round that a file service publishes while the steps still run."""


def _only_here(value: object) -> bool:
    return isinstance(value, Staged) and value.handle is None


def new_outputs() -> Spool[Output]:
    return Spool(_only_here)


@dataclass(slots=True)
class Publication:
    """Outputs that become visible together."""

    claim: Claim
    round: str = field(default_factory=new_round)
    outputs: Spool[Output] = field(default_factory=new_outputs)
    families: list[str] = field(default_factory=list)
    notes: list[int] = field(default_factory=list)
    """The ids of the staging notes that were stored for it."""
    completes: bool = True
    """Whether what else its families hold from earlier runs and versions moves aside."""
    contested: bool = False
    """One of its keys is known to hold something."""
    totals: str | None = None
    """The execution's, which a successor that only finishes the publication could not know."""
    reserved: bool = False
    visible: set[int] | None = None
    """The positions that became visible in a batch."""


class Draft:
    """One object on its way into staging."""

    __slots__ = ("_digest", "_family", "_publication", "_target", "_upload", "items", "size")

    def __init__(
        self,
        publication: Publication,
        target: Target,
        key: str,
        family: str,
        content_type: str | None,
        tag: str,
        record: Callable[[str], None],
    ) -> None:
        key = target.store.prefix + key
        if publication.claim.outdated and target.keeps_objects:
            key, family = target.aside(key, publication.round), REPLACED
        self.size = 0
        self.items = 0
        self._publication = publication
        self._target = target
        self._family = family
        self._digest = hashlib.sha256()
        self._upload = target.store.stage(key, tag, content_type, record)

    def write(self, data: bytes) -> None:
        self._upload.write(data)
        self._digest.update(data)
        self.size += len(data)

    def finish(self, metadata: Mapping[str, str]) -> Output:
        outputs = self._publication.outputs
        output = Output(
            len(outputs) + 1,
            self._target.name,
            self._family,
            self._upload.finish(metadata),
            self._digest.hexdigest(),
            self.size,
            self.items,
        )
        outputs.append(output)
        return output

    def abort(self) -> None:
        self._upload.abort()
