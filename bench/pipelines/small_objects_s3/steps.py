"""The step of workload A."""


def upper(content: bytes) -> bytes:
    return content.upper()
