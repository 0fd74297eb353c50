"""Settings from the environment, and the choice of the state folder."""

import pickle
from pathlib import Path

import pytest

from tpf.model.errors import UsageError
from tpf.settings import Settings


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.delenv("TPF_DATABASE_URL", raising=False)
    monkeypatch.chdir(tmp_path)

    def make(*folders):
        for folder in folders:
            (tmp_path / folder).mkdir(parents=True)

    return make


def state(*files):
    return Settings.from_environment(*map(Path, files)).state_dir


def test_every_variable_is_read_and_no_secret_is_shown(monkeypatch, tmp_path):
    for name, value in {
        "DATABASE_URL": "postgresql://u:secret@127.0.0.1/d",
        "STATE_DIR": "kept",
        "API_TOKEN": "secret-token\n",
        "PUBLIC_URL": "https://tpf.example.com/base/",
        "LEASE_SECONDS": "1.5",
        "DRAIN_SECONDS": "0",
        "RETENTION": "P2D",
        "LOG_FORMAT": "JSON",
    }.items():
        monkeypatch.setenv(f"TPF_{name}", value)
    settings = Settings.from_environment()
    assert pickle.loads(pickle.dumps(settings)) == Settings(
        database_url="postgresql://u:secret@127.0.0.1/d",
        state_dir=tmp_path / "kept",
        api_token="secret-token",
        public_url="https://tpf.example.com/base",
        lease_seconds=1.5,
        drain_seconds=0,
        retention=172_800,
        log_format="json",
    )
    assert "secret" not in repr(settings)


def test_an_empty_variable_means_the_default(monkeypatch):
    monkeypatch.setenv("TPF_LEASE_SECONDS", "")
    monkeypatch.setenv("TPF_API_TOKEN", " ")
    settings = Settings.from_environment(Path("pipeline.yaml"))
    assert (settings.lease_seconds, settings.drain_seconds, settings.api_token) == (30, 25, None)
    assert settings.retention == 30 * 86400


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("TPF_DATABASE_URL", "mysql://u:secret@127.0.0.1/d"),
        ("TPF_API_TOKEN", "a secret"),
        ("TPF_PUBLIC_URL", "tpf.example.com"),
        ("TPF_PUBLIC_URL", "http://[broken"),
        ("TPF_LEASE_SECONDS", "0"),
        ("TPF_LEASE_SECONDS", "nan"),
        ("TPF_DRAIN_SECONDS", "-1"),
        ("TPF_RETENTION", "a month"),
        ("TPF_RETENTION", "inf"),
        ("TPF_LOG_FORMAT", "xml"),
    ],
)
def test_a_bad_value_names_its_variable(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=variable) as error:
        Settings.from_environment(Path("pipeline.yaml"))
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ([], "repo/flows/.tpf"),
        (["repo/.git"], "repo/.tpf"),
        (["repo/.git", "repo/flows/.tpf"], "repo/flows/.tpf"),
        (["repo/.tpf", "repo/flows/.git"], "repo/.tpf"),
    ],
)
def test_the_current_folder_never_changes_the_state(tree, tmp_path, monkeypatch, folders, expected):
    tree("repo/flows/inbox", "other/.tpf", *folders)
    (tmp_path / "other/link").symlink_to(tmp_path / "repo/flows")
    for folder, file in [
        (".", "repo/flows/p.yaml"),
        ("repo/flows/inbox", "../p.yaml"),
        ("other", "../repo/flows/p.yaml"),
        ("other", "link/p.yaml"),
    ]:
        monkeypatch.chdir(tmp_path / folder)
        assert state(file) == tmp_path / expected


def test_pipelines_run_together_find_that_state_again_alone(tree, tmp_path):
    tree("all/a", "all/b")
    shared = state("all/a/p.yaml", "all/b/p.yaml")
    assert shared == state("all/b/p.yaml", "all/a/p.yaml")
    shared.mkdir()
    assert state("all/a/p.yaml") == state("all/b/p.yaml") == shared


def test_pipelines_with_different_histories_are_not_mixed(tree, monkeypatch):
    tree("a/.tpf", "b/.tpf")
    with pytest.raises(UsageError, match="different state folders"):
        state("a/p.yaml", "b/p.yaml")
    monkeypatch.setenv("TPF_DATABASE_URL", "postgresql://127.0.0.1/d")
    assert state("a/p.yaml", "b/p.yaml") == state("a/p.yaml")


def test_a_command_without_a_pipeline_finds_the_state_or_says_how(tree, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="TPF_STATE_DIR"):
        state()
    tree("demo/.tpf", "demo/inbox")
    assert state() == tmp_path / "demo/.tpf"
    tree("second/.tpf")
    with pytest.raises(UsageError, match=r"(?s)demo/\.tpf.*second/\.tpf"):
        state()
    monkeypatch.chdir("demo/inbox")
    assert state() == tmp_path / "demo/.tpf"
