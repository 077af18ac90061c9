"""What one loader measures for the sake of scaling."""

import time

from runtime.data.pools.decide import Use


class Meter:
    """Its totals only rise, so another thread can read it with no lock."""

    def __init__(self) -> None:
        self.waited = self.computed = 0.0
        self._last = time.monotonic(), 0.0, 0.0

    def read(self) -> Use:
        """Since the last reading."""
        before, self._last = self._last, (time.monotonic(), self.waited, self.computed)
        elapsed, waited, computed = (b - a for a, b in zip(before, self._last, strict=True))
        return Use(elapsed, elapsed, waited, computed)
