"""A MinIO server for the workloads that need S3, with credentials made for it."""

import os
import tempfile
from contextlib import contextmanager
from unittest.mock import patch

import boto3

from tests.support.machine import require_program
from tests.support.s3 import minio_server


@contextmanager
def own_credentials():
    """Keeps whatever runs meanwhile off real accounts."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    settings.update(
        AWS_ACCESS_KEY_ID="bench",
        AWS_SECRET_ACCESS_KEY=os.urandom(12).hex(),
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
    )
    with patch.dict(os.environ, settings, clear=True):
        boto3.setup_default_session()  # The last one holds the last server's credentials.
        yield


@contextmanager
def minio(rig):
    """Yields the endpoint, which is also in the environment of whatever starts meanwhile."""
    with (
        own_credentials(),
        tempfile.TemporaryDirectory(dir=rig.folder) as folder,
        minio_server(require_program("minio"), folder) as endpoint,
    ):
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        yield endpoint
