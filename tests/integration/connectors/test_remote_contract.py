"""GCS, Azure and SFTP keep the contract of every store."""

import pytest

from tpf.connectors.contract import StoreContract


class TestRemote(StoreContract):
    @pytest.fixture(params=["gcs", "azure", "sftp"])
    def open_store(self, request):
        remote = request.getfixturevalue(request.param)
        return lambda prefix, upload: remote.open({"prefix": prefix}, upload.part_size_bytes)
