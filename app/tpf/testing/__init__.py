"""Runs real pipelines from tests, on the real engine and a throwaway database."""

from tpf.testing.harness import Harness
from tpf.testing.records import Execution, PendingRequest, Rejected

__all__ = ["Execution", "Harness", "PendingRequest", "Rejected"]
