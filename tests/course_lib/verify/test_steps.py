"""Verifications that yield steps, and plain ones beside them."""

from types import SimpleNamespace

import pytest
import torch

from course_lib import verify
from course_lib.checking.judging import judge
from course_lib.record.status import Status
from course_lib.verify import (
    GRADIENT,
    SOUND,
    VALUES,
    Exercise,
    Mistake,
    Overrun,
    Step,
    WrongKind,
    expect,
    expect_sound,
    explained,
    staged,
    uniform,
)
from course_lib.verify.steps import furthest_stage


def fail(words):
    raise Mistake(words)


def sine_steps(answer):
    x = uniform(7)
    yield Step(VALUES, expect, "y", answer(x), x.double().sin())


def verdict_of(tmp_path, check, answer, hidden_case=None):
    lesson = SimpleNamespace(name="quiz", path=tmp_path, hidden_cases=lambda: {"sine": hidden_case})
    exercise = Exercise(id="sine", title="Sine", answer="sine", points=1, verify=check)
    return judge(lesson, exercise, answer, hidden=True)


def test_a_direct_call_stops_at_the_first_mistake_and_cleans_up():
    events = []

    @staged
    def check(answer):
        try:
            yield Step(VALUES, events.append, "values")
            yield Step(SOUND, fail, "first")
            yield Step(VALUES, fail, "second")
        finally:
            events.append("closed")

    with pytest.raises(Mistake, match="first"):
        check(None)
    assert events == ["values", "closed"]


def test_an_audit_that_is_called_directly_raises():
    with pytest.raises(Mistake):
        expect_sound(torch.cos, uniform(7).requires_grad_(), reference=torch.sin)


@pytest.mark.parametrize(
    "check",
    [staged(sine_steps), lambda answer: sine_steps(answer), lambda answer: next(sine_steps(answer))],
    ids=["staged", "returns steps", "returns a step"],
)
def test_steps_are_run_however_they_arrive(tmp_path, check):
    assert verdict_of(tmp_path, check, torch.sin).status == Status.PASSED
    assert verdict_of(tmp_path, check, torch.cos).status == Status.FAILED
    assert verdict_of(tmp_path, print, torch.cos, hidden_case=check).status == Status.FAILED


def test_a_check_that_is_written_wrongly_is_refused(tmp_path):
    @staged
    def forgets_from(answer):
        yield sine_steps(answer)

    with pytest.raises(ValueError, match="needs `@staged`"):
        verdict_of(tmp_path, sine_steps, torch.sin)
    with pytest.raises(TypeError, match="yields steps"):
        staged(fail)
    with pytest.raises(TypeError, match="`yield from` for several"):
        forgets_from(torch.sin)
    with pytest.raises(TypeError, match="a function and then its arguments"):
        Step(VALUES, None)
    with pytest.raises(TypeError, match="VALUES, GRADIENT or SOUND"):
        Step(expect, fail)


def test_a_failed_or_skipped_step_changes_no_later_input():
    def steps(drawn, is_wrong):
        def draw():
            if is_wrong:
                fail("wrong")
            uniform(5)

        yield Step(GRADIENT, draw)
        yield Step(SOUND, uniform, 5)
        drawn.append(uniform(3).tolist())
        yield Step(VALUES, lambda: drawn.append(uniform(3).tolist()))
        yield Step(VALUES, lambda: drawn.append(uniform(3).tolist()))

    in_check, in_grading = [], []
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        staged(steps)(in_check, False)
        torch.manual_seed(0)
        assert furthest_stage(steps(in_grading, True)) == VALUES
    assert in_check == in_grading and in_check[1] != in_check[2]


def test_an_explanation_changes_the_diagnosis_and_keeps_the_stage():
    (step,) = explained(sine_steps(torch.cos), lambda mistake: mistake.because("That is a cosine."))
    with pytest.raises(Mistake, match="(?s)should be.*That is a cosine"):
        step.call()
    assert step.stage == VALUES


@pytest.mark.parametrize(
    "error", [Mistake("no"), WrongKind("no"), Overrun("no"), ValueError("no"), NotImplementedError()]
)
def test_a_verdict_tells_a_hidden_case_from_a_visible_one_in_one_run(tmp_path, error):
    calls = []

    def hidden_case(answer):
        raise error

    def sine(x):
        calls.append(x)
        return x.sin()

    verdict = verdict_of(tmp_path, staged(sine_steps), sine, hidden_case)
    assert (verdict.status, verdict.in_hidden_case, len(calls)) == (Status.FAILED, True, 1)
    assert not verdict_of(tmp_path, staged(sine_steps), torch.cos, hidden_case).in_hidden_case


def test_each_function_and_class_has_an_example():
    objects = {name: getattr(verify, name) for name in verify.__all__}
    own = {name: each for name, each in objects.items() if each.__module__.startswith(verify.__name__)}
    assert own and [name for name, each in own.items() if "Example:" not in each.__doc__] == []
