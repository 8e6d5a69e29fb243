"""A command's output folder, which loses nothing that is somebody's own work."""

from .entries import entries_under
from .record import RECORD, recorded_outputs, unchanged_outputs
from .writing import write_outputs

__all__ = ["RECORD", "entries_under", "recorded_outputs", "unchanged_outputs", "write_outputs"]
