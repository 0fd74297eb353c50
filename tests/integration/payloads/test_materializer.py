"""What a reference may reach, and what happens when its store or its bytes have changed."""

import os
import time
from hashlib import sha256

import pytest

from tpf import PayloadRef
from tpf.connectors.protocol import Version
from tpf.model.errors import PermanentError
from tpf.payloads.materializer import Materializer
from tpf.pipeline.compiler import compile_pipelines
from tpf.runtime.registration import store_of

LOCAL = """
appName: reach
sources:
  docs: {provider: filesystem, location: {root: ./data, prefix: in/}}
input: {from: docs}
publish:
  docs: {provider: filesystem, location: {root: ./out, prefix: in/}}
output: {to: docs}
repository: {provider: filesystem, filesystem: {root: ./repository}, verifyChecksum: true}
"""
REMOTE = """
appName: reach
connectors:
  store: {{provider: s3, config: {{endpoint: "{endpoint}"{more}}}}}
sources:
  docs: {{provider: s3, binding: store, location: {{bucket: {bucket}, prefix: in/}}}}
input: {{from: docs}}
"""


def materializer(folder, text):
    (folder / "pipeline.yaml").write_text(text)
    [plan] = compile_pipelines([folder / "pipeline.yaml"])
    return Materializer(plan, lambda name: store_of(plan, plan.config.sources[name]))


def refusal(reader, reference, max_bytes=100):
    with pytest.raises(PermanentError) as caught:
        reader.read(reference, max_bytes)
    return caught.value.code


@pytest.fixture
def local(tmp_path):
    folder = tmp_path / "project"
    for name in ("data/in/a", "data/private", "data/in/.env", "data/in/.tpf-x", "secret"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"abc")
    reader = materializer(folder, LOCAL)
    version = Version("in/a", 3, 0, sha256(b"abc").hexdigest())
    return folder, reader, reader.reference("docs", version, None)


def test_a_reference_survives_a_moved_project(local, tmp_path):
    folder, _, reference = local
    assert str(folder).encode() not in reference.encode()
    moved = folder.rename(tmp_path / "elsewhere")
    assert materializer(moved, LOCAL).read(PayloadRef.decode(reference.encode()), 3) == b"abc"
    assert (
        refusal(materializer(moved, LOCAL.replace("docs", "new")), reference) == "BINDING_CHANGED"
    )


def test_a_source_and_a_target_may_share_a_name(local):
    folder, reader, reference = local
    (folder / "out/in").mkdir(parents=True)
    (folder / "out/in/a").write_bytes(b"ABC")
    published = reader.published("docs", "in/a", sha256(b"ABC").hexdigest(), 3, None)
    assert [reader.read(each, 3) for each in (reference, published)] == [b"abc", b"ABC"]


@pytest.mark.parametrize(
    "key",
    [
        "private",
        "in/../private",
        "in/../../secret",
        "in/.env",
        "in/.tpf-x",
        "in/to-private",
        "in/to-secret",
        "in/to-staging",
        "in/up/private",
        "in/a\0",
    ],
)
def test_a_reference_reaches_nothing_beyond_the_prefix(local, key):
    folder, reader, reference = local
    links = {"to-private": "../private", "to-secret": "../../secret", "to-staging": ".tpf-x"}
    for name, target in (links | {"up": ".."}).items():
        (folder / "data/in" / name).symlink_to(target)
    assert refusal(reader, reference.model_copy(update={"key": key})) == "REFERENCE_REFUSED"


def test_a_forged_container_or_repository_key_is_refused(local):
    folder, reader, reference = local
    forged = reference.model_copy(update={"container": str(folder), "key": "secret"})
    assert refusal(reader, forged) == "BINDING_CHANGED"
    reader.repository.put(b"abc", "text/plain", "string")
    (folder / "repository/.tpf-x").write_bytes(b"abc")
    for key in ("../secret", str(folder / "secret"), ".tpf-x"):
        bare = PayloadRef(provider="filesystem", container=str(folder), key=key)
        assert refusal(reader, bare) in ("REFERENCE_REFUSED", "INVALID_KEY")


def test_declared_and_actual_sizes_are_limited(local):
    _, reader, reference = local
    assert refusal(reader, reference, 2) == "TOO_LARGE"
    unsized = reference.model_copy(update={"size_bytes": 0, "checksum": None})
    assert refusal(reader, unsized, 2) == "TOO_LARGE"
    assert reader.read(unsized, 3) == b"abc"
    stored = reader.repository.put(b"abc", "text/plain", "string")
    assert refusal(reader, stored.model_copy(update={"size_bytes": 1}), 2) == "TOO_LARGE"


def test_verify_checksum_can_be_turned_off(local):
    folder, reader, _ = local
    stored = reader.repository.put(b"abc", "text/plain", "string")
    (folder / "repository" / stored.key).write_bytes(b"xyz")
    assert refusal(reader, stored) == "PAYLOAD_CHANGED"
    assert materializer(folder, LOCAL.replace("true", "false")).read(stored, 3) == b"xyz"


def test_storing_a_payload_again_renews_its_age(local):
    folder, reader, _ = local
    file = folder / "repository" / reader.repository.put(b"abc", "text/plain", "string").key
    week_ago = time.time() - 7 * 86400
    os.utime(file, (week_ago, week_ago))
    reader.repository.put(b"abc", "text/plain", "string")
    assert file.stat().st_mtime > week_ago + 86400


def test_an_s3_binding_may_change_its_credentials_only(
    tmp_path, moto_bucket, s3_proxy, monkeypatch
):
    def reader(endpoint=s3_proxy.endpoint, bucket=moto_bucket.name, more=""):
        return materializer(tmp_path, REMOTE.format(endpoint=endpoint, bucket=bucket, more=more))

    moto_bucket.put("in/a", b"abc")
    moto_bucket.put("private", b"abc")
    store = moto_bucket.store()
    reference = reader().reference("docs", store.identify(store.stat("in/a")), None)

    assert refusal(reader(bucket="another"), reference) == "BINDING_CHANGED"
    assert refusal(reader(endpoint=moto_bucket.endpoint), reference) == "BINDING_CHANGED"
    for key in ("private", "in/../private"):
        assert refusal(reader(), reference.model_copy(update={"key": key})) == "REFERENCE_REFUSED"
    assert s3_proxy.requests == []

    monkeypatch.setenv("NEW_KEY", "rotated")
    rotated = reader(more=", accessKeyIdEnv: NEW_KEY, secretAccessKeyEnv: NEW_KEY")
    assert rotated.read(reference, 3) == b"abc"
    moto_bucket.put("in/a", b"xyz")
    assert refusal(rotated, reference) == "PAYLOAD_CHANGED"
