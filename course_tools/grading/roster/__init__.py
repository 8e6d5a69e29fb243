"""The class list, and the gradebook column that takes the marks."""
