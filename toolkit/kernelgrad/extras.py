"""Says which extra to install when an import fails."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. Install kernelgrad with its `{extra}` extra, which brings that.", name=error.name
        ) from error
