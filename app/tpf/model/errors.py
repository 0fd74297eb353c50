"""The errors that decide what becomes of an item, an execution or a command."""

from collections.abc import Iterable
from dataclasses import dataclass


class TpfError(Exception):
    """An error whose message is complete: it is shown as it is, with no traceback."""

    code = "ERROR"

    def __init__(self, message: str = "", *, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class PermanentError(TpfError):
    """Fails the execution at once, since trying again cannot help."""

    code = "PERMANENT_ERROR"


class InvalidData(PermanentError):
    """The input is not what it must be. The message says where, and what would settle it."""

    code = "INVALID_DATA"


class Reject(TpfError):
    """Sets the current item aside with a reason. The execution goes on."""

    code = "REJECTED"


class RetryAfter(TpfError):
    """Tries again after `seconds`, and uses no attempt."""

    code = "RETRY_AFTER"

    def __init__(self, seconds: float, message: str = "") -> None:
        # Checked here, where a bad value fails its step and not the write that stores it.
        self.seconds = min(max(0.0, float(seconds)), 10 * 365 * 86400.0)
        super().__init__(message or f"Asked to wait {self.seconds:g} s.")


class Outage(TpfError):
    """A store or the database is unreachable, full or refuses us. Waiting costs no attempt."""

    code = "OUTAGE"


class NotReady(TpfError):
    """One object cannot be read yet: it is being written, unreadable or in cold storage."""

    code = "NOT_READY"


class VersionGone(TpfError):
    """The object was removed or replaced since this version of it was seen."""

    code = "SOURCE_GONE"


class UsageError(TpfError):
    """Wrong configuration or usage. Commands exit with 2."""

    code = "USAGE"


@dataclass(frozen=True, slots=True)
class Problem:
    """One finding about a pipeline file."""

    file: str
    line: int
    message: str
    suggestion: str = ""

    def __str__(self) -> str:
        found = f"{self.file}:{self.line}: {self.message}"
        return f"{found}\n  {self.suggestion}" if self.suggestion else found


class ConfigError(UsageError):
    """Everything that is wrong with the pipeline files, at once."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))
