"""A client of `error_sink.proto`, built at run time so that it suits any protobuf release."""

from collections.abc import Sequence
from typing import Any

import grpc  # type: ignore[import-untyped, unused-ignore]
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from tpf.model.errors import TpfError

_FIELDS = (
    *("id", "kind", "pipeline", "execution_id", "source_key", "step", "error_code"),
    *("error_message", "failed_at", "parent_pipeline", "parent_execution_id"),
)


def _reports_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="error_sink.proto", syntax="proto3")
    report = file.message_type.add(name="ErrorReport")
    for number, name in enumerate(_FIELDS, 1):
        report.field.add(name=name, number=number, type=field.TYPE_STRING)
    file.message_type.add(name="ErrorReports").field.add(
        name="errors", number=1, type_name="ErrorReport", label=field.LABEL_REPEATED
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("ErrorReports"))


_Reports = _reports_class()


def send(url: str, reports: Sequence[dict[str, Any]], timeout: float) -> None:
    """`grpcs://` and `https://` use TLS."""
    scheme, _, address = url.rstrip("/").rpartition("://")
    if scheme in ("grpcs", "https"):
        channel = grpc.secure_channel(address, grpc.ssl_channel_credentials())
    else:
        channel = grpc.insecure_channel(address)
    request = json_format.ParseDict({"errors": list(reports)}, _Reports()).SerializeToString()
    try:
        with channel:
            channel.unary_unary("/tpf.v1.ErrorSink/Report")(request, timeout=timeout)
    except grpc.RpcError as error:
        raise TpfError(f"The error sink answered {error.code().name}. See errorSink.url.") from None
