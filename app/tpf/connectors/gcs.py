"""Google Cloud Storage as a store. A version is a generation."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from google.cloud.storage import Blob, Bucket  # type: ignore[import-untyped]

from tpf.connectors import gcs_client
from tpf.connectors.blob_store import (
    CONNECT_SECONDS,
    WRITE_ID,
    BlobStore,
    Found,
    Missing,
    Unmet,
    part_key,
)
from tpf.connectors.gcs_settings import Config, Location
from tpf.connectors.protocol import Entry, Staged, Store, Version
from tpf.connectors.upload_options import UploadOptions
from tpf.model.errors import Outage, PermanentError

_MOST_COMPOSED = 32
_LISTED_FIELDS = "nextPageToken,items(name,size,generation,timeCreated)"


def open_store(location: Location, config: Config, *, base: Path, upload: UploadOptions) -> Store:
    return GcsStore(location, config, base, upload)


class GcsStore(BlobStore):
    provider = "gcs"

    def __init__(
        self, location: Location, config: Config, base: Path, upload: UploadOptions
    ) -> None:
        super().__init__(location.bucket, location.prefix, config.timeout, upload)
        self._config = config
        self._base = base
        self._limits = {"timeout": (CONNECT_SECONDS, config.timeout), "retry": None}

    @cached_property
    def _bucket(self) -> Bucket:
        client = self._request(lambda: gcs_client.connect(self._config, self._base))
        return client.bucket(self.container)

    def address(self, key: str) -> str:
        return f"gs://{self.container}/{key}"

    def copy(self, version: Version, to: str) -> None:
        source = self._call(self._bucket.get_blob, version.key)
        if source is None or str(source.generation) != version.etag:
            self._require_bucket()
            raise self._gone(version)
        self._expect(to, None)
        write_id = uuid.uuid4().hex
        target = self._describe(
            Staged(to, None, None, source.content_type, source.metadata or {}), write_id
        )
        target.content_encoding = source.content_encoding
        try:
            self._rewrite(source, target, 0)
        except Missing:
            raise self._gone(version) from None
        except Unmet:
            self._require_copied(to, write_id)

    def complete(
        self, staged: Staged, upload_id: str, parts: Sequence[str], expected: Version | None
    ) -> None:
        first = self._first_part(staged.key, upload_id).entry
        self._expect(staged.key, expected)
        try:
            self._join(first, staged, upload_id, parts)
            # With no generation: a versioned bucket still has the old ones of a used-up upload.
            whole = self._bucket.blob(first.key)
            self._move(whole, self._describe(staged, upload_id), _generation(expected))
        except (Missing, Unmet):
            if not self._is_ours(staged.key, upload_id):
                self._first_part(staged.key, upload_id)
                self._expect(staged.key, expected)
                raise Outage(f"Another worker is committing {self.address(staged.key)}.") from None
        self.abort(staged.key, upload_id)

    def close(self) -> None:
        super().close()
        if "_bucket" in vars(self):
            self._bucket.client.close()

    def _join(self, first: Entry, staged: Staged, upload_id: str, parts: Sequence[str]) -> None:
        """Turns part 1 into the whole object, so that moving it uses the upload up."""
        if len(parts) > 1 and first.size == sum(map(int, parts)):
            return
        rest = [self._bucket.blob(part_key(upload_id, n)) for n in range(2, len(parts) + 1)]
        while len(rest) >= _MOST_COMPOSED:
            joined = []
            for start in range(0, len(rest), _MOST_COMPOSED):
                joined.append(self._bucket.blob(part_key(upload_id, f"{len(rest)}-{start}")))
                self._call(joined[-1].compose, rest[start : start + _MOST_COMPOSED])
            rest = joined
        whole = self._describe(staged, upload_id, first.key)
        sources = [self._bucket.blob(first.key), *rest]
        with suppress(Unmet):  # A repeated request, or another worker, has joined them.
            self._call(whole.compose, sources, if_generation_match=_generation(first))

    def _move(self, source: Blob, target: Blob, generation: int) -> None:
        try:
            self._call(self._bucket.move_blob, source, target.name, if_generation_match=generation)
        except (Missing, PermanentError):
            # Emulators have no move. If the source is what is missing, this fails as well.
            self._rewrite(source, target, generation)

    def _rewrite(self, source: Blob, target: Blob, generation: int) -> None:
        token = None
        while token := self._call(target.rewrite, source, token, if_generation_match=generation)[0]:
            pass

    def _describe(self, staged: Staged, write_id: str, key: str | None = None) -> Blob:
        blob = self._bucket.blob(key or staged.key)
        blob.content_type = staged.content_type or "application/octet-stream"
        blob.metadata = {**staged.metadata, WRITE_ID: write_id}
        return blob

    def _call(self, method: Callable[..., Any], *args: object, **options: object) -> Any:
        return self._request(lambda: method(*args, **options, **self._limits))

    def _translate(self, error: Exception) -> Exception:
        return gcs_client.translate(error, f'GCS bucket "{self.container}"')

    def _page(
        self, prefix: str, token: str | None, size: int
    ) -> tuple[Sequence[Entry], str | None]:
        bucket = self._bucket

        def fetch(**options: object) -> tuple[Sequence[Entry], str | None]:
            listing = bucket.list_blobs(prefix=prefix, page_token=token, page_size=size, **options)
            return [_entry(blob) for blob in next(listing.pages)], listing.next_page_token

        try:
            page: tuple[Sequence[Entry], str | None] = self._call(fetch, fields=_LISTED_FIELDS)
        except Missing:
            raise self._no_bucket() from None
        return page

    def _no_bucket(self) -> Outage:
        return Outage(f'GCS bucket "{self.container}" does not exist. Check location.bucket.')

    def _require_bucket(self) -> None:
        """A missing bucket and a missing object are both a 404. A listing tells them apart."""
        self._page(self.prefix, None, 1)

    def _find(self, key: str) -> Found | None:
        blob = self._call(self._bucket.get_blob, key)
        if blob is None:
            self._require_bucket()
            return None
        return Found(_entry(blob), (blob.metadata or {}).get(WRITE_ID))

    def _range(self, version: Version, offset: int, length: int) -> bytes:
        download = self._bucket.blob(version.key, generation=int(version.etag)).download_as_bytes
        try:
            data: bytes = self._call(
                download, start=offset, end=offset + length - 1, raw_download=True, checksum=None
            )
        except Missing:
            self._require_bucket()
            raise
        return data

    def _write(self, staged: Staged, data: bytes, expected: Version | None, write_id: str) -> None:
        blob = self._describe(staged, write_id)
        condition = _generation(expected)
        try:
            self._call(
                blob.upload_from_string, data, blob.content_type, if_generation_match=condition
            )
        except Missing:
            raise self._no_bucket() from None

    def _remove(self, key: str, only: Entry | None = None) -> None:
        # Naming the generation itself would bypass the bucket's versioning and destroy it for good.
        self._call(self._bucket.delete_blob, key, if_generation_match=only and _generation(only))


def _generation(version: Version | Entry | None) -> int:
    """As a precondition, 0 asks that the key be free."""
    return int(version.etag or 0) if version else 0


def _entry(blob: Blob) -> Entry:
    # `updated` would move with every edit of the metadata.
    generation = str(blob.generation)
    created = blob.time_created.timestamp()
    return Entry(blob.name, blob.size or 0, created, generation, generation, generation)
