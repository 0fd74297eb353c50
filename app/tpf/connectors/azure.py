"""Azure Blob Storage as a store. A version is the blob's MD5 where it has one, else its ETag."""

import operator
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from azure.core import MatchConditions
from azure.storage.blob import BlobBlock, BlobClient, BlobProperties, BlobType, ContainerClient
from azure.storage.blob import ContentSettings as Content

from tpf.connectors import azure_client
from tpf.connectors.azure_settings import Config, Location
from tpf.connectors.blob_store import (
    FOLDER_MARKER,
    RANGE_BYTES,
    WRITE_ID,
    BlobStore,
    Found,
    Missing,
    Unmet,
    part_key,
)
from tpf.connectors.protocol import Entry, KeyTaken, Skipped, Staged, Store, Version
from tpf.connectors.upload_options import UploadOptions
from tpf.model.errors import NotReady

_MOST_BLOCKS = 50_000
_Span = tuple[str, int, int]
"""A key, an offset and a length."""


class _Archived(Entry):
    """Keeps its fingerprint, so that a finished blob does not start to wait when it goes cold."""

    __slots__ = ()


def open_store(location: Location, config: Config, *, base: Path, upload: UploadOptions) -> Store:
    return AzureStore(location, config, base, upload)


class AzureStore(BlobStore):
    provider = "azure"
    max_parts = _MOST_BLOCKS

    def __init__(
        self, location: Location, config: Config, base: Path, upload: UploadOptions
    ) -> None:
        super().__init__(location.container, location.prefix, config.timeout, upload)
        self._config = config
        self._base = base
        self._service_copies = True

    @cached_property
    def _client(self) -> ContainerClient:
        return azure_client.connect(self._config, self.container, self._base)

    def address(self, key: str) -> str:
        return f"az://{self.container}/{key}"

    def identify(self, entry: Entry) -> Version:
        if isinstance(entry, _Archived):
            raise NotReady(azure_client.ARCHIVED)
        return super().identify(entry)

    def copy(self, version: Version, to: str) -> None:
        before, source = self._current(version), self._properties(version.key)
        self._expect(to, None)
        if source is None:
            raise self._gone(version)
        write_id, size = uuid.uuid4().hex, max(RANGE_BYTES, -(-version.size // _MOST_BLOCKS))
        offsets = range(0, version.size, size)
        blocks = _block_ids(write_id, len(offsets))
        with suppress(Missing, Unmet):  # The source has changed, which the next check reports.
            spans = [(version.key, at, min(size, version.size - at)) for at in offsets]
            self._copy_blocks(spans, to, blocks)
        if self._current(version).fingerprint != before.fingerprint:
            raise NotReady(f"{self.address(version.key)} was written while it was being copied.")
        metadata = {**source.metadata, WRITE_ID: write_id}
        try:
            self._commit_blocks(
                to, blocks, None, content_settings=source.content_settings, metadata=metadata
            )
        except (Missing, Unmet):
            self._require_copied(to, write_id)

    def complete(
        self, staged: Staged, upload_id: str, parts: Sequence[str], expected: Version | None
    ) -> None:
        """Copies the parts to uncommitted blocks of the target, then commits those.

        Any commit to a blob uses up its uncommitted blocks. So once part 1 says that the blocks
        are in place, nobody copies them again, and of all who try, one can deliver them.
        """
        key, blocks = staged.key, _block_ids(upload_id, len(parts))
        first = self._first_part(key, upload_id)
        try:
            there = self._expect(key, expected)
            if first.write_id != "placed":
                spans = [(part_key(upload_id, n), 0, int(size)) for n, size in enumerate(parts, 1)]
                self._copy_blocks(spans, key, blocks)
                self._mark(first.entry.key, "placed")
            self._commit_blocks(key, blocks, there, **_describe(staged, upload_id))
        except (Missing, Unmet, KeyTaken):
            if not self._is_ours(key, upload_id):
                self._explain_refusal(key, upload_id, expected)
        self.abort(key, upload_id)

    def close(self) -> None:
        super().close()
        if "_client" in vars(self):
            self._client.close()

    def _explain_refusal(self, key: str, upload_id: str, expected: Version | None) -> None:
        first = self._first_part(key, upload_id)
        try:
            self._expect(key, expected)
        except KeyTaken:
            # Whatever took the key has destroyed our blocks, so they may be placed again.
            with suppress(Missing):
                self._mark(first.entry.key, "unplaced")
            raise
        self.abort(key, upload_id)
        raise self._staging_gone(key)

    def _mark(self, key: str, state: str) -> None:
        self._request(lambda: self._blob(key).set_blob_metadata({WRITE_ID: state}))

    def _copy_blocks(self, spans: Sequence[_Span], to: str, blocks: Sequence[str]) -> None:
        """The first shows whether the service copies. If not, each takes memory here."""
        copies = (
            partial(self._copy_block, *span, to, block)
            for span, block in zip(spans, blocks, strict=True)
        )
        for copy in copies:
            copy()
            if self._service_copies:
                self._for_each(operator.call, copies)

    def _copy_block(self, source: str, offset: int, length: int, to: str, block: str) -> None:
        if self._service_copies:
            with suppress(azure_client.CannotCopy):
                self._request(
                    lambda: self._blob(to).stage_block_from_url(
                        block,
                        source_offset=offset,
                        source_length=length,
                        **azure_client.as_source(self._blob(source)),
                    )
                )
                return
        data = self._download(source, offset, length)[0]
        self._service_copies = False
        self._request(lambda: self._blob(to).stage_block(block, data))

    def _commit_blocks(
        self, key: str, blocks: Sequence[str], there: Entry | None, **description: Any
    ) -> None:
        listed, options = [BlobBlock(block) for block in blocks], _only_if(there) | description
        self._request(lambda: self._blob(key).commit_block_list(listed, **options))

    def _blob(self, key: str) -> BlobClient:
        return self._client.get_blob_client(key)

    def _translate(self, error: Exception) -> Exception:
        return azure_client.translate(error, f'Azure container "{self.container}"')

    def _page(
        self, prefix: str, token: str | None, size: int
    ) -> tuple[Sequence[Entry | Skipped], str | None]:
        def fetch() -> tuple[Sequence[Entry | Skipped], str | None]:
            listing = self._client.list_blobs(prefix or None, ["metadata"], results_per_page=size)
            pages: Any = listing.by_page(token)
            return [_listed(blob) for blob in next(pages)], pages.continuation_token

        return self._request(fetch)

    def _properties(self, key: str) -> BlobProperties | None:
        with suppress(Missing):
            return self._request(lambda: self._blob(key).get_blob_properties())
        return None

    def _find(self, key: str) -> Found | None:
        blob = self._properties(key)
        return Found(_entry(blob), blob.metadata.get(WRITE_ID)) if blob else None

    def _download(self, key: str, offset: int, length: int) -> tuple[bytes, BlobProperties]:
        def fetch() -> tuple[bytes, BlobProperties]:
            download = self._blob(key).download_blob(offset, length, decompress=False)
            return download.readall(), download.properties

        return self._request(fetch)

    def _range(self, version: Version, offset: int, length: int) -> bytes:
        # If-Match would fail on an edit of the metadata. The reply says whose bytes these are.
        data, blob = self._download(version.key, offset, length)
        if version.etag not in (_token(blob), blob.etag.strip('"')):
            raise self._gone(version)
        return data

    def _write(self, staged: Staged, data: bytes, expected: Version | None, write_id: str) -> None:
        there = expected and self._expect(staged.key, expected)
        options = _only_if(there) | _describe(staged, write_id)
        self._request(lambda: self._blob(staged.key).upload_blob(data, overwrite=True, **options))

    def _remove(self, key: str, only: Entry | None = None) -> None:
        self._request(lambda: self._blob(key).delete_blob(**(_only_if(only) if only else {})))


def _block_ids(write_id: str, count: int) -> list[str]:
    """Of equal length, as the service demands."""
    return [f"{write_id}{number:05}" for number in range(count)]


def _only_if(there: Entry | None) -> dict[str, Any]:
    if there is None:
        return {"match_condition": MatchConditions.IfMissing}
    return {"match_condition": MatchConditions.IfNotModified, "etag": f'"{there.fingerprint}"'}


def _describe(staged: Staged, write_id: str) -> dict[str, Any]:
    # Metadata travels in headers, under names that must be C# identifiers.
    metadata = {
        re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII): (
            value if value.isascii() and value.isprintable() else quote(value)
        )
        for name, value in staged.metadata.items()
    }
    content = Content(content_type=staged.content_type)
    return {"content_settings": content, "metadata": metadata | {WRITE_ID: write_id}}


def _token(blob: BlobProperties) -> str:
    # Append and page blobs keep their MD5 while their content changes.
    md5 = blob.content_settings.content_md5
    return md5.hex() if md5 and blob.blob_type == BlobType.BLOCKBLOB else blob.etag.strip('"')


def _entry(blob: BlobProperties) -> Entry:
    kind, etag = _Archived if blob.blob_tier == "Archive" else Entry, blob.etag.strip('"')
    return kind(blob.name, blob.size, blob.last_modified.timestamp(), etag, _token(blob))


def _listed(blob: BlobProperties) -> Entry | Skipped:
    if (blob.metadata or {}).get("hdi_isfolder") == "true":
        return Skipped(blob.name, FOLDER_MARKER)
    return _entry(blob)
