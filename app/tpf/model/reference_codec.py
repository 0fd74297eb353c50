"""The protobuf form of a reference. Field numbers never change; additions take new ones."""

from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

# Each message's fields, numbered from 1. A map is a repeated entry on the wire; declaring it so
# leaves the order of its keys to us, and not to the library's version.
_MESSAGES = {
    "MetadataEntry": ["optional string key", "optional string value"],
    "ConnectorPayloadOrigin": [
        "string binding_name",
        "string provider_id",
        "string operation_id",
        "string operation_kind",
        "int32 operation_major_version",
        "int32 provider_major_version",
        "bool has_configuration",
        "string configuration_schema_id",
        "int32 configuration_schema_version",
        "string configuration_digest",
        "repeated string connection_references",
    ],
    "PayloadReference": [
        "string provider",
        "string container",
        "string key",
        "string content_type",
        "string codec",
        "string checksum",
        "int64 size_bytes",
        "string version",
        "repeated MetadataEntry metadata",
        "ConnectorPayloadOrigin connector_origin",
    ],
}


def _message_class() -> Any:
    file = FileDescriptorProto(name="payload_ref.proto", syntax="proto3")
    for title, fields in _MESSAGES.items():
        message = file.message_type.add(name=title)
        for number, declaration in enumerate(fields, 1):
            *label, kind, name = declaration.split()
            field = message.field.add(name=name, number=number)
            if kind in _MESSAGES:
                field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
            if label == ["repeated"]:
                field.label = FieldDescriptorProto.LABEL_REPEATED
            elif label:  # A map's entry writes an empty key or value too.
                field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{name}")
    pool: Any = DescriptorPool()
    pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName("PayloadReference"))


_Reference = _message_class()


def to_protobuf(fields: dict[str, Any]) -> bytes:
    entries = sorted(fields.pop("metadata", {}).items())
    message = _Reference(**fields, metadata=[{"key": k, "value": v} for k, v in entries])
    return bytes(message.SerializeToString(deterministic=True))


def from_protobuf(data: bytes) -> dict[str, Any]:
    try:
        message = _Reference.FromString(data)
    except DecodeError:
        raise ValueError("These bytes are not an encoded payload reference.") from None
    metadata = {entry.key: entry.value for entry in message.metadata}
    return json_format.MessageToDict(message) | {"metadata": metadata}
