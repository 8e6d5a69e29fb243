"""Results that appear where they are made, and only once."""

from typing import Any, Self

from IPython import get_ipython
from IPython.display import display


class ShownOnce:
    _was_shown = False
    _previous_cell: Any = None
    """IPython's result for the cell before the one that showed this. It changes as each cell ends."""

    def show(self) -> Self:
        shell = get_ipython()
        # IPython in a terminal never asks `_ipython_display_`, so there a last line would show twice.
        if shell is not None and shell.display_formatter.ipython_display_formatter.enabled:
            display(self)
            self._was_shown = True
            self._previous_cell = shell.last_execution_result
        return self

    def _ipython_display_(self) -> None:
        """Displays nothing in the cell that has already shown this."""
        if self._was_shown and get_ipython().last_execution_result is self._previous_cell:
            return
        raise NotImplementedError  # IPython then uses the usual reprs.
