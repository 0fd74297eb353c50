"""Puts one pipeline file on either kind of store, and looks at what the stores hold."""

import tempfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tpf.payloads import workspace


class Folders:
    """The stores that the file names: folders in the project."""

    def __init__(self, project):
        self.project = project

    def adopt(self):
        pass

    def put(self, path, data):
        self.project.write(path, data)

    def held(self, folder):
        return {k: (self.project / folder / k).read_bytes() for k in self.project.files(folder)}

    def visible(self, folder="outbox"):
        return {k: data for k, data in self.held(folder).items() if not k.startswith(".replaced/")}

    def replaced(self):
        aside = (item for item in self.held("outbox").items() if item[0].startswith(".replaced/"))
        return sorted((key.split("/", 2)[2], data) for key, data in aside)


class Prefixes(Folders):
    """Each folder becomes a prefix of one bucket."""

    def __init__(self, project, bucket):
        super().__init__(project)
        self.bucket = bucket

    def adopt(self):
        """Rewrites pipeline.yaml, and uploads inbox/."""
        file, name, endpoint = (
            self.project / "pipeline.yaml",
            self.bucket.name,
            self.bucket.endpoint,
        )
        config = YAML().load(file)
        config["connectors"] = {"s3": {"provider": "s3", "config": {"endpoint": endpoint}}}
        for section in (*config["sources"].values(), *config.get("publish", {}).values()):
            location = {"bucket": name, "prefix": Path(section["location"]["root"]).name + "/"}
            section.update(provider="s3", binding="s3", location=location)
        if "repository" in config:
            s3 = {"bucket": name, "prefix": "repository/", "endpointOverride": endpoint}
            config["repository"] = {"provider": "s3", "s3": s3 | {"pathStyle": True}}
        YAML().dump(config, file)
        for key, data in super().held("inbox").items():
            self.put(f"inbox/{key}", data)

    def put(self, path, data):
        self.bucket.put(path, data)

    def held(self, folder):
        keys = [key for key in self.bucket.keys() if key.startswith(f"{folder}/")]  # noqa: SIM118
        return {key.partition("/")[2]: self.bucket.get(key) for key in keys}


@pytest.fixture(params=["filesystem", "s3"])
def stores(request, project):
    if request.param == "filesystem":
        return Folders(project)
    return Prefixes(project, request.getfixturevalue("moto_bucket"))


@pytest.fixture
def workspaces(tmp_path, monkeypatch, project):
    """A function that lists the workspaces of this test's process and of its commands."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    project.env["TMPDIR"] = folder
    home = tempfile.mkdtemp(prefix="own-", dir=folder)
    monkeypatch.setattr(workspace, "create", lambda: Path(tempfile.mkdtemp(dir=home)))
    return lambda: [*Path(home).iterdir(), *folder.glob("tpf-work-*/*")]
