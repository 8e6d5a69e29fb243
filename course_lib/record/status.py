"""What a check can find."""

from enum import StrEnum


class Status(StrEnum):
    """Each value is the wording that a learner reads."""

    PASSED = "passed"
    FAILED = "not right yet"
    NOT_ATTEMPTED = "not attempted yet"
    UNAVAILABLE = "cannot be checked on this machine"
