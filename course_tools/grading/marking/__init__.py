"""Marks one notebook, in a Jupyter kernel that is free to die."""
