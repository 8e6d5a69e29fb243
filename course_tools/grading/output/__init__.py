"""The tables, pages and folders that grading writes."""
