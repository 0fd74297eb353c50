"""`azure`: an empty container on Azurite."""

import base64
import os
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.machine import free_port, require_program
from tests.support.remote import Remote, serving

ACCOUNT = "testaccount"
KEY = base64.b64encode(b"a key that opens only the emulator").decode()


class Azure(Remote):
    provider = "azure"

    def __init__(self, endpoint, key_file):
        from azure.storage.blob import ContainerClient

        name = f"c-{uuid.uuid4().hex}"
        self.client = ContainerClient(endpoint, name, {"account_name": ACCOUNT, "account_key": KEY})
        self.client.create_container()
        config = {"account": ACCOUNT, "endpoint": endpoint, "accountKeyFile": str(key_file)}
        super().__init__({"container": name}, config)

    def put(self, key, data, content_encoding=None):
        from azure.storage.blob import ContentSettings

        settings = ContentSettings(content_encoding=content_encoding)
        self.client.upload_blob(key, data, overwrite=True, content_settings=settings)

    def get(self, key):
        blob = self.client.get_blob_client(key)
        return blob.download_blob(decompress=False).readall() if blob.exists() else None

    def remove(self, key):
        self.client.delete_blob(key)

    def keys(self):
        return sorted(self.client.list_blob_names())

    def label(self, key, **metadata):
        self.client.get_blob_client(key).set_blob_metadata(metadata)

    def describe(self, key):
        blob = self.client.get_blob_client(key).get_blob_properties()
        return blob.content_settings.content_type, blob.metadata

    def sas(self, permission="racwdl", hours=1):
        from azure.storage.blob import generate_container_sas

        expiry = datetime.now(UTC) + timedelta(hours=hours)
        name = self.client.container_name
        return generate_container_sas(ACCOUNT, name, KEY, permission=permission, expiry=expiry)


@contextmanager
def azurite(folder):
    port = free_port()
    command = [require_program("azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", str(port)]
    command += ["--inMemoryPersistence", "--silent", "--disableTelemetry", "--skipApiVersionCheck"]
    environment = os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with serving(command, port, env=environment, cwd=folder) as server:
        yield f"{server}/{ACCOUNT}"


@pytest.fixture(scope="session")
def azure_endpoint(tmp_path_factory):
    with azurite(tmp_path_factory.mktemp("azurite")) as endpoint:
        yield endpoint


@pytest.fixture
def azure(azure_endpoint, tmp_path_factory):
    key_file = tmp_path_factory.mktemp("azure") / "key"
    key_file.write_text(f"{KEY}\n")
    with Azure(azure_endpoint, key_file) as remote:
        yield remote
