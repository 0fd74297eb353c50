"""The S3 store, on moto and MinIO, and through faults between it and the server."""

import gzip

import pytest
from botocore.retries.standard import ExponentialBackoff
from pydantic import ValidationError

from tests.support.machine import free_port
from tests.support.s3 import S3Bucket
from tpf.connectors import s3_settings, s3_writes
from tpf.connectors.contract import (
    LARGE,
    PART,
    SMALL,
    StoreContract,
    both_sizes,
    commit,
    entries,
    holds,
    pin,
    put,
    stage,
)
from tpf.connectors.protocol import KeyTaken, Skipped, Version
from tpf.connectors.upload_options import UploadOptions
from tpf.model.errors import NotReady, Outage, PermanentError, VersionGone

SMALL_PARTS = UploadOptions(part_size_bytes=PART)


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(ExponentialBackoff, "delay_amount", lambda self, context: 0)


@pytest.fixture
def store(moto_bucket, s3_proxy):
    store = moto_bucket.store(upload=SMALL_PARTS, endpoint=s3_proxy.endpoint)
    yield store
    store.close()


def error(status, code):
    body = f"<Error><Code>{code}</Code><Message>key AKIAEXAMPLE</Message></Error>".encode()
    return lambda request: request.answer(status, body)


def lose_reply(request):
    request.forward()
    request.hang_up()


class TestContract(StoreContract):
    @pytest.fixture
    def open_store(self, s3_bucket):
        return s3_bucket.store


def test_a_listing_follows_empty_pages_and_asks_nothing_per_key(store, moto_bucket, s3_proxy):
    for key, data in {"b": b"x", "a": b"", "folder/": b""}.items():
        moto_bucket.put(key, data)

    def page(token):
        more = (
            f"<IsTruncated>true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>"
        )
        return lambda request: request.answer(
            200, f"<ListBucketResult>{more}</ListBucketResult>".encode()
        )

    def last_page(request):
        request.path = request.path.replace("continuation-token=2", "")
        request.answer(*request.forward())

    s3_proxy.once("GET", "list-type", page(1))
    s3_proxy.once("GET", "continuation-token=1", page(2))
    s3_proxy.once("GET", "continuation-token=2", last_page)
    a, b, marker = store.list()
    assert [store.identify(entry).size for entry in (a, b)] == [0, 1]
    assert marker == Skipped("folder/", "It is a folder marker.")
    assert len(s3_proxy.requests) == 3


def test_a_listing_and_a_stat_show_one_identity(s3_bucket):
    s3_bucket.client.put_bucket_versioning(
        Bucket=s3_bucket.name, VersioningConfiguration={"Status": "Enabled"}
    )
    s3_bucket.put("a", b"x")
    store = s3_bucket.store()
    assert entries(store) == {"a": store.stat("a")}


def test_a_cold_object_waits_until_it_is_restored(store, moto_bucket):
    moto_bucket.put("cold", b"x", StorageClass="GLACIER")
    moto_bucket.put("warm", b"y")
    cold = entries(store)["cold"]
    with pytest.raises(NotReady, match="cold storage"):
        store.identify(cold)
    with pytest.raises(NotReady, match="cold storage"):
        list(store.read(Version("cold", 1, 0, cold.etag)))
    assert holds(store, "warm", b"y")
    moto_bucket.client.restore_object(
        Bucket=moto_bucket.name, Key="cold", RestoreRequest={"Days": 1}
    )
    assert list(store.read(store.identify(cold))) == [b"x"]


def test_content_encoding_is_left_raw(s3_bucket):
    packed = gzip.compress(SMALL)
    s3_bucket.put("a.csv.gz", packed, ContentEncoding="gzip")
    assert holds(s3_bucket.store(), "a.csv.gz", packed)


def test_a_read_that_is_cut_off_goes_on_where_it_was(store, s3_proxy):
    put(store, "a", LARGE)

    def cut(request):
        status, body, headers = request.forward()
        request.answer(status, body[:1_500_000], headers)
        request.hang_up()

    s3_proxy.once("GET", "/a", cut)
    assert holds(store, "a", LARGE)


def test_a_read_is_pinned_also_where_the_condition_is_ignored(store, s3_proxy):
    version = put(store, "a", b"one")
    put(store, "a", b"two")

    def unconditional(request):
        del request.headers["If-Match"]
        request.answer(*request.forward())

    s3_proxy.once("GET", "/a", unconditional)
    with pytest.raises(VersionGone):
        next(store.read(version))


