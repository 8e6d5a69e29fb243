"""Counts the calls of the audited function, stops at the limit, and shows that a long audit is alive."""

import math
import sys
import time

QUIET_SECONDS = 3.0
FIRST_STAGE = "the first calls"


class OutOfCalls(BaseException):
    """No `Exception`, so that it is never taken for one that the audited function raised."""


class Meter:
    def __init__(self, limit: int | None) -> None:
        self.calls = 0
        self.limit = math.inf if limit is None else limit
        self.stage = FIRST_STAGE
        self._next_display = math.inf
        self._width = 0

    def count_call(self) -> None:
        if self.calls >= self.limit:
            raise OutOfCalls
        self.calls += 1
        if self.calls == 2:  # the first may have been compiling
            self._next_display = time.monotonic() + QUIET_SECONDS
        if time.monotonic() >= self._next_display:
            self._next_display = time.monotonic() + 1
            self._show(f"Auditing {self.stage}: {self.calls:,} calls so far")

    def clear(self) -> None:
        if self._width:
            self._show("")

    def _show(self, line: str) -> None:
        self._width = max(self._width, len(line))
        print(f"\r{line:{self._width}}", end="" if line else "\r", file=sys.stderr, flush=True)
