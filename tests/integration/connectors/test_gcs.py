"""What is particular to Google Cloud Storage."""

import json
import re
import traceback
from urllib.parse import unquote

import pytest

from tests.support.remote import DATA, inherited, pinned, staged_in
from tpf.connectors.protocol import StagingGone
from tpf.model.errors import Outage

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def proxy(gcs, proxy_to):
    return proxy_to(gcs.config["endpoint"])


@pytest.fixture
def service_account(proxy):
    """A key whose sign-in service is the proxy."""
    import asyncssh

    key = asyncssh.generate_private_key("ssh-rsa").export_private_key("pkcs8-pem").decode()
    email, sign_in = "loader@example.invalid", f"{proxy.endpoint}/token"
    return json.dumps({"client_email": email, "private_key": key, "token_uri": sign_in})


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """With real-looking credentials, the library may look things up at Google."""
    import requests

    real = requests.adapters.HTTPAdapter.send

    def send(adapter, request, **options):
        if not request.url.startswith("http://127.0.0.1:"):
            raise requests.ConnectionError(request.url)
        return real(adapter, request, **options)

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)


@pytest.mark.parametrize("way", ["credentialsFile", "credentialsEnv", "default"])
def test_each_way_signs_requests(gcs, proxy, service_account, tmp_path, monkeypatch, way):
    from google.oauth2.credentials import Credentials

    def answer(request):
        if request.path == "/token":
            return 200, JSON, b'{"access_token": "granted", "expires_in": 3600}'
        signed.add(request.headers["authorization"])
        return proxy.forward(request)

    signed, proxy.answer = set(), answer
    (tmp_path / "key.json").write_text(service_account)
    monkeypatch.setenv("KEY", service_account)
    monkeypatch.setattr("google.auth.default", lambda scopes: (Credentials("ambient"), None))
    config = {"credentialsFile": str(tmp_path / "key.json"), "credentialsEnv": "KEY"}
    store = gcs.open(endpoint=proxy.endpoint, anonymous=None, **{way: config.get(way)})
    assert list(store.list()) == []
    assert signed == {"Bearer ambient" if way == "default" else "Bearer granted"}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("revoked", "refused the credentials"), ("cut short", "not a service account's JSON key")],
)
def test_a_bad_key_is_named_and_not_shown(gcs, proxy, service_account, monkeypatch, fault, cause):
    proxy.answer = lambda request: (400, JSON, b'{"error": "invalid_grant"}')
    monkeypatch.setenv("KEY", service_account if fault == "revoked" else service_account[:-9])
    with pytest.raises(Outage, match=cause) as caught:
        gcs.open(endpoint=proxy.endpoint, anonymous=None, credentialsEnv="KEY").stat("a")
    assert "PRIVATE" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_with_no_credentials_anywhere_the_settings_are_named(gcs, monkeypatch):
    from google.auth.exceptions import DefaultCredentialsError

    def none(scopes):
        raise DefaultCredentialsError

    monkeypatch.setattr("google.auth.default", none)
    with pytest.raises(Outage, match="Set credentialsFile or credentialsEnv"):
        gcs.open(anonymous=None).stat("a")


def test_the_same_bytes_written_again_are_a_new_generation(gcs):
    store = gcs.open()
    gcs.put("a.csv", b"1")
    first = pinned(store, "a.csv")
    gcs.put("a.csv", b"1")
    assert pinned(store, "a.csv").etag != first.etag


def test_a_move_uses_the_upload_up_even_if_its_worker_then_dies(gcs, proxy):
    def answer(request):
        """The emulator has no move."""
        if move := re.search(r"/o/(.*)/moveTo/o/(.*)\?", request.path):
            source, target = map(unquote, move.groups())
            gcs.bucket.blob(target).rewrite(gcs.bucket.blob(source))
            gcs.remove(source)
            return 200, JSON, b"{}"
        return (403, {}, b"") if request.method == "DELETE" else proxy.forward(request)

    proxy.answer = answer
    dying = gcs.open(endpoint=proxy.endpoint, part_size=100)
    staged = staged_in(dying, "out.csv", metadata={"rows": "3"})
    dying.commit([(staged, None)])
    assert (gcs.get("out.csv"), gcs.describe("out.csv")[1]["rows"]) == (DATA, "3")
    gcs.remove("out.csv")
    assert isinstance(gcs.open().commit([(inherited(staged), None)])[0], StagingGone)
    assert gcs.keys() == []


def test_every_change_to_a_users_object_names_its_generation(gcs, proxy):
    """The emulator enforces few of these, so the requests themselves are looked at."""

    def answer(request):
        if request.method != "GET" and re.search(r"/o/[ab]\?", request.path):
            conditions.append(re.search(r"ifGenerationMatch=(\d+)", request.path)[1])
        return proxy.forward(request)

    conditions, proxy.answer = [], answer
    store = gcs.open(endpoint=proxy.endpoint, part_size=100)
    gcs.put("a", b"1")
    a = pinned(store, "a")
    store.copy(a, "b")
    b = pinned(store, "b")
    assert store.commit([(staged_in(store, "b"), b)]) == [None]
    store.delete(a)
    assert conditions == ["0", b.etag, b.etag, a.etag]
