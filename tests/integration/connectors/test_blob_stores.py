"""GCS and Azure, where they go beyond the contract of every store."""

import gzip
import json
import logging
import re
import traceback
from hashlib import sha256

import pytest

from tests.support.machine import free_port
from tests.support.remote import DATA, delivers, inherited, pinned, staged_in
from tpf.connectors.blob_store import RANGE_BYTES
from tpf.connectors.protocol import Entry, KeyTaken, Skipped, StagingGone
from tpf.model.errors import NotReady, Outage, VersionGone


@pytest.fixture(params=["gcs", "azure"])
def remote(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(remote, proxy_to):
    return proxy_to(remote.config["endpoint"])


def test_editing_metadata_makes_no_new_version(remote):
    remote.put("a.csv", b"one")
    store = remote.open()
    before = pinned(store, "a.csv")
    remote.label("a.csv", seen="yes")
    [entry] = store.list()
    assert (entry.etag, entry.version) == (before.etag, before.version)
    assert b"".join(store.read(before)) == b"one"
    store.delete(before)
    assert remote.keys() == []


def test_gzip_encoded_objects_are_read_and_archived_raw(remote):
    packed = gzip.compress(b"id\n1\n" * 1000)
    remote.put("a.csv.gz", packed, content_encoding="gzip")
    store = remote.open()
    version = pinned(store, "a.csv.gz")
    assert b"".join(store.read(version)) == packed
    store.copy(version, "done/a.csv.gz")
    assert remote.get("done/a.csv.gz") == packed


def test_folder_markers_are_skipped_and_empty_objects_are_not(remote):
    remote.put("in/", b"")
    remote.put("in/empty.csv", b"")
    found = {entry.key: type(entry) for entry in remote.open().list()}
    assert found == {"in/": Skipped, "in/empty.csv": Entry}


def test_a_replacement_in_mid_read_is_never_mixed_in(remote):
    remote.put("big", b"a" * (RANGE_BYTES + 1))
    store = remote.open()
    chunks = store.read(pinned(store, "big"))
    assert next(chunks) == b"a" * RANGE_BYTES
    remote.put("big", b"b" * (RANGE_BYTES + 1))
    with pytest.raises(VersionGone):
        next(chunks)


def test_one_denied_object_waits_and_a_denied_container_is_an_outage(remote, proxy):
    remote.put("a.csv", b"1")
    store = remote.open(endpoint=proxy.endpoint)
    version = pinned(store, "a.csv")
    proxy.answer = lambda r: (403, {}, b"") if "a.csv" in r.path else proxy.forward(r)
    with pytest.raises(NotReady, match="denied"):
        list(store.read(version))
    proxy.answer = lambda request: (403, {}, b"")
    with pytest.raises(Outage, match="refused access"):
        list(store.read(version))


def test_an_empty_page_is_followed(remote, proxy):
    remote.put("a.csv", b"1")
    empty = {
        "gcs": ("application/json", json.dumps({"nextPageToken": "0"})),
        "azure": (
            "application/xml",
            '<EnumerationResults ServiceEndpoint="e" ContainerName="c"><Blobs/>'
            "<NextMarker>0</NextMarker></EnumerationResults>",
        ),
    }
    kind, body = empty[remote.provider]
    proxy.answer = lambda request: (
        proxy.forward(request)
        if re.search("(pageToken|marker)=0", request.path)
        else (200, {"Content-Type": kind}, body.encode())
    )
    assert [entry.key for entry in remote.open(endpoint=proxy.endpoint).list()] == ["a.csv"]


@pytest.mark.parametrize("part_size", [None, 100, 250, 7])
def test_parts_arrive_in_order_with_their_final_metadata(remote, part_size):
    store = remote.open(part_size=part_size)
    staged = staged_in(store, "out/a.csv", metadata={"rows": "3"})
    assert [key for key in remote.keys() if key.startswith("out/")] == []  # noqa: SIM118
    assert list(store.list()) == []
    assert store.commit([(staged, None)]) == [None]
    assert (remote.keys(), remote.get("out/a.csv")) == (["out/a.csv"], DATA)
    content_type, metadata = remote.describe("out/a.csv")
    assert (content_type, metadata["rows"]) == ("text/csv", "3")


def test_parts_of_the_default_size_are_delivered_and_archived(remote, caplog):
    caplog.set_level(logging.DEBUG, "urllib3")
    data, store = DATA * 45_000, remote.open()
    assert store.commit([(staged_in(store, "out.csv", data), None)]) == [None]
    sessions = set(re.findall(r"upload_id=(\w+)", caplog.text))
    assert sessions == ({"REDACTED"} if remote.provider == "gcs" else set())
    store.copy(pinned(store, "out.csv"), "done.csv")
    assert sha256(remote.get("done.csv")).digest() == sha256(data).digest()


@pytest.mark.parametrize("part_size", [None, 100])
@pytest.mark.parametrize("fault", ["busy", "reply lost"])
def test_a_commit_that_stumbles_delivers_one_object(remote, proxy, part_size, fault):
    faults = [fault]

    def answer(request):
        if not (delivers(request) and faults):
            return proxy.forward(request)
        if faults.pop() == "busy":
            return 503, {}, b""
        proxy.forward(request)
        return None

    proxy.answer = answer
    store = remote.open(endpoint=proxy.endpoint, part_size=part_size)
    assert store.commit([(staged_in(store, "out.csv"), None)]) == [None]
    assert (faults, remote.keys(), remote.get("out.csv")) == ([], ["out.csv"], DATA)


def test_a_worker_paused_before_its_last_request_cannot_deliver_again(remote, proxy):
    late = remote.open(endpoint=proxy.endpoint, part_size=100)
    staged, successor = staged_in(late, "out.csv"), []

    def answer(request):
        if delivers(request) and not successor:
            successor.extend(remote.open().commit([(inherited(staged), None)]))
            successor.append(remote.get("out.csv"))
            remote.remove("out.csv")
        return proxy.forward(request)

    proxy.answer = answer
    [outcome] = late.commit([(staged, None)])
    assert successor == [None, DATA]
    assert isinstance(outcome, StagingGone)
    assert remote.keys() == []


def test_a_worker_that_dies_before_clearing_its_parts_has_delivered(remote, proxy):
    proxy.answer = lambda r: (403, {}, b"") if r.method == "DELETE" else proxy.forward(r)
    dying = remote.open(endpoint=proxy.endpoint, part_size=100)
    staged = staged_in(dying, "out.csv")
    dying.commit([(staged, None)])
    [outcome] = remote.open().commit([(inherited(staged), None)])
    assert isinstance(outcome, StagingGone)
    assert (remote.keys(), remote.get("out.csv")) == (["out.csv"], DATA)


def test_a_refused_copy_does_not_pass_for_one_that_was_made(remote, proxy):
    remote.put("a.csv", b"1")
    proxy.answer = lambda request: (412, {}, b"") if delivers(request) else proxy.forward(request)
    store = remote.open(endpoint=proxy.endpoint)
    with pytest.raises(Outage, match="was refused"):
        store.copy(pinned(store, "a.csv"), "out.csv")


def test_two_uploads_to_one_key_do_not_spoil_each_other(remote):
    store = remote.open(part_size=100)
    first, second = staged_in(store, "out.csv", DATA[::-1]), staged_in(store, "out.csv")
    assert store.commit([(first, None)]) == [None]
    assert isinstance(store.commit([(second, None)])[0], KeyTaken)
    assert store.commit([(second, pinned(store, "out.csv"))]) == [None]
    assert (remote.keys(), remote.get("out.csv")) == (["out.csv"], DATA)


def test_a_missing_container_is_an_outage_and_not_a_missing_object(remote):
    remote.put("a.csv", b"1")
    version = pinned(remote.open(), "a.csv")
    store = remote.open(dict.fromkeys(remote.location, "absent"))
    for call in (store.list, lambda: store.read(version), lambda: [store.stat("a.csv")]):
        with pytest.raises(Outage, match=r'^[^\n]*"absent" does not exist[^\n]*$'):
            list(call())


def test_an_unreachable_server_is_one_line(remote):
    store = remote.open(endpoint=f"http://127.0.0.1:{free_port()}/account")
    with pytest.raises(Outage, match=r"^[^\n]* is unreachable[^\n]*$") as caught:
        store.probe(write=False)
    assert "During handling" not in "".join(traceback.format_exception(caught.value))
