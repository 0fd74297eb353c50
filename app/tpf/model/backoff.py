"""How long to wait before trying again."""

import random

LONGEST_RETRY_WAIT = 3600.0
LONGEST_OUTAGE_WAIT = 30.0


def backoff(first: float, failures: int, longest: float = LONGEST_RETRY_WAIT) -> float:
    """Doubles with each earlier failure, with jitter so that waiters do not move in step."""
    wait = min(first * 2.0 ** min(failures, 30), max(first, longest))
    return wait * random.uniform(0.8, 1.2)
