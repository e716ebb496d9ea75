"""The store's time. It is the database's, so that a host whose clock is wrong expires nothing early."""

import time

_TOLERANCE_SECONDS = 0.5


class DatabaseClock:
    """Counts on from the database's last reading, and so costs a transaction nothing."""

    def __init__(self) -> None:
        self._at_zero = time.time() - time.monotonic()

    def __call__(self) -> float:
        return self._at_zero + time.monotonic()

    def correct(self, reading: float, asked_at: float) -> None:
        """The database read its clock between `asked_at`, a monotonic time, and now. A small error is left alone."""
        earliest, latest = reading - time.monotonic(), reading - asked_at
        if not earliest - _TOLERANCE_SECONDS <= self._at_zero <= latest + _TOLERANCE_SECONDS:
            self._at_zero = earliest
