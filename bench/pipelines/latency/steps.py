"""The step of workload E."""


def upper(content: bytes) -> bytes:
    return content.upper()
