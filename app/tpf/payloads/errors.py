"""The ways in which a reference or a returned file is refused."""

from tpf.model.errors import PermanentError


class PayloadChanged(PermanentError):
    """The bytes that a reference names are no longer there."""

    code = "PAYLOAD_CHANGED"
    input: tuple[str, str | None] | None = None
    """For an object of the pipeline's source: its key and etag."""


class BindingChanged(PermanentError):
    """The pipeline no longer reaches the store in which the reference was made."""

    code = "BINDING_CHANGED"


class ReferenceRefused(PermanentError):
    """The reference points outside what the pipeline declares."""

    code = "REFERENCE_REFUSED"


class OutsideWorkspace(PermanentError):
    code = "OUTSIDE_WORKSPACE"


def check_size(what: str, size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise PermanentError(
            f"{what} is {size:,} bytes, over the limit of {limit:,}. Raise maxBytes.",
            code="TOO_LARGE",
        )
