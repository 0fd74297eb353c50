"""Resume tokens: signed, expiring proof that a reply comes from whoever got the request."""

import hashlib
import hmac
import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple
from uuid import UUID

from tpf.model.interaction import Request

GRACE_SECONDS = 30 * 86400
"""How long after its deadline a request's reply is still stored."""

_FIELDS = struct.Struct(">16s8sQ")


class Grant(NamedTuple):
    key: UUID
    request_digest: bytes
    """A key can come to stand for another request, which this token must not answer."""
    expires: int


def digest(request: bytes) -> bytes:
    return hashlib.sha256(request).digest()[:8]


class Tokens:
    def __init__(self, signing_key: str) -> None:
        self._key = signing_key.encode()

    def issue(self, request: Request) -> str:
        expires = int(request.deadline) + GRACE_SECONDS
        return self._signed(_FIELDS.pack(request.key.bytes, digest(request.payload), expires))

    def read(self, token: str) -> Grant | None:
        """None unless we issued exactly this text."""
        try:
            fields = urlsafe_b64decode(token[:64])[: _FIELDS.size]
        except ValueError:
            return None
        if not (token.isascii() and hmac.compare_digest(self._signed(fields), token)):
            return None
        key, request_digest, expires = _FIELDS.unpack(fields)
        return Grant(UUID(bytes=key), request_digest, expires)

    def _signed(self, fields: bytes) -> str:
        return urlsafe_b64encode(fields + hmac.digest(self._key, fields, "sha256")[:16]).decode()
