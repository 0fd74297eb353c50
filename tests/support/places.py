"""Any store as a place that a test fills, and that a pipeline file names."""

import json

import pytest

from tests.support.toy import write_pipeline


class Folder:
    provider = "filesystem"

    def __init__(self, root):
        self.root, self.location, self.config = root, {"root": str(root)}, {}
        root.mkdir(exist_ok=True)

    def put(self, key, data):
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        (self.root / key).write_bytes(data)

    def get(self, key):
        return (self.root / key).read_bytes()

    def keys(self):
        return sorted(str(p.relative_to(self.root)) for p in self.root.rglob("*") if p.is_file())


class Bucket:
    provider = "s3"

    def __init__(self, bucket, endpoint=None):
        self.bucket, self.location = bucket, {"bucket": bucket.name}
        self.config = {"endpoint": endpoint or bucket.endpoint}
        self.put, self.get, self.keys = bucket.put, bucket.get, bucket.keys


def contents(place, prefix):
    keys = place.keys()
    return {key.removeprefix(prefix): place.get(key) for key in keys if key.startswith(prefix)}


def relocate(document, source, target):
    """Points a pipeline's inbox at `in/` of one place, and its outbox at `out/` of another."""
    document["connectors"] = {}
    for name, section, place in (
        ("in", document["sources"]["inbox"], source),
        ("out", document["publish"]["outbox"], target),
    ):
        document["connectors"][name] = {"provider": place.provider, "config": place.config}
        location = place.location | {"prefix": f"{name}/"}
        section.update(provider=place.provider, binding=name, location=location)
    return json.dumps(document, indent=1)


def write_pipeline_on(project, place, *steps, **settings):
    write_pipeline(project, *steps, **settings)
    document = json.loads(project.read("pipeline.yaml"))
    project.write("pipeline.yaml", relocate(document, place, place))


@pytest.fixture(params=["filesystem", "s3", "gcs", "azure", "sftp"])
def any_place(request, tmp_path):
    if request.param == "filesystem":
        return Folder(tmp_path / "place")
    if request.param == "s3":
        return Bucket(request.getfixturevalue("moto_bucket"))
    return request.getfixturevalue(request.param)
