"""Finding providers, ours and other packages'."""

import subprocess
import sys
from pathlib import Path

import pytest

from tpf.connectors import registry
from tpf.model.errors import UsageError


def test_settings_load_without_any_client_library():
    script = """
import sys
from tpf.connectors import registry
assert all("prefix" in registry.provider(name).location.model_fields for name in registry.names())
print({"boto3", "asyncssh", "google.cloud.storage", "azure.storage.blob"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"


def test_an_unknown_provider_lists_the_known_ones():
    with pytest.raises(UsageError, match="filesystem, s3, gcs, azure, sftp, stdio"):
        registry.provider("s4")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tpf.connectors.gcs", None)
    with pytest.raises(UsageError, match=r"tpf-pipeline\[gcs\]"):
        registry.open_store("gcs", {"bucket": "any"}, {}, base=Path())


def test_another_package_adds_a_provider_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "vault_provider.py").write_text(
        "from tpf.connectors.filesystem_settings import Config, Location\n"
        "from tpf.connectors.registry import Provider\n"
        "PROVIDER = Provider(Location, Config, 'tpf.connectors.filesystem')\n"
    )
    package = tmp_path / "vault-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: vault\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[tpf.providers]\nvault = vault_provider:PROVIDER\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "vault" in registry.names()
    store = registry.open_store("vault", {"root": "data"}, {}, base=tmp_path)
    assert store.address("a") == str(tmp_path / "data/a")
