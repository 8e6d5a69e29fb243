"""Waiting for another thread's work, in a way that Ctrl-C can end."""

from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")


def result_of(future: Future[Result]) -> Result:
    # A signal that lands on another thread does not end a wait that has no time limit.
    while not wait([future], timeout=0.2).done:
        pass
    return future.result()
