"""A lesson's notebook as a file: as it was handed out, and as a learner saved it."""
