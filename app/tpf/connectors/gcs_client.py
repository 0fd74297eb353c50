"""The client of Google Cloud Storage: its credentials, and its errors as ours."""

import json
from pathlib import Path
from typing import Any

import google.auth
import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError
from google.auth import exceptions as auth_errors
from google.auth.credentials import AnonymousCredentials
from google.auth.transport.requests import AuthorizedSession
from google.cloud.storage import Client  # type: ignore[import-untyped]
from google.cloud.storage.exceptions import (  # type: ignore[import-untyped]
    DataCorruption,
    InvalidResponse,
)
from google.oauth2.service_account import Credentials

from tpf.connectors.blob_store import (
    CONNECTIONS,
    RETRIED_STATUSES,
    Denied,
    Missing,
    Transient,
    Unmet,
)
from tpf.connectors.gcs_settings import Config
from tpf.connectors.secret import read_secret
from tpf.model.errors import NotReady, Outage, PermanentError

_SCOPES = ["https://www.googleapis.com/auth/devstorage.read_write"]


def connect(config: Config, base: Path) -> Client:
    credentials = _credentials(config, base)
    session = AuthorizedSession(credentials, refresh_timeout=config.timeout)  # type: ignore[no-untyped-call]
    session.mount(config.endpoint, requests.adapters.HTTPAdapter(pool_maxsize=CONNECTIONS))
    options = {"api_endpoint": config.endpoint.rstrip("/")}
    return Client(project=None, credentials=credentials, _http=session, client_options=options)


def _credentials(config: Config, base: Path) -> Any:
    if config.anonymous:
        return AnonymousCredentials()  # type: ignore[no-untyped-call]
    key = read_secret(config, "credentials", base)
    if key is None:
        return google.auth.default(scopes=_SCOPES)[0]
    try:
        return Credentials.from_service_account_info(json.loads(key), scopes=_SCOPES)  # type: ignore[no-untyped-call]
    except (ValueError, TypeError, AttributeError):
        pass  # The error holds the key's text.
    raise Outage("The GCS credentials are not a service account's JSON key.")


def translate(error: Exception, where: str) -> Exception:
    """The client's own messages are left out: they can hold the URL of an upload session."""
    if isinstance(error, auth_errors.DefaultCredentialsError):
        return Outage(f"No credentials for {where}. Set credentialsFile or credentialsEnv.")
    if isinstance(error, auth_errors.RefreshError):
        return Outage(f"Google refused the credentials for {where}. Check that the key is active.")
    if isinstance(error, auth_errors.TransportError):
        return Transient(f"Cannot reach Google's sign-in service for {where}.")
    if isinstance(error, requests.RequestException | urllib3.exceptions.HTTPError | DataCorruption):
        return Transient(f"{where} is unreachable ({type(error).__name__}).")
    if isinstance(error, GoogleAPICallError):
        status = error.code
    elif isinstance(error, InvalidResponse):
        status = error.response.status_code
    else:
        return error
    if status == 404:
        return Missing(f"Not found in {where}.")
    if status in (412, 416):
        return Unmet(f"An object in {where} has changed.")
    if status in (401, 403):
        return Denied(f"{where} refused access (HTTP {status}). Check the credentials and roles.")
    if status == 400 and "customer-supplied" in str(error):
        return NotReady("The object is encrypted with a customer-supplied key.")
    if status == 400:
        return PermanentError(f"{where} refused the key or its metadata as invalid (HTTP 400).")
    return (Transient if status in RETRIED_STATUSES else Outage)(f"{where} answered HTTP {status}.")
