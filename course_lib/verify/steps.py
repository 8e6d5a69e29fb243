"""A verification as data: a series of steps, each of which says what stage it belongs to."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from enum import IntEnum
from functools import partial, update_wrapper
from inspect import isgeneratorfunction
from typing import Any, Generic, ParamSpec, TypeAlias

import torch

from .mistakes import Mistake

Arguments = ParamSpec("Arguments")


class Stage(IntEnum):
    """What a step tests, in the order that partial credit counts them.

    `VALUES` is the forward pass, and `GRADIENT` is the backward pass. `SOUND` is any other rule, such as a
    budget, leaving an input unchanged, or the audit.

    Example:
        >>> yield Step(GRADIENT, expect, "x_grad", x_grad, right)
    """

    VALUES = 1
    GRADIENT = 2
    SOUND = 3


VALUES, GRADIENT, SOUND = Stage.VALUES, Stage.GRADIENT, Stage.SOUND


class Step:
    """One call for a verification to yield. The call is made later, and it raises if the answer is wrong.

    Partial credit skips `SOUND` steps, and goes on after a `GRADIENT` step fails. The code after the `yield`
    must work then too.

    Args:
        stage: `VALUES`, `GRADIENT` or `SOUND`.
        function: What to call, with the remaining arguments.

    Example:
        >>> yield Step(VALUES, expect, "y", cube(x), x.double() ** 3)
    """

    def __init__(
        self,
        stage: Stage,
        function: Callable[Arguments, object],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> None:
        if not isinstance(stage, Stage):
            raise TypeError(f"A step starts with VALUES, GRADIENT or SOUND, not {stage!r}.")
        if not callable(function):
            raise TypeError(
                'A step takes a function and then its arguments, as in `Step(VALUES, expect, "y", y, right)`.'
            )
        self.stage = stage
        self.call: Callable[[], object] = partial(function, *args, **kwargs)


Steps: TypeAlias = Generator[Step, None, None]
"""The result type of a function that yields steps, as in `def cube_steps(cube) -> Steps:`."""


class Staged(Generic[Arguments]):
    """What `@staged` makes. A call runs the steps, and `.steps(...)` gives them without running them."""

    def __init__(self, steps: Callable[Arguments, Steps]) -> None:
        self.steps = steps
        update_wrapper(self, steps)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        run_steps(self.steps(*args, **kwargs))


def staged(steps: Callable[Arguments, Steps]) -> Staged[Arguments]:
    """Make a verification from a function that yields steps.

    Args:
        steps: A function that takes the answer, and yields a `Step` for each thing that it tests.

    Returns:
        A function that runs the steps in order, and raises the first mistake.

    Example:
        >>> @staged
        ... def verify_cube(cube):
        ...     x = uniform(7)
        ...     yield Step(VALUES, expect, "y", cube(x), x.double() ** 3)
    """
    if not isgeneratorfunction(steps):
        raise TypeError("`@staged` belongs on a function that yields steps.")
    return Staged(steps)


def explained(steps: Steps, explain: Callable[[Mistake], Mistake]) -> Steps:
    """Change the diagnosis of some steps. A `try` around a `yield` cannot, because a step runs elsewhere.

    Args:
        steps: The steps, such as those of `audit_steps`.
        explain: Takes a step's `Mistake`, and returns the one to show. That may be the same one.

    Yields:
        The same steps, in the same stages.

    Example:
        >>> yield from explained(cube_steps(cube, large), lambda mistake: mistake.because("It overflows."))
    """

    def run(step: Step) -> None:
        try:
            run_verification(step.call)
        except Mistake as mistake:
            raise explain(mistake) from None

    with closing(steps):
        for step in steps:
            yield Step(step.stage, run, step)


def run_verification(verify: Callable[..., object], *arguments: Any) -> None:
    """Call a function that tests an answer. Any steps that it returns are run too, so that none is lost."""
    result = verify(*arguments)
    if isinstance(result, Generator):
        run_steps(result)
    elif isinstance(result, Step):
        run_verification(result.call)


def run_steps(steps: Steps) -> None:
    """Run every step in order, and raise the first mistake."""
    with closing(steps):
        for number, step in _numbered(steps):
            _run(step, number)


def furthest_stage(steps: Steps) -> Stage | None:
    """The later of `VALUES` and `GRADIENT` whose steps all pass, along with those of the stage before it.

    A stage with no steps is not reached. An exception outside a step is raised, because it leaves the
    remaining steps untried.
    """
    tried: set[Stage] = set()
    failed: set[Stage] = set()
    # SOUND steps cannot change the result, and an audit is slow.
    with closing(outcomes(steps, skipping=SOUND)) as results:
        for stage, is_right in results:
            tried.add(stage)
            if not is_right:
                failed.add(stage)
            if VALUES in failed:
                return None
    return max(tried - failed, default=None)


def outcomes(steps: Steps, skipping: Stage) -> Generator[tuple[Stage, bool], None, None]:
    """Runs the steps one by one, and gives each one's stage and whether it passed."""
    with closing(steps):
        for number, step in _numbered(steps):
            if step.stage == skipping:
                continue
            try:
                _run(step, number)
            except (Exception, SystemExit):
                yield step.stage, False
            else:
                yield step.stage, True


def _numbered(steps: Steps) -> Iterator[tuple[int, Step]]:
    for number, step in enumerate(steps, start=1):
        if not isinstance(step, Step):
            raise TypeError(
                f"The check yielded {type(step).__name__} in place of a `Step`. Write `yield Step(...)` for "
                "one step, and `yield from` for several."
            )
        yield number, step


def _run(step: Step, number: int) -> None:
    # Each step has its own random numbers, so a step that fails or is skipped changes no later input.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(number)
        run_verification(step.call)