def test_a_small_object_takes_one_request_with_no_checksum_trailer(store, s3_proxy, moto_bucket):
    upload = store.stage("a", "worker", "text/csv", print)
    upload.write(SMALL)
    staged = upload.finish({"rows": "1", "by": "Café\n", "huge": "x" * 3000})
    assert commit(store, staged) is None
    (request,) = s3_proxy.requests
    assert request.body == SMALL
    assert not [name for name in request.headers if "checksum" in name.lower()]
    head = moto_bucket.client.head_object(Bucket=moto_bucket.name, Key="a")
    del head["Metadata"]["tpf-write"]
    assert (head["ContentType"], head["Metadata"]) == (
        "text/csv",
        {"rows": "1", "by": "Caf%C3%A9%0A"},
    )


def test_a_large_objects_metadata_becomes_tags(store, moto_bucket):
    put(store, "a", LARGE)
    tags = moto_bucket.client.get_object_tagging(Bucket=moto_bucket.name, Key="a")["TagSet"]
    assert tags == [{"Key": "rows", "Value": "1"}]


@both_sizes
@pytest.mark.parametrize(
    "fault",
    [
        error(503, "SlowDown"),
        error(200, "InternalError"),
        error(409, "ConditionalRequestConflict"),
        lose_reply,
    ],
    ids=["503", "error-in-200", "409", "lost-reply"],
)
def test_a_commit_gets_past_a_fault_with_one_object(store, moto_bucket, s3_proxy, fault, data):
    moto_bucket.client.put_bucket_versioning(
        Bucket=moto_bucket.name, VersioningConfiguration={"Status": "Enabled"}
    )
    staged = stage(store, "a", data)
    s3_proxy.once("POST" if staged.handle else "PUT", "/a", fault)
    assert commit(store, staged) is None
    assert holds(store, "a", data)
    assert len(moto_bucket.client.list_object_versions(Bucket=moto_bucket.name)["Versions"]) == 1
    assert moto_bucket.open_uploads() == []


def test_an_upload_whose_beginning_went_unanswered_is_swept(store, moto_bucket, s3_proxy):
    notes = []
    s3_proxy.once("POST", "/a", error(503, "SlowDown"))
    s3_proxy.once("POST", "/a", lose_reply)
    with pytest.raises(Outage):
        store.stage("a", "worker", None, notes.append).write(bytes(SMALL_PARTS.part_size_bytes))
    assert len(moto_bucket.open_uploads()) == 1
    store.sweep("worker", notes, ())
    assert moto_bucket.open_uploads() == []


@both_sizes
def test_a_rivals_object_is_not_taken_for_our_lost_write(store, moto_bucket, s3_proxy, data):
    staged = stage(store, "a", data)

    def rival_wins(request):
        moto_bucket.put("a", b"theirs")
        request.hang_up()

    s3_proxy.once("POST" if staged.handle else "PUT", "/a", rival_wins)
    assert isinstance(commit(store, staged), KeyTaken)
    assert moto_bucket.get("a") == b"theirs"


def test_a_version_that_lands_just_before_the_delete_survives(store, moto_bucket, s3_proxy):
    version = put(store, "a", b"one")

    def land_first(request):
        moto_bucket.put("a", b"two")
        request.answer(*request.forward())

    s3_proxy.once("DELETE", "/a", land_first)
    with pytest.raises(VersionGone):
        store.delete(version)
    assert moto_bucket.get("a") == b"two"


@pytest.mark.parametrize("notes_stored", [1, 2], ids=["before-recording-the-id", "after-a-part"])
def test_a_sweep_aborts_only_our_upload(s3_bucket, notes_stored):
    store = s3_bucket.store(upload=SMALL_PARTS)
    theirs = s3_bucket.client.create_multipart_upload(Bucket=s3_bucket.name, Key="a")["UploadId"]
    notes = []

    def record(note):
        if len(notes) == notes_stored:
            raise SystemExit
        notes.append(note)

    upload = store.stage("a", "dead", None, record)
    try:
        upload.write(LARGE)
        upload.finish({})
    except SystemExit:
        pass
    retry = stage(store, "a", LARGE)
    assert len(s3_bucket.open_uploads("a")) == 3
    store.sweep("dead", notes, ())
    assert commit(store, retry) is None
    assert s3_bucket.open_uploads("a") == [theirs]


