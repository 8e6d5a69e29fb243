"""`course release` and `course export-nbgrader`: what students get of a lesson, and no more."""
