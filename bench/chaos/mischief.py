"""A way of misbehaving that a server keeps up for a moment after it first had the chance."""

from time import monotonic

LINGER_SECONDS = 0.1


class Mischief:
    def __init__(self):
        self.armed = set()
        self._until = {}

    def now(self, name):
        """Whether to misbehave in this way, this time."""
        if name in self.armed:
            self.armed.remove(name)
            self._until[name] = monotonic() + LINGER_SECONDS
        return monotonic() < self._until.get(name, 0)
