"""The client of Azure Blob Storage: its credentials, and its errors as ours."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import requests
from azure.core.exceptions import AzureError, ClientAuthenticationError
from azure.storage.blob import BlobClient, ContainerClient, generate_blob_sas

from tpf.connectors.azure_settings import Config
from tpf.connectors.blob_store import (
    CONNECT_SECONDS,
    CONNECTIONS,
    RANGE_BYTES,
    RETRIED_STATUSES,
    Denied,
    Missing,
    Transient,
    Unmet,
)
from tpf.connectors.secret import read_secret
from tpf.model.errors import NotReady, Outage, PermanentError

ARCHIVED = "The blob is in the Archive tier. Rehydrate it."
_LARGEST_PUT = 5000 << 20


def connect(config: Config, container: str, base: Path) -> ContainerClient:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=CONNECTIONS))
    options: dict[str, Any] = {
        "session": session,
        "retry_total": 0,
        "connection_timeout": CONNECT_SECONDS,
        "read_timeout": config.timeout,
        "max_single_get_size": RANGE_BYTES,
        "max_single_put_size": _LARGEST_PUT,
    }
    try:
        if (whole := read_secret(config, "connection_string", base)) is not None:
            return ContainerClient.from_connection_string(whole, container, **options)
        url = config.endpoint or f"https://{config.account}.blob.core.windows.net"
        return ContainerClient(url, container, _credential(config, base), **options)
    except ValueError:
        pass  # The error may quote the secret.
    raise Outage(f'The connection string or credentials for Azure "{container}" are malformed.')


def _credential(config: Config, base: Path) -> Any:
    if (token := read_secret(config, "sas_token", base)) is not None:
        if "sig=" not in token or "://" in token:
            raise Outage("The Azure SAS token must be the part of the URL after the `?`.")
        return token.strip()
    if (key := read_secret(config, "account_key", base)) is not None:
        return {"account_name": config.account, "account_key": key.strip()}
    from azure.identity import ManagedIdentityCredential

    return ManagedIdentityCredential(client_id=config.client_id or os.getenv("AZURE_CLIENT_ID"))


def as_source(blob: BlobClient) -> dict[str, Any]:
    """The arguments with which the service itself may read this blob."""
    credential = blob.credential
    if hasattr(credential, "get_token"):
        token = credential.get_token("https://storage.azure.com/.default").token
        return {"source_url": blob.url, "source_authorization": f"Bearer {token}"}
    if not hasattr(credential, "account_key"):
        return {"source_url": blob.url}
    signature = generate_blob_sas(
        credential.account_name,
        blob.container_name,
        blob.blob_name,
        account_key=credential.account_key,
        permission="r",
        expiry=datetime.now(UTC) + timedelta(hours=1),
    )
    return {"source_url": f"{blob.url}?{signature}"}


class CannotCopy(Outage):
    """The service will not fetch the source itself: a firewall, or an emulator."""


def translate(error: Exception, where: str) -> Exception:
    """Only the status and the error code are kept: messages can quote a signed URL."""
    if not isinstance(error, AzureError | requests.RequestException):
        return error
    response = getattr(error, "response", None)
    if response is None or response.status_code < 300:
        if isinstance(error, ClientAuthenticationError):
            return Outage(f"Cannot sign in to {where}. Check the account key or managed identity.")
        return Transient(f"{where} is unreachable ({type(error).__name__}).")
    status = response.status_code
    code = response.headers.get("x-ms-error-code") or f"HTTP {status}"
    if code in ("ContainerNotFound", "ContainerBeingDeleted"):
        return Outage(f"{where} does not exist. Check location.container.")
    if code in ("CannotVerifyCopySource", "APINotImplemented"):
        return CannotCopy(f"{where} cannot copy a blob by itself ({code}).")
    if code in ("BlobArchived", "BlobBeingRehydrated"):
        return NotReady(ARCHIVED)
    if code.startswith("Lease"):
        return NotReady("Another program holds a lease on the blob.")
    if code in ("BlobNotFound", "InvalidBlockList"):
        return Missing(f"Not found in {where}.")
    if status in (412, 416) or code == "BlobAlreadyExists":
        return Unmet(f"A blob in {where} has changed.")
    if status in (401, 403):
        return Denied(f"{where} refused access ({code}). Check the credentials and their rights.")
    if status in (400, 409):
        return PermanentError(f"{where} refused the request ({code}).")
    return (Transient if status in RETRIED_STATUSES else Outage)(f"{where} answered {code}.")
