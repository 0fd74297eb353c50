"""S3's requests that create objects, each conditional on what the key holds."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from tpf.connectors.protocol import KeyTaken, Staged, StagingGone, StagingSpoiled, Version
from tpf.connectors.s3_client import MISMATCH, Answer, Bucket, Refused
from tpf.model.errors import Outage, VersionGone

LARGEST_SINGLE_COPY = 5 * 1000**3
COPY_PART = 512 * 1024**2

_MARK = "tpf-write"
"""Metadata that is unique to one write, by which we know our object if its reply is lost."""
_METADATA_BYTES = 1900
_PRINTABLE = " !\"#$&'()*+,/:;<=>?@[\\]^`{|}"
_TAG = re.compile(r"[\w +\-=.:/@]*")
_KEPT_IN_A_COPY = ("ContentType", "ContentEncoding", "ContentDisposition", "CacheControl")


def etag_of(answer: Answer) -> str:
    etag: str = answer["ETag"]
    return etag.strip('"')


def _condition(expected: Version | None) -> dict[str, str]:
    return {"IfMatch": f'"{expected.etag}"'} if expected else {"IfNoneMatch": "*"}


def _headers(content_type: str | None, mark: str, metadata: Mapping[str, str]) -> dict[str, Any]:
    """Metadata travels in 2 KB of ASCII headers. What does not fit is left to the database."""
    fitting, room = {}, _METADATA_BYTES
    for name, value in metadata.items():
        name, value = quote(name, safe=""), quote(value, safe=_PRINTABLE, errors="replace").strip()
        if name and len(name) + len(value) <= room:
            fitting[name] = value
            room -= len(name) + len(value)
    typed = {"ContentType": content_type} if content_type else {}
    return {"Metadata": fitting | {_MARK: mark}, **typed}


class S3Writes:
    max_parts = 10_000

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._marks: dict[str, str] = {}

    def put(self, staged: Staged, data: bytes, expected: Version | None) -> None:
        if expected:
            self._require(staged.key, expected)
        self.put_on_condition(staged, data, expected)

    def put_on_condition(self, staged: Staged, data: bytes, expected: Version | None) -> None:
        """One request, which relies on the server to obey its condition."""
        mark = os.urandom(12).hex()
        headers = _headers(staged.content_type, mark, staged.metadata) | _condition(expected)
        try:
            self._bucket.call("put_object", *MISMATCH, Key=staged.key, Body=data, **headers)
        except Refused as refusal:
            if not (refusal.repeated and self._is_marked(staged.key, mark)):
                raise self._taken(staged.key) from None

    def begin(self, key: str, content_type: str | None) -> str:
        mark = os.urandom(12).hex()
        upload_id = self._begin(key, _headers(content_type, mark, {}))
        self._marks[upload_id] = mark
        return upload_id

    def put_part(self, key: str, upload_id: str, number: int, data: bytes) -> str:
        return etag_of(
            self._bucket.call(
                "upload_part", Key=key, UploadId=upload_id, PartNumber=number, Body=data
            )
        )

    def complete(
        self, staged: Staged, upload_id: str, parts: Sequence[str], expected: Version | None
    ) -> None:
        key = staged.key
        # Completing an upload a second time can answer 200, so that is no way to find out.
        if self._has_parts(key, upload_id) is None:
            raise self._gone(key)
        self._require(key, expected)
        try:
            self._complete(key, upload_id, parts, expected, "InvalidPart")
        except Refused as refusal:
            if not (refusal.repeated and self._is_marked(key, self._marks.get(upload_id))):
                if refusal.code == "InvalidPart":  # As on MinIO, after a completion was cut off.
                    raise StagingSpoiled(f"{self._bucket.address(key)} lost a part.") from None
                raise (self._taken if refusal.code in MISMATCH else self._gone)(key) from None
        self._marks.pop(upload_id, None)
        self._tag(key, staged.metadata)

    def abort(self, key: str, upload_id: str) -> None:
        self._marks.pop(upload_id, None)
        with suppress(Refused):
            self._bucket.call("abort_multipart_upload", "NoSuchUpload", Key=key, UploadId=upload_id)

    def empty_uploads(self, key: str) -> Mapping[str, float]:
        return {
            upload["UploadId"]: upload["Initiated"].timestamp()
            for upload in self._open_uploads(key)
            if self._has_parts(key, upload["UploadId"]) is False
        }

    def copy(self, version: Version, source: Answer, to: str) -> None:
        """`source` is the answer to a HEAD of the version."""
        self._require(to, None)
        pinned = {
            "CopySource": {"Bucket": self._bucket.name, "Key": version.key},
            "CopySourceIfMatch": f'"{version.etag}"',
        }
        mark = os.urandom(12).hex()
        headers = {name: source[name] for name in _KEPT_IN_A_COPY if name in source}
        try:
            if version.size <= LARGEST_SINGLE_COPY:
                self._bucket.call("copy_object", *MISMATCH, Key=to, IfNoneMatch="*", **pinned)
            else:
                headers["Metadata"] = source["Metadata"] | {_MARK: mark}
                self._copy_in_parts(version.size, to, pinned, headers)
        except Refused as refusal:
            # Both conditions fail with one code.
            there = self._bucket.head(to)
            if there is None:
                raise VersionGone(f"{self._bucket.address(version.key)} was replaced.") from None
            ours = etag_of(there) == version.etag or there["Metadata"].get(_MARK) == mark
            if not (refusal.repeated and ours):
                raise self._taken(to) from None

    def _copy_in_parts(self, size: int, to: str, pinned: Answer, headers: Answer) -> None:
        # An archive's name is unique to its source, so these are attempts that died.
        for upload in self._open_uploads(to):
            self.abort(to, upload["UploadId"])
        step = max(COPY_PART, -(-size // self.max_parts))
        upload_id = self._begin(to, headers)
        try:
            parts = [
                self._bucket.call(
                    "upload_part_copy",
                    *MISMATCH,
                    Key=to,
                    UploadId=upload_id,
                    PartNumber=start // step + 1,
                    CopySourceRange=f"bytes={start}-{min(start + step, size) - 1}",
                    **pinned,
                )["CopyPartResult"]
                for start in range(0, size, step)
            ]
            self._complete(to, upload_id, [etag_of(part) for part in parts], None)
        except BaseException:
            with suppress(Outage):
                self.abort(to, upload_id)
            raise

    def _begin(self, key: str, headers: Answer) -> str:
        upload_id: str = self._bucket.call("create_multipart_upload", Key=key, **headers)[
            "UploadId"
        ]
        return upload_id

    def _complete(
        self,
        key: str,
        upload_id: str,
        parts: Sequence[str],
        expected: Version | None,
        *handled: str,
    ) -> None:
        numbered = [{"PartNumber": n, "ETag": f'"{etag}"'} for n, etag in enumerate(parts, 1)]
        self._bucket.call(
            "complete_multipart_upload",
            "NoSuchUpload",
            *MISMATCH,
            *handled,
            Key=key,
            UploadId=upload_id,
            MultipartUpload={"Parts": numbered},
            **_condition(expected),
        )

    def _require(self, key: str, expected: Version | None) -> None:
        """Many stores obey conditions only on a plain PUT to a key that exists."""
        there = self._bucket.head(key)
        if (there and etag_of(there)) != (expected and expected.etag):
            raise self._taken(key)

    def _tag(self, key: str, metadata: Mapping[str, str]) -> None:
        """An upload's metadata is fixed before its content is known, so tags stand in for it."""
        tags = [
            {"Key": name, "Value": value}
            for name, value in metadata.items()
            if 0 < len(name) <= 128 and len(value) <= 256 and _TAG.fullmatch(name + value)
        ]
        if tags:
            with suppress(Outage):  # The object is published, whether or not we may tag it.
                self._bucket.call("put_object_tagging", Key=key, Tagging={"TagSet": tags[:10]})

    def _open_uploads(self, key: str) -> Iterator[Answer]:
        with suppress(Refused):
            for page in self._bucket.pages("list_multipart_uploads", "AccessDenied", Prefix=key):
                yield from (upload for upload in page.get("Uploads", ()) if upload["Key"] == key)

    def _has_parts(self, key: str, upload_id: str) -> bool | None:
        """None if there is no such upload."""
        try:
            listed = self._bucket.call(
                "list_parts", "NoSuchUpload", Key=key, UploadId=upload_id, MaxParts=1
            )
        except Refused:
            return None
        return bool(listed.get("Parts"))

    def _is_marked(self, key: str, mark: str | None) -> bool:
        there = self._bucket.head(key)
        return bool(there and mark and there["Metadata"].get(_MARK) == mark)

    def _taken(self, key: str) -> KeyTaken:
        return KeyTaken(f"{self._bucket.address(key)} does not hold what was expected.")

    def _gone(self, key: str) -> StagingGone:
        return StagingGone(f"The upload to {self._bucket.address(key)} is gone.")
