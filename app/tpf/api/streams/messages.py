"""The messages of orchestrator.proto, built at run time so that they suit any protobuf release."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_REPEATED: dict[str, Any] = {"label": _Field.LABEL_REPEATED}
_TEXT, _BYTES, _NUMBER, _FLAG = (
    {"type": kind}
    for kind in (_Field.TYPE_STRING, _Field.TYPE_BYTES, _Field.TYPE_UINT64, _Field.TYPE_BOOL)
)
# Text and bytes are alike on the wire. As bytes, JSON is not decoded only to be encoded again.
_MESSAGES: dict[str, dict[str, dict[str, Any]]] = {
    "Input": {"json": _BYTES, "idempotency_key": _TEXT},
    "Inputs": {"inputs": {"type_name": "Input", **_REPEATED}},
    "Event": {
        "event": _TEXT,
        "line": _NUMBER,
        "execution_id": _TEXT,
        "duplicate": _FLAG,
        "items": _BYTES | _REPEATED,
        "more": _FLAG,
        "count": _NUMBER,
        "code": _TEXT,
        "message": _TEXT,
    },
    "Events": {"events": {"type_name": "Event", **_REPEATED}},
}


def _classes(*names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="orchestrator.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field, kind) in enumerate(fields.items(), 1):
            message.field.add(name=field, number=number, **kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


Inputs, Events = _classes("Inputs", "Events")
