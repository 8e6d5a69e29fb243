"""A learner's own set-up: the environment, their copy of the notebooks, and its updates."""
