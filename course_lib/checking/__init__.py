"""What a notebook calls: `lesson`, `check`, `hint` and `progress`, and how their results look."""
