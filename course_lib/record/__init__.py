"""A learner's results, kept from one day to the next."""
