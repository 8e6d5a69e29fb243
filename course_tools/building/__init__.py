"""`course new` and `course build`: from the one source of each lesson to its notebooks."""
