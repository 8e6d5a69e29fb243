"""How far an answer gets, for partial credit."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from course_lib import frameworks, slang
from course_lib.catalogue.folders import LessonFolder
from course_lib.checking.judging import judge
from course_lib.record.status import Status
from course_lib.verify import (
    GRADIENT,
    SOUND,
    VALUES,
    Exercise,
    Mistake,
    Step,
    WarpProgram,
    audit_steps,
    expect,
    expect_gradients,
    one_launch,
    reference_vjp,
    slang_kernel_steps,
    staged,
    uniform,
)
from course_tools.grading.marking.credit import stage_reached
from tests.support.classroom import LESSON, grade, hand_in, private_lesson, table, with_file
from tests.support.course import LESSONS


def needs(framework):
    return pytest.mark.skipif(bool(frameworks.problem(framework)), reason=f"needs {framework}")


def exercise_of(verify, framework=None):
    return Exercise(id="sine", title="Sine", answer="sine", points=3, verify=verify, framework=framework)


def stage(verify, answer, framework=None):
    return stage_reached(LESSONS[LESSON], exercise_of(verify, framework), answer)


def over_budget():
    raise Mistake("It stores too much.")


@staged
def two_sizes(answer):
    for n in (7, 130):
        x, upstream = uniform(n).requires_grad_(), uniform(n)
        value, gradients = reference_vjp(torch.sin, [x], upstream)
        y = answer(x)
        yield Step(SOUND, over_budget)
        yield Step(VALUES, expect, "y", y, value)
        yield Step(GRADIENT, expect_gradients, y, {"x_grad": x}, upstream, gradients)


@staged
def audited(answer):
    for n in (7, 130):
        yield from audit_steps(answer, uniform(n).requires_grad_(), reference=torch.sin)


def function(forward, backward):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x
            return forward(x)

        @staticmethod
        def backward(ctx, upstream):
            return backward(ctx.x, upstream)

    return Sine.apply


def unfinished(*arguments):
    raise NotImplementedError


# Each fault, with the furthest stage that an answer which has it can reach.
FORWARDS = {
    "right": (torch.sin, 2),
    "wrong": (torch.cos, 0),
    "wrong on the last case": (lambda x: x.sin() if len(x) < 100 else x.cos(), 0),
    "raises on the last case": (lambda x: x.sin() if len(x) < 100 else 1 / 0, 0),
}
BACKWARDS = {
    "right": (lambda x, g: g * x.cos(), 2),
    "changes its seed": (lambda x, g: g.mul_(x.cos()), 2),
    "wrong": (lambda x, g: g, 1),
    "returns None": (lambda x, g: None, 1),
    "raises": (lambda x, g: 1 / 0, 1),
    "exits": (lambda x, g: sys.exit(), 1),
    "unfinished": (unfinished, 1),
    "changes its seed, and is wrong on the last case": (
        lambda x, g: g.mul_(x.cos() if len(x) < 100 else 2),
        1,
    ),
}


@pytest.mark.parametrize("verify", [two_sizes, audited])
@pytest.mark.parametrize("forward", FORWARDS)
@pytest.mark.parametrize("backward", BACKWARDS)
def test_two_faults_reach_the_stage_of_the_worse_one(verify, forward, backward):
    (first, first_stage), (second, second_stage) = FORWARDS[forward], BACKWARDS[backward]
    assert stage(verify, function(first, second)) == min(first_stage, second_stage)


@pytest.mark.parametrize(
    ("has_nan", "changes_seed", "reached"), [(True, False, 0), (False, True, 2), (True, True, 0)]
)
def test_a_broken_rule_hides_no_later_case_of_a_lesson(has_nan, changes_seed, reached):
    def vjp(x, y_grad):
        x_grad = x.cos() * x.roll(1) * y_grad + (x.sin() * y_grad).roll(-1)
        if changes_seed:
            y_grad.zero_()
        return x_grad * x / x if has_nan else x_grad  # Only the longer inputs hold a zero.

    lesson = LESSONS[LESSON]
    exercise = lesson.exercises["reverse-by-hand"]
    assert judge(lesson, exercise, vjp).status == Status.FAILED
    assert stage_reached(lesson, exercise, vjp) == reached


@needs("warp")
@pytest.mark.parametrize("rule", ["none", "wrong", "raises"])
def test_a_faulty_batching_rule_costs_no_more_than_having_none(rule):
    def formula(x: torch.Tensor) -> torch.Tensor:
        return (1 - x[:, 0]) ** 2 + 100 * (x[:, 1] - x[:, 0] ** 2) ** 2

    op = torch.library.custom_op(f"credit::rosenbrock_{rule}", formula, mutates_args=())
    op.register_autograd(
        lambda ctx, y_grad: torch.autograd.functional.vjp(formula, ctx.saved_tensors[0], y_grad)[1],
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    if rule != "none":
        op.register_vmap(lambda info, in_dims, x: (x[..., 0] if rule == "wrong" else x.view(7), 0))
    lesson = LESSONS["15_elective_custom_ops"]
    assert stage_reached(lesson, replace(lesson.exercises["rosenbrock-op"], framework=None), op) == 2


def test_a_stage_with_no_steps_is_not_reached():
    @staged
    def values_only(answer):
        yield Step(VALUES, expect, "y", answer(torch.ones(3)), torch.ones(3).double())
        yield Step(SOUND, over_budget)

    @staged
    def gradient_only(answer):
        yield Step(GRADIENT, expect, "x_grad", answer(torch.ones(3)), torch.ones(3).double())

    assert [stage(values_only, torch.abs), stage(gradient_only, torch.neg)] == [1, 0]


def test_a_plain_check_gives_credit_only_once_it_has_passed():
    def plain(answer):
        for n in (7, 130):
            x = uniform(n)
            expect("y", answer(x), x.double().sin())

    def plain_with_a_rule(answer):
        plain(answer)
        over_budget()

    assert not exercise_of(plain).has_stages
    assert [stage(plain, torch.sin), stage(plain, torch.cos), stage(plain_with_a_rule, torch.sin)] == [
        2,
        0,
        0,
    ]


def test_every_exercise_of_the_course_has_stages():
    exercises = [exercise for lesson in LESSONS.values() for exercise in lesson.exercises.values()]
    assert exercises and [exercise.id for exercise in exercises if not exercise.has_stages] == []


@needs("warp")
def test_an_answer_without_the_kernel_that_was_asked_for_gets_nowhere():
    assert [stage(audited, torch.sin), stage(audited, torch.sin, "warp")] == [2, 0]


SLANG = """
[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void square(DiffTensorView x, DiffTensorView y) {
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i >= x.size(0)) return;
    float v = x[i];
    y[i] = FORMULA;
}
"""
RIVALS = {"That is a cube.": lambda x: x**3, "One factor is a constant.": lambda x: x * x.detach()}


@pytest.mark.slow
@needs("slang")
@pytest.mark.parametrize(
    ("formula", "reached", "says"),
    [
        ("v * v", 2, "stores too much"),
        ("v * detach(v)", 1, "One factor is a constant"),
        ("v * v * v", 0, "That is a cube"),
        ("i < 100 ? v * detach(v) : v", 0, "One factor is a constant"),
    ],
)
def test_slang_rivals_change_the_diagnosis_and_never_the_stage(tmp_path, formula, reached, says):
    def check_with(rivals):
        @staged
        def verify(module):
            for n in (7, 130):
                yield from slang_kernel_steps(module.square, torch.square, {"x": uniform(n)}, rivals)
            yield Step(SOUND, over_budget)

        return verify

    (tmp_path / "square.slang").write_text(SLANG.replace("FORMULA", formula))
    module = slang.loadModule(tmp_path / "square.slang")
    assert [stage(check_with(rivals), module, "slang") for rivals in (None, RIVALS)] == [reached, reached]
    assert says in judge(LESSONS[LESSON], exercise_of(check_with(RIVALS), "slang"), module).text


@pytest.fixture(scope="module")
def warp():
    frameworks.start("warp", "cpu")
    import warp as wp

    @wp.kernel(module="unique")
    def sine(x: wp.array[float], y: wp.array[float]):
        i = wp.tid()
        y[i] = wp.sin(x[i])

    return SimpleNamespace(wp=wp, sine=sine)


@pytest.mark.slow
@needs("warp")
@pytest.mark.parametrize(
    ("faults", "reached"),
    [
        (set(), 2),
        ({"no .grad"}, 1),
        ({"overwrites x"}, 1),
        ({"skips the last case"}, 0),
        ({"skips the last case", "no .grad"}, 0),
        ({"skips the last case", "overwrites x"}, 0),
    ],
)
def test_a_warp_program(warp, faults, reached):
    @staged
    def verify(program):
        for n in (7, 130):
            run = WarpProgram(program, torch.sin, x=uniform(n))
            yield from run.backward_steps()
            yield Step(GRADIENT, run.expect_gradient, "x", "")

    def program(x):
        y = one_launch(warp.sine)(x)
        if "skips the last case" in faults and len(x) > 100:
            y.zero_()
        if "overwrites x" in faults:
            x.zero_()
        return warp.wp.array(y.numpy(), device="cpu") if "no .grad" in faults else y

    assert stage(verify, program, "warp") == reached


@pytest.mark.integration
def test_the_message_says_when_a_hidden_case_is_what_failed(tmp_path, monkeypatch):
    folder = private_lesson(tmp_path / "mine" / "quiz")
    monkeypatch.setenv("COURSE_PATH", str(folder.parent))
    blank = LessonFolder.read(folder, folder).notebook(False).read_bytes()
    answers = {"hidden": b"return y_grad * x.exp() / (1 + x.exp())", "visible": b"return x"}
    hand_in(
        tmp_path,
        {
            f"{name}/quiz.ipynb": blank.replace(b"raise NotImplementedError", body)
            for name, body in answers.items()
        },
    )
    grade(tmp_path)
    pages = {name: (tmp_path / f"out/feedback/{name}.html").read_text("utf-8") for name in answers}
    assert "Your answer passes the visible check. It fails a hidden case" in pages["hidden"]
    assert "hidden case" not in pages["visible"]


@pytest.mark.integration
def test_a_crash_in_a_hidden_case_keeps_the_credit_for_the_visible_ones(tmp_path, monkeypatch):
    folder = private_lesson(tmp_path / "mine" / "quiz")
    monkeypatch.setenv("COURSE_PATH", str(folder.parent))
    blank = LessonFolder.read(folder, folder).notebook(False).read_bytes()
    answer = b"return y_grad * x.sigmoid() if x.max() < 100 else __import__('os')._exit(1)"
    hand_in(tmp_path, {"ada/quiz.ipynb": blank.replace(b"raise NotImplementedError", answer)})
    assignment = 'title = "HW"\nlessons = ["quiz"]\npartial_credit = true\n[points]\nsoftplus-backward = 3'
    grade(tmp_path, *with_file(tmp_path, "assignment", assignment))
    assert [float(row["score"]) for row in table(tmp_path, "exercises.csv")] == [2]
