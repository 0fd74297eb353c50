"""Makes of an admitted input what the first step asks for."""

import mimetypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from tpf.connectors.protocol import Store, Version
from tpf.flow.scope import INPUT, WHOLE_INPUT, Scope, Stream
from tpf.ingest.filters import below
from tpf.ingest.identity import decode_objects
from tpf.model.errors import InvalidData, PermanentError
from tpf.model.reference import PayloadRef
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
            value = self._in_form(scope, self.versions(scope))
            if self._mapper is not None:
                value = self._plan.emits.coerce(self._mapper(partial(scope.context, INPUT), value))
        except Exception as error:
            raise scope.stop(error, INPUT) from error
        scope.totals[INPUT].emitted += 1
        yield WHOLE_INPUT, value

    def versions(self, scope: Scope) -> list[Version]:
        """What was admitted, in key order. Raises if any is over `maxBytes`."""
        versions = decode_objects(scope.claim.objects or b"[]")
        if self._payload.max_bytes is not None:
            for version in versions:
                _limit(version, self._payload.max_bytes)
        return versions

    def chunks(self, scope: Scope, version: Version) -> Iterator[bytes]:
        """The raw bytes. Raises `VersionGone` before it ends if they are not this version's."""
        if scope.claim.body is not None:
            return iter([scope.claim.body])
        if self._payload.retain:
            return self._materializer.repository.retained(self._store, version)
        return self._store.read(version)

    @contextmanager
    def staged(self, scope: Scope, version: Version) -> Iterator[Path]:
        """A whole and verified copy under the object's own name, which lasts for the block."""
        name = version.key.rpartition("/")[2]
        with workspace.needing_space(version.key):
            folder = workspace.create()
        try:
            path = folder / name.encode()[-255:].decode(errors="ignore")
            with workspace.needing_space(version.key), path.open("wb") as file:
                for chunk in self.chunks(scope, version):
                    scope.check()
                    file.write(chunk)
            yield path
        finally:
            workspace.remove(folder)

    def stage(self, scope: Scope, version: Version) -> Path:
        """Like `staged`, and lasts until the steps have ended."""
        stack = ExitStack()
        scope.cleanups.append(stack.close)
        return stack.enter_context(self.staged(scope, version))

    def _in_form(self, scope: Scope, versions: list[Version]) -> Any:
        form = self._plan.form
        if form is InputForm.BUNDLE:
            return self._bundle(versions)
        if len(versions) != 1:
            raise _regrouped()
        version = versions[0]
        if form is InputForm.BYTES:
            return self._bytes(scope, version)
        if form is InputForm.TEXT:
            return self._text(scope, version)
        if form is InputForm.PATH:
            return self.stage(scope, version)
        reference = self._reference(version)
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
            content_type=reference.content_type,
            reference=reference,
            text=self._text(scope, version) if is_text else None,
            local_path=self.stage(scope, version) if is_local else None,
        )

    def _reference(self, version: Version) -> PayloadRef:
        content_type = mimetypes.guess_type("/" + version.key.rpartition("/")[2])[0]
        return self._materializer.reference(self._name, version, content_type)

    def _bundle(self, versions: list[Version]) -> Any:
        plan, prefix = self._plan, self._store.prefix
        if plan.bundle_into is not None:
            return plan.emits.coerce({plan.bundle_into: list(map(self._reference, versions))})
        named = {below(prefix, version.key): self._reference(version) for version in versions}
        if not named.keys() >= set(plan.bundle_keys.values()):
            raise _regrouped()
        return plan.emits.coerce({field: named[key] for field, key in plan.bundle_keys.items()})

    def _bytes(self, scope: Scope, version: Version) -> bytes:
        _limit(version, self._payload.max_bytes or LARGEST_IN_MEMORY)
        return b"".join(self.chunks(scope, version))

    def _text(self, scope: Scope, version: Version) -> str:
        charset = self._payload.charset
        try:
            return self._bytes(scope, version).decode(charset).removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            raise InvalidData(
                f"{version.key} is not {charset} text: see byte {error.start + 1:,}. "
                "Set the source's payload.charset, for example to cp1252."
            ) from None


def _limit(version: Version, limit: int) -> None:
    if version.size > limit:
        raise PermanentError(
            f"{version.key} is {version.size:,} bytes, over the limit of {limit:,}. "
            "Raise the source's payload.maxBytes.",
            code="TOO_LARGE",
        )


def _regrouped() -> PermanentError:
    return PermanentError(
        "Its objects were admitted under another input.selection. Restore that, then retry."
    )


def stored_input(plan: InputPlan, scope: Scope) -> Stream:
    """The input of a pipeline that is given values, by REST, gRPC or another pipeline."""
    try:
        value = plan.emits.parse(scope.claim.body or b"null")
    except Exception as error:
        raise scope.stop(error, INPUT) from error
    scope.totals[INPUT].emitted += 1
    yield WHOLE_INPUT, value
