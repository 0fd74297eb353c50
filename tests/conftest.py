"""Loads every module of tests/support/ as a plugin, and keeps the tests off real accounts."""

import os
import pkgutil
from pathlib import Path

import pytest

# The plugins import one another, sometimes before pytest has seen them.
pytest.register_assert_rewrite("tests.support")

pytest_plugins = [
    f"tests.support.{module.name}"
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "support")])
]

for name in [name for name in os.environ if name.startswith(("AWS_", "TPF_"))]:
    if name != "TPF_DATABASE_URL":
        del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)
