"""Makes of an admitted input what the first step asks for."""

import errno
import mimetypes
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from tpf.connectors.protocol import Store, Version
from tpf.flow.scope import INPUT, WHOLE_INPUT, Scope, Stream
from tpf.ingest.identity import decode_objects
from tpf.model.errors import InvalidData, Outage, PermanentError
from tpf.model.snapshot import ObjectSnapshot
from tpf.payloads import workspace
from tpf.payloads.materializer import Materializer
from tpf.pipeline.plan import InputForm, InputPlan
from tpf.steps.callees import bind_blocking

LARGEST_IN_MEMORY = 1 << 30
"""The most that a step may take as `bytes` or `str`, unless `maxBytes` says otherwise."""


class ObjectInput:
    """The input of a pipeline with a source."""

    def __init__(self, plan: InputPlan, store: Store, materializer: Materializer) -> None:
        assert plan.source is not None
        self._plan = plan
        self._name = plan.source_name or ""
        self._payload = plan.source.payload
        self._store = store
        self._materializer = materializer
        self._mapper = bind_blocking(plan.mapper) if plan.mapper else None

    def __call__(self, scope: Scope) -> Stream:
        try:
            (version,) = decode_objects(scope.claim.objects or b"[]")
            self._limit(version, self._payload.max_bytes)
            value = self._in_form(scope, version)
            if self._mapper is not None:
                value = self._plan.emits.coerce(self._mapper(partial(scope.context, INPUT), value))
        except Exception as error:
            raise scope.stop(error, INPUT) from error
        scope.totals[INPUT].emitted += 1
        yield WHOLE_INPUT, value

    def _in_form(self, scope: Scope, version: Version) -> Any:
        form = self._plan.form
        if form is InputForm.BYTES:
            return self._bytes(scope, version)
        if form is InputForm.TEXT:
            return self._text(scope, version)
        if form is InputForm.PATH:
            return self.stage(scope, version)
        content_type = mimetypes.guess_type("/" + version.key.rpartition("/")[2])[0]
        reference = self._materializer.reference(self._name, version, content_type)
        if form is InputForm.REFERENCE:
            return reference
        is_text = self._payload.mode == "text"
        is_local = self._store.provider == "filesystem"
        return ObjectSnapshot(
            source=self._name,
            provider=self._store.provider,
            container=self._store.container,
            key=version.key,
            version_id=version.version,
            etag=version.etag,
            size_bytes=version.size,
            last_modified=datetime.fromtimestamp(version.modified, UTC),
            content_type=content_type,
            reference=reference,
            text=self._text(scope, version) if is_text else None,
            local_path=self.stage(scope, version) if is_local else None,
        )

    def _chunks(self, scope: Scope, version: Version) -> Iterator[bytes]:
        if scope.claim.body is not None:
            return iter([scope.claim.body])
        return self._store.read(version)

    def _limit(self, version: Version, limit: int | None) -> None:
        if limit is not None and version.size > limit:
            raise PermanentError(
                f"{version.key} is {version.size:,} bytes, over the limit of {limit:,}. "
                "Raise the source's payload.maxBytes.",
                code="TOO_LARGE",
            )

    def _bytes(self, scope: Scope, version: Version) -> bytes:
        self._limit(version, self._payload.max_bytes or LARGEST_IN_MEMORY)
        return b"".join(self._chunks(scope, version))

    def _text(self, scope: Scope, version: Version) -> str:
        charset = self._payload.charset
        try:
            return self._bytes(scope, version).decode(charset).removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            raise InvalidData(
                f"{version.key} is not {charset} text: see byte {error.start + 1:,}. "
                "Set the source's payload.charset, for example to cp1252."
            ) from None

    def stage(self, scope: Scope, version: Version) -> Path:
        """A copy under the object's own name. It is whole and verified before any step reads it."""
        name = version.key.rpartition("/")[2]
        try:
            folder = workspace.create()
            scope.cleanups.append(partial(workspace.remove, folder))
            path = folder / name.encode()[-255:].decode(errors="ignore")
            with path.open("wb") as file:
                for chunk in self._chunks(scope, version):
                    scope.check()
                    file.write(chunk)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise Outage(f"No space is left to stage {version.key}. Free some in TMPDIR.") from None
        return path


def stored_input(plan: InputPlan, scope: Scope) -> Stream:
    """The input of a pipeline that is given values, by REST, gRPC or another pipeline."""
    try:
        value = plan.emits.parse(scope.claim.body or b"null")
    except Exception as error:
        raise scope.stop(error, INPUT) from error
    scope.totals[INPUT].emitted += 1
    yield WHOLE_INPUT, value
