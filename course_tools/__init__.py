"""The `course` command, and what start.py does. No notebook imports this package."""
