"""The stored forms of a reference."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tpf import PayloadRef

HERE = Path(__file__).parent
FULL = PayloadRef.model_validate_json("""{
    "provider": "s3", "container": "docs", "key": "in/ü.pdf", "contentType": "application/pdf",
    "codec": "raw", "checksum": "abc", "sizeBytes": 5000000000, "version": "v1",
    "metadata": {"z": "", "a": "1"},
    "connectorOrigin": {
        "bindingName": "store", "providerId": "s3.objects", "operationId": "s3",
        "operationKind": "tpf:object-source", "operationMajorVersion": 1, "providerMajorVersion": 2,
        "hasConfiguration": true, "configurationSchemaId": "schema",
        "configurationSchemaVersion": 3, "configurationDigest": "def",
        "connectionReferences": ["two", "one"]}}""")


def protoc(text):
    command = ["-m", "grpc_tools.protoc", "-I.", "--encode=PayloadReference", "payload_ref.proto"]
    return subprocess.check_output([sys.executable, *command], input=text.encode(), cwd=HERE)


def test_published_bytes_keep_their_meaning():
    published = (HERE / "full.bin").read_bytes()
    assert PayloadRef.decode(published) == FULL
    assert FULL.encode() == published


def test_unknown_fields_are_ignored():
    text = (
        (HERE / "full.txtpb").read_text().replace("binding_name", 'added_later: "x" binding_name')
    )
    assert PayloadRef.decode(protoc(text + 'added_later: "y"')) == FULL


def test_a_document_with_no_origin_is_the_repositorys():
    old = PayloadRef.model_validate_json('{"provider": "s3", "key": "k", "metadata": null, "x": 1}')
    assert old.connector_origin is None
    assert PayloadRef.decode(protoc('provider: "s3" key: "k"')) == old


@pytest.mark.parametrize("data", [b"", b"\xff\xff", b"\x1a\x01k", b"\x0a\x02s3", b"\x1a\x01\xff"])
def test_bytes_that_are_no_reference_are_refused(data):
    with pytest.raises(ValueError, match=r"payload reference|provider|key"):
        PayloadRef.decode(data)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.text(min_size=1), st.text(), st.integers(0, 2**63 - 1), st.dictionaries(st.text(), st.text())
)
def test_equal_references_have_one_form(key, version, size, metadata):
    one, other = (
        PayloadRef(provider="s3", key=key, version=version, size_bytes=size, metadata=dict(items))
        for items in (metadata.items(), reversed(metadata.items()))
    )
    assert (one.encode(), one.model_dump_json()) == (other.encode(), other.model_dump_json())
    assert PayloadRef.decode(one.encode()) == one
    assert PayloadRef.model_validate_json(one.model_dump_json()) == one


def test_importing_tpf_does_not_import_protobuf():
    code = "import sys, tpf; print('google.protobuf' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
