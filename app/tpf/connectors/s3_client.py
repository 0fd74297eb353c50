"""Sends requests to one bucket, and turns their failures into one line with no secret."""

import os
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import boto3
import botocore.config
import botocore.session
from botocore import exceptions
from botocore.loaders import create_loader
from botocore.utils import parse_timestamp

from tpf.connectors.s3_settings import Config, Location
from tpf.model.errors import Outage, PermanentError, TpfError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

Answer = dict[str, Any]

NO_OBJECT = ("NoSuchKey", "NoSuchVersion", "404")
MISMATCH = ("PreconditionFailed", "412", *NO_OBJECT)

_MODELS = create_loader()
"""Shared, since reading them takes a tenth of a second."""
_CONFLICT_ATTEMPTS = 5
_SMALL_BODY = 64 * 1024
_NOT_TAKEN = (301, 307, 400, 429, 503)
"""Another region, or too many requests."""
_BAD_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken")
_WRONG_REGION = ("PermanentRedirect", "AuthorizationHeaderMalformed", "301")
_BAD_KEY = ("KeyTooLongError", "XMinioInvalidObjectName", "XMinioInvalidResourceName", "InvalidURI")


class Refused(Exception):
    """An error answer that the caller said it would handle."""

    def __init__(self, code: str, *, repeated: bool) -> None:
        self.code = code
        self.repeated = repeated
        """The request went out more than once, so an earlier one may have landed."""


def _parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)  # The default parser is most of a listing's time.
    except ValueError:
        return parse_timestamp(text)


def _send_small_body_at_once(request: Any, **_: object) -> None:
    if int(request.headers.get("Content-Length", _SMALL_BODY)) < _SMALL_BODY:
        request.headers.pop("Expect", None)


def _begin_once(response: Any, **_: object) -> bool | None:
    """Only a refusal is repeated. An upload whose answer was lost would stay open unrecorded,
    whereas after a failure the sweep finds it."""
    return None if response is not None and response[0].status_code in _NOT_TAKEN else False


def _secret(variable: str | None) -> str | None:
    if variable is None:
        return None
    if value := os.environ.get(variable, "").strip():
        return value
    # The name is left out, in case it is the secret itself, pasted in by mistake.
    raise Outage(
        "An S3 credential is missing: a variable named by accessKeyIdEnv, secretAccessKeyEnv "
        "or sessionTokenEnv is not set."
    )


class Bucket:
    def __init__(self, location: Location, config: Config, connections: int) -> None:
        self.name = location.bucket
        self._region = location.region or config.region
        self._config = config
        self._connections = connections
        self._connecting = threading.Lock()
        self._client: S3Client | None = None
        self._seen = False

    def address(self, key: str) -> str:
        return f"s3://{self.name}/{key}"

    def call(self, operation: str, *handled: str, **parameters: Any) -> Answer:
        """Raises `Refused` for the error codes in `handled`.

        botocore itself repeats a request after a 5xx, an error inside a 200, or a lost connection.
        """
        for attempt in range(_CONFLICT_ATTEMPTS):
            try:
                with self._explained(operation, parameters.get("Key", ""), handled):
                    answer: Answer = getattr(self._connect(), operation)(
                        Bucket=self.name, **parameters
                    )
                    return answer
            except Refused as refusal:
                if refusal.code != "ConditionalRequestConflict":
                    raise
            time.sleep(random.uniform(0, 0.05 * 2**attempt))
        raise Outage(f"Other writers keep changing {self.address(parameters['Key'])}.")

    def pages(self, operation: str, *handled: str, **parameters: Any) -> Iterator[Answer]:
        with self._explained(operation, "", handled):
            client: Any = self._connect()
            yield from client.get_paginator(operation).paginate(Bucket=self.name, **parameters)

    def head(self, key: str) -> Answer | None:
        try:
            return self.call("head_object", *NO_OBJECT, Key=key)
        except Refused:
            # An answer to HEAD has no body, so a missing bucket looks like a missing key.
            if not self._seen:
                self.call("list_objects_v2", Prefix=key, MaxKeys=1)
                self._seen = True
            return None

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _connect(self) -> "S3Client":
        with self._connecting:
            self._client = self._client or self._new_client()
            return self._client

    def _new_client(self) -> "S3Client":
        config = self._config
        core = botocore.session.get_session()
        core.register_component("data_loader", _MODELS)
        core.get_component("response_parser_factory").set_parser_defaults(
            timestamp_parser=_parse_time
        )
        session = boto3.Session(
            _secret(config.access_key_id_env),
            _secret(config.secret_access_key_env),
            _secret(config.session_token_env),
            self._region,
            core,
            config.profile,
        )
        options = botocore.config.Config(
            connect_timeout=10,
            read_timeout=60,
            retries={"mode": "standard"},
            max_pool_connections=self._connections,
            s3=None
            if config.path_style is None
            else {"addressing_style": "path" if config.path_style else "virtual"},
        )
        try:
            client = session.client("s3", endpoint_url=config.endpoint, config=options)
        except ValueError:
            raise Outage("The S3 endpoint is not a valid URL. Check AWS_ENDPOINT_URL.") from None
        if ".amazonaws." not in client.meta.endpoint_url:
            # Other stores refuse checksum trailers, or store them as part of the object.
            plain = botocore.config.Config(
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            )
            client = session.client("s3", endpoint_url=config.endpoint, config=options.merge(plain))
        client.meta.events.register("before-send.s3.PutObject", _send_small_body_at_once)
        client.meta.events.register("needs-retry.s3.CreateMultipartUpload", _begin_once)  # type: ignore[arg-type]
        return client

    @contextmanager
    def _explained(self, operation: str, key: str, handled: tuple[str, ...]) -> Iterator[None]:
        # The texts of these errors can quote an access key or a signed request: none is passed on.
        try:
            yield
        except exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            if code in handled or code == "ConditionalRequestConflict":
                retries = error.response.get("ResponseMetadata", {}).get("RetryAttempts")
                raise Refused(code, repeated=bool(retries)) from None
            raise self._refusal(code, operation, key) from None
        except exceptions.BotoCoreError as error:
            raise self._failure(error) from None

    def _refusal(self, code: str, operation: str, key: str) -> TpfError:
        if code == "NoSuchBucket":
            return Outage(
                f'The bucket "{self.name}" does not exist. Create it, or correct location.bucket.'
            )
        if code in _BAD_CREDENTIALS:
            return Outage(f'S3 refused the credentials for "{self.name}" ({code}). Check them.')
        if code in _WRONG_REGION:
            return Outage(f'The bucket "{self.name}" is in another region. Set location.region.')
        if code in _BAD_KEY:
            return PermanentError(f"S3 refuses the key {key[:300]!r} ({code}).", code="INVALID_KEY")
        if code in ("AccessDenied", "403"):
            return Outage(
                f"S3 denied {operation} on {self.address(key)}. "
                "Check the credentials and what they permit."
            )
        return Outage(f"S3 answered {code} to {operation} on {self.address(key)}.")

    def _failure(self, error: exceptions.BotoCoreError) -> Outage:
        kind = type(error).__name__
        if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
            return Outage(
                "There are no S3 credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or name a profile in the connector's config."
            )
        if isinstance(error, exceptions.ParamValidationError):
            return Outage(f'"{self.name}" is not a valid bucket name, or a key is empty.')
        if self._client is None:
            return Outage(f"The AWS settings cannot be used ({kind}). Check profile and region.")
        host = urlsplit(self._client.meta.endpoint_url).netloc.rpartition("@")[2]
        return Outage(f"Cannot reach S3 at {host} ({kind}).")
