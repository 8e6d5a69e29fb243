"""A command's output folder, which loses nothing that is somebody's own work."""

from .record import RECORD, recorded_outputs, unchanged_outputs
from .writing import write_outputs

__all__ = ["RECORD", "recorded_outputs", "unchanged_outputs", "write_outputs"]
