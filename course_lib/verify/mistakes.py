"""How a verification says that an answer is wrong."""

from collections.abc import Sequence

from torch import Tensor

from kernelgrad.audit import Finding


class Mistake(Exception):
    """The answer is wrong.

    Args:
        seen: What was measured.
        cause: Why it happened, where that is known. It should be the same for everyone who made the mistake.
        repair: What to do about it.
        label: What a class summary counts it by. The default is the cause, or else what was seen.

    Example:
        >>> raise Mistake("`y_grad` was changed.", repair="Multiply with `*`, and not with `*=`.")
    """

    findings: Sequence[Finding] = ()
    compared: tuple[str, Tensor, Tensor] | None = None
    """For a picture: what was compared, the learner's result, and the right one."""

    def __init__(self, seen: str, cause: str = "", repair: str = "", *, label: str = "") -> None:
        explanation = f"{cause} {repair}".strip()
        super().__init__(f"{seen}\n\n{explanation}".strip())
        self.seen, self.cause, self.repair = seen, cause, repair
        self.label = label or cause or seen

    def because(self, cause: str, repair: str = "") -> "Mistake":
        """Add a cause that a further measurement has found.

        Args:
            cause: Why the mistake happened.
            repair: What to do about it.

        Returns:
            A new mistake, with the same `seen` and the same picture.

        Example:
            >>> raise mistake.because("It goes wrong only where two points are equal.")
        """
        explained = Mistake(self.seen, cause, repair)
        explained.compared = self.compared
        return explained


class WrongKind(Mistake):
    """The answer is not the sort of object that was asked for, so it could not be run.

    It takes the arguments of `Mistake`. The diagnosis "ran no kernel" never replaces it.

    Example:
        >>> raise WrongKind("`layer` should be a finished Tin.")
    """
