"""The files in a download, and whose each one is."""
