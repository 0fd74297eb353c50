"""Tells waiting threads that something about an await step may have changed."""

import threading


class Pulse:
    def __init__(self) -> None:
        self.count = 0
        self._changed = threading.Condition()

    def beat(self) -> None:
        with self._changed:
            self.count += 1
            self._changed.notify_all()

    def wait(self, seen: int, seconds: float) -> None:
        """Returns at once if there was a beat since `count` was `seen`."""
        with self._changed:
            if self.count == seen:
                self._changed.wait(seconds)
