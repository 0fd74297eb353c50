"""The settings of GCS, Azure and SFTP leave no room for a secret, or for a key without effect."""

import pytest
from pydantic import ValidationError

from tpf.connectors.registry import provider
from tpf.connectors.secret import read_secret
from tpf.model.errors import Outage

SERVER = {"host": "127.0.0.1", "username": "tpf"}
TRUSTED = SERVER | {"knownHostsFile": "hosts"}


@pytest.mark.parametrize(
    ("name", "config", "cause"),
    [
        ("sftp", SERVER | {"passwordEnv": "P"}, "set one of hostKey, knownHostsFile"),
        ("sftp", TRUSTED, "set privateKeyFile"),
        ("sftp", TRUSTED | {"password": "x"}, "Extra inputs"),
        ("sftp", TRUSTED | {"passwordEnv": "P", "passphraseEnv": "Q"}, "passphrase needs"),
        ("azure", {"account": "acme"}, "set one of sasTokenEnv"),
        ("azure", {"sasTokenEnv": "T"}, "set account"),
        ("azure", {"account": "acme", "sasTokenEnv": "sv=1&sig=x"}, "pattern"),
        ("azure", {"account": "acme", "connectionStringEnv": "C"}, "holds the account"),
        ("azure", {"account": "acme", "sasTokenEnv": "T", "clientId": "x"}, "needs managedId"),
        ("gcs", {"endpoint": "http://127.0.0.1/?key=x"}, "pattern"),
        ("gcs", {"anonymous": True, "credentialsEnv": "K"}, "set only one of"),
    ],
)
def test_wrong_settings_are_refused(name, config, cause):
    with pytest.raises(ValidationError, match=cause):
        provider(name).config.model_validate(config)


def test_a_secrets_file_is_read_as_an_editor_saves_it(tmp_path):
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbf two words \r\n")
    config = provider("sftp").config.model_validate(TRUSTED | {"passwordFile": "password"})
    assert read_secret(config, "password", tmp_path) == " two words "


@pytest.mark.parametrize("setting", ["passwordEnv", "passwordFile"])
def test_a_secret_written_in_place_of_its_name_is_not_repeated(tmp_path, setting):
    config = provider("sftp").config.model_validate(TRUSTED | {setting: "hunter2"})
    with pytest.raises(Outage, match=setting) as caught:
        read_secret(config, "password", tmp_path)
    assert "hunter2" not in str(caught.value)