def test_an_abort_leaves_no_open_upload(s3_bucket):
    upload = s3_bucket.store(upload=SMALL_PARTS).stage("a", "worker", None, [].append)
    upload.write(LARGE)
    assert len(s3_bucket.open_uploads("a")) == 1
    upload.abort()
    assert s3_bucket.open_uploads("a") == []


def test_a_huge_object_is_copied_in_parts(s3_bucket, monkeypatch):
    monkeypatch.setattr(s3_writes, "LARGEST_SINGLE_COPY", PART)
    monkeypatch.setattr(s3_writes, "COPY_PART", PART)
    s3_bucket.put("a", LARGE, ContentType="text/csv", Metadata={"by": "sender"})
    s3_bucket.client.create_multipart_upload(Bucket=s3_bucket.name, Key="b")
    store = s3_bucket.store()
    store.copy(pin(store, "a"), "b")
    head = s3_bucket.client.head_object(Bucket=s3_bucket.name, Key="b")
    assert head["ETag"].endswith('-2"')
    assert (head["ContentType"], head["Metadata"]["by"]) == ("text/csv", "sender")
    assert holds(store, "b", LARGE)
    assert s3_bucket.open_uploads("b") == []


def test_a_probe_reports_a_store_that_ignores_conditions(store, s3_proxy):
    def unconditional(request):
        del request.headers["If-Match"], request.headers["If-None-Match"]
        request.answer(*request.forward())

    for _ in range(3):
        s3_proxy.once("PUT", "probe", unconditional)
    warnings = store.probe(write=True)
    assert ["ignores conditional writes" in warning for warning in warnings] == [True, True]
    assert entries(store) == {}


def test_a_missing_bucket_is_an_outage_and_never_a_missing_object(s3_bucket):
    store = S3Bucket("absent", s3_bucket.endpoint).store()
    for call in (
        lambda: list(store.list()),
        lambda: store.stat("a"),
        lambda: list(store.read(Version("a", 1, 0, "0"))),
        lambda: store.delete(Version("a", 1, 0, "0")),
        lambda: store.probe(write=True),
    ):
        with pytest.raises(Outage, match='bucket "absent" does not exist'):
            call()


def test_wrong_credentials_give_one_line_and_no_secret(minio_bucket, monkeypatch):
    monkeypatch.setenv("ID", "AKIAEXAMPLE")
    monkeypatch.setenv("SECRET", "wrong-secret")
    store = minio_bucket.store(accessKeyIdEnv="ID", secretAccessKeyEnv="SECRET")
    with pytest.raises(Outage) as raised:
        store.probe(write=False)
    assert str(raised.value) == (
        f'S3 refused the credentials for "{minio_bucket.name}" (InvalidAccessKeyId). Check them.'
    )


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        ("AccessDenied", NotReady, "denies reading"),
        ("SignatureDoesNotMatch", Outage, "refused the credentials"),
        ("KeyTooLongError", PermanentError, "refuses the key"),
        ("Unheard", Outage, "answered Unheard"),
    ],
)
def test_the_servers_own_words_are_not_passed_on(store, s3_proxy, code, kind, words):
    s3_proxy.once("GET", "/a", error(403, code))
    with pytest.raises(kind, match=words) as raised:
        list(store.read(Version("a", 1, 0, "0")))
    assert "AKIA" not in str(raised.value)


def test_an_unreachable_server_or_an_unset_variable_is_named():
    nowhere = S3Bucket("any", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(Outage, match=r"Cannot reach S3 at 127\.0\.0\.1:"):
        nowhere.store().stat("a")
    with pytest.raises(Outage, match="is not set"):
        nowhere.store(accessKeyIdEnv="UNSET", secretAccessKeyEnv="UNSET").stat("a")


def test_a_location_cannot_set_an_endpoint_nor_an_endpoint_hold_a_password():
    with pytest.raises(ValidationError, match="endpoint"):
        s3_settings.Location(bucket="any", endpoint="http://127.0.0.1")
    with pytest.raises(ValidationError, match="no credentials") as raised:
        s3_settings.Config(endpoint="http://name:password@127.0.0.1")
    assert "password" not in str(raised.value)
