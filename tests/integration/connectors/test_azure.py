"""What is particular to Azure Blob Storage."""

import base64
import logging
import time
import traceback
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from tests.support.azure import ACCOUNT, KEY
from tests.support.machine import free_port
from tests.support.remote import DATA, Request, delivers, inherited, pinned, staged_in
from tpf.connectors.protocol import Entry, KeyTaken, Skipped, StagingGone
from tpf.model.errors import NotReady, Outage


def with_secret(azure, monkeypatch, setting, secret, **config):
    monkeypatch.setenv("THE_SECRET", secret)
    return azure.open(part_size=100, **{"accountKeyFile": None, setting: "THE_SECRET"} | config)


@pytest.mark.parametrize("way", ["sas", "?sas", "connection string"])
def test_each_secret_can_write_and_read(azure, monkeypatch, way):
    if way == "connection string":
        whole = f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={azure.config['endpoint']}"
        store = with_secret(
            azure, monkeypatch, "connectionStringEnv", whole, account=None, endpoint=None
        )
    else:
        store = with_secret(azure, monkeypatch, "sasTokenEnv", way.replace("sas", azure.sas()))
    assert store.commit([(staged_in(store, "out.csv"), None)]) == [None]
    assert b"".join(store.read(pinned(store, "out.csv"))) == DATA


@pytest.mark.parametrize("fault", ["expired", "unreachable"])
def test_a_sas_token_reaches_no_error_and_no_log(azure, monkeypatch, caplog, fault):
    caplog.set_level(logging.DEBUG)
    token = azure.sas(hours=-1)
    config = {"endpoint": f"http://127.0.0.1:{free_port()}/a"} if fault == "unreachable" else {}
    with pytest.raises(Outage, match=r"^[^\n]*(refused access|unreachable)[^\n]*$") as caught:
        list(with_secret(azure, monkeypatch, "sasTokenEnv", token, **config).list())
    shown = caplog.text + "".join(traceback.format_exception(caught.value))
    [signature] = parse_qs(token)["sig"]
    assert "comp=" in shown
    assert not any(form in shown for form in (signature, quote(signature), quote(signature, "")))
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    ("setting", "secret", "cause"),
    [
        ("accountKeyEnv", base64.b64encode(b"another key").decode(), "refused access"),
        ("accountKeyEnv", "not-base64", "Cannot sign in"),
        ("sasTokenEnv", "not-a-token", "SAS token must be"),
        ("connectionStringEnv", "not-a-connection-string", "malformed"),
    ],
)
def test_a_wrong_secret_is_named_and_not_shown(azure, monkeypatch, setting, secret, cause):
    config = {"account": None, "endpoint": None} if "connection" in setting else {}
    with pytest.raises(Outage, match=cause) as caught:
        with_secret(azure, monkeypatch, setting, secret, **config).stat("a")
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_a_managed_identity_signs_requests_with_its_token(azure, monkeypatch):
    import requests
    from azure.core.credentials import AccessToken

    class Identity:
        def __init__(self, client_id):
            self.client_id = client_id

        def get_token(self, *scopes, **options):
            return AccessToken(f"token-of-{self.client_id}", int(time.time()) + 3600)

    def send(adapter, request, **options):
        sent.add((urlsplit(request.url).netloc, request.headers["Authorization"]))
        raise requests.ConnectionError

    sent = set()
    monkeypatch.setattr("azure.identity.ManagedIdentityCredential", Identity)
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)
    host = f"127.0.0.1:{free_port()}"
    store = azure.open(
        accountKeyFile=None, managedIdentity=True, clientId="app", endpoint=f"https://{host}/a"
    )
    with pytest.raises(Outage):
        store.stat("a")
    assert sent == {(host, "Bearer token-of-app")}


def test_an_archived_blob_waits_and_the_rest_go_on(azure):
    azure.put("cold.csv", b"1")
    azure.put("warm.csv", b"2")
    store, blob = azure.open(), azure.client.get_blob_client("cold.csv")
    admitted = pinned(store, "cold.csv")
    blob.set_standard_blob_tier("Archive")
    cold, warm = store.list()
    with pytest.raises(NotReady, match="Archive tier"):
        store.identify(cold)
    with pytest.raises(NotReady, match="Archive tier"):
        list(store.read(admitted))
    assert b"".join(store.read(store.identify(warm))) == b"2"
    blob.set_standard_blob_tier("Hot")
    assert b"".join(store.read(pinned(store, "cold.csv"))) == b"1"


def test_folders_of_a_hierarchical_namespace_are_skipped(azure):
    azure.client.upload_blob("in", b"", metadata={"hdi_isfolder": "true"})
    azure.put("in/a.csv", b"1")
    assert [type(entry) for entry in azure.open().list()] == [Skipped, Entry]


def test_metadata_is_made_fit_for_headers(azure):
    store = azure.open()
    staged = staged_in(store, "out.csv", metadata={"row-count": "3", "1st": "Zoë\r\nx: y"})
    assert store.commit([(staged, None)]) == [None]
    metadata = azure.describe("out.csv")[1]
    assert (metadata["row_count"], metadata["_1st"]) == ("3", "Zo%C3%AB%0D%0Ax%3A%20y")


def test_an_output_collected_after_its_worker_died_is_not_delivered_again(azure, proxy_to):
    proxy = proxy_to(azure.config["endpoint"])
    proxy.answer = lambda r: (403, {}, b"") if r.method == "DELETE" else proxy.forward(r)
    dying = azure.open(endpoint=proxy.endpoint, part_size=100)
    staged = staged_in(dying, "out.csv")
    dying.commit([(staged, None)])
    azure.remove("out.csv")
    assert isinstance(azure.open().commit([(inherited(staged), None)])[0], StagingGone)
    assert azure.keys() == []


def test_a_key_taken_at_the_last_instant_is_kept_and_so_is_the_staging(azure, proxy_to):
    proxy, rivals = proxy_to(azure.config["endpoint"]), [b"theirs"]

    def answer(request):
        if delivers(request) and rivals:
            azure.put("out.csv", rivals.pop())
        return proxy.forward(request)

    proxy.answer = answer
    store = azure.open(endpoint=proxy.endpoint, part_size=100)
    staged = staged_in(store, "out.csv")
    assert isinstance(store.commit([(staged, None)])[0], KeyTaken)
    assert azure.get("out.csv") == b"theirs"
    assert store.commit([(staged, pinned(store, "out.csv"))]) == [None]
    assert azure.get("out.csv") == DATA


def test_the_service_copies_blocks_itself_where_it_can(azure, proxy_to):
    proxy, copied = proxy_to(azure.config["endpoint"]), []

    def put_block_from_url(request):
        """Azurite lacks this call."""
        if "x-ms-copy-source" not in request.headers:
            assert request.method != "GET" or "comp=list" in request.path
            return proxy.forward(request)
        source, span = urlsplit(request.headers["x-ms-copy-source"]), "x-ms-source-range"
        fetch = Request(
            "GET", f"{source.path}?{source.query}", {"Range": request.headers[span]}, b""
        )
        copied.append(block := proxy.forward(fetch)[2])
        return proxy.forward(Request("PUT", f"{request.path}&{azure.sas()}", {}, block))

    proxy.answer = put_block_from_url
    store = azure.open(endpoint=proxy.endpoint, part_size=100)
    assert store.commit([(staged_in(store, "out.csv"), None)]) == [None]
    assert (len(copied), azure.get("out.csv")) == (3, DATA)
