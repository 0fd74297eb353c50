"""Gets and puts small objects without botocore's models, which take most of such a request's time.

It signs and sends with botocore's parts, to where the client itself last sent. It knows only
success: after any other answer the client repeats the request, and explains a failure.
"""

import re
from base64 import b64encode
from collections.abc import Mapping
from hashlib import md5
from typing import Any
from urllib.parse import quote

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSPreparedRequest, AWSRequest, AWSResponse
from urllib3.exceptions import HTTPError

SMALL = 1 << 20
_PLAINLY_SIGNED = re.compile(r"AWS4-HMAC-SHA256 Credential=[^,]*/([^/]+)/s3/aws4_request,")
_ABOUT_THE_OBJECT = (404, 409, 412, 429)


class Shortcut:
    def __init__(self) -> None:
        self._route: tuple[str, str] | None = None
        """What precedes a key in its URL, and the region that requests are signed for."""
        self._refused: set[str] = set()

    def follow(self, client: Any, credentials: Any) -> None:
        self._http, self._credentials = client._endpoint.http_session, credentials
        for operation in ("GetObject", "PutObject"):
            client.meta.events.register(f"before-parameter-build.s3.{operation}", _note_key)
        client.meta.events.register_last("request-created.s3", self._learn)  # After signing.

    def serves(self, method: str, size: int) -> bool:
        return size <= SMALL and self._route is not None and method not in self._refused

    def get(self, key: str, etag: str, size: int) -> bytes | None:
        reply = self._send("GET", key, {"If-Match": f'"{etag}"'}, None)
        if reply is None:
            return None
        try:
            found = reply.headers.get("ETag", "").strip('"'), reply.headers.get("Content-Length")
            if found == (etag, str(size)):
                data: bytes = reply.raw.read(decode_content=False)
                return data if len(data) == size else None
            reply.raw.close()
        except HTTPError:
            pass
        return None

    def put(self, key: str, data: bytes, parameters: Mapping[str, Any]) -> bool:
        """`parameters` are those of `put_object`."""
        headers = {f"x-amz-meta-{name}": value for name, value in parameters["Metadata"].items()}
        for header in ("Content-Type", "If-Match", "If-None-Match"):
            if value := parameters.get(header.replace("-", "")):
                headers[header] = value
        # A bucket with Object Lock demands a checksum.
        headers["Content-MD5"] = b64encode(md5(data, usedforsecurity=False).digest()).decode()
        headers["Content-Length"] = str(len(data))
        reply = self._send("PUT", key, headers, data)
        return reply is not None and "ETag" in reply.headers and not reply.content

    def _send(
        self, method: str, key: str, headers: dict[str, str], body: bytes | None
    ) -> AWSResponse | None:
        assert self._route is not None
        start, region = self._route
        request = AWSRequest(method, url := start + _in_url(key), headers, body)
        try:
            S3SigV4Auth(self._credentials.get_frozen_credentials(), "s3", region).add_auth(request)
            signed: Any = dict(request.headers.items())
            reply: AWSResponse = self._http.send(
                AWSPreparedRequest(method, url, signed, body, method == "GET")
            )
        except Exception:  # Also a failed renewal of credentials, which raises as it likes.
            return None
        if reply.status_code == 200:
            return reply
        reply.raw.close()
        if 400 <= reply.status_code < 500 and reply.status_code not in _ABOUT_THE_OBJECT:
            self._refused.add(method)
        return None

    def _learn(self, request: AWSRequest, **_: object) -> None:
        if "tpf_key" not in request.context:
            return
        signed = _PLAINLY_SIGNED.match(request.headers.get("Authorization", ""))
        url, key = request.url or "", _in_url(request.context["tpf_key"])
        if signed and "?" not in url and url.endswith(f"/{key}"):
            self._route = url.removesuffix(key), signed[1]


def _note_key(params: Mapping[str, Any], context: dict[str, Any], **_: object) -> None:
    context["tpf_key"] = params["Key"]


def _in_url(key: str) -> str:
    return quote(key, safe="/~")
