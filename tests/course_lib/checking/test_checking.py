"""What `check`, `hint` and `progress` do for every exercise. Diagnoses are in lessons/trials.py."""

import ctypes
import sys
from importlib.util import find_spec

import pytest
import torch

import course_lib
from course_lib import check, frameworks, hint, progress
from course_lib.checking import session
from course_lib.checking.feedback import CheckResult
from course_lib.checking.judging import Verdict
from course_lib.frameworks.padding import Buffer, padded
from course_lib.frameworks.watching import watch
from course_lib.record.status import Status
from course_lib.verify import Mistake, Overrun, expect
from tests.support.course import LESSONS, bump

EXERCISES = {key: exercise for lesson in LESSONS.values() for key, exercise in lesson.exercises.items()}


@pytest.fixture(autouse=True)
def fresh_session(monkeypatch):
    monkeypatch.setattr(session, "current", session.Session())


@pytest.mark.slow
@pytest.mark.parametrize("exercise_id", EXERCISES)
def test_no_check_raises_on_or_passes_an_unrelated_object(exercise_id):
    framework = EXERCISES[exercise_id].framework
    # PyTorch may have imported Triton here, which is too late for its interpreter. SlangPy's driver would stay loaded.
    if framework not in (None, "triton", "slangpy") and not frameworks.problem(framework):
        frameworks.start(framework, "cpu")
    for answer in (
        None,
        3,
        "text",
        int,
        lambda *args, **kwargs: None,
        lambda *args, **kwargs: args[0],
        sys.exit,
    ):
        result = check(exercise_id, answer)
        assert result.passed is False and exercise_id in result.message and result._repr_html_()


def test_an_unknown_id_suggests_the_nearest():
    assert "Did you mean 'rosenbrock-function'?" in check("rosenbrok_function", bump).message
    assert "Did you mean 'first-kernel'?" in repr(hint("frist-kernel"))
    assert not check(None, bump).passed


def test_hints_come_one_at_a_time_and_stop():
    steps = EXERCISES["first-backward"].hints
    for taken in range(1, len(steps) + 2):
        shown = repr(hint("first-backward"))
        assert [step in shown for step in steps] == [index < taken for index in range(len(steps))]
    assert "last hint" in shown


def test_progress_follows_the_latest_check_of_this_lesson():
    lesson = course_lib.lesson("00_start_here")
    assert dict(progress()) == {"first-kernel": False, "first-backward": False}
    check("first-backward", bump)
    course_lib.lesson("00_start_here")
    assert progress()["first-backward"] and "1 of 2" in repr(progress())
    assert lesson.passing_answer("first-backward") is bump
    check("first-backward", torch.sin)
    assert not progress()["first-backward"] and lesson.passing_answer("first-backward") is None


def test_a_check_leaves_torch_as_it_was_and_works_under_no_grad():
    state = torch.get_rng_state()
    with torch.no_grad():
        assert check("first-backward", bump).passed
    assert torch.equal(state, torch.get_rng_state()) and not torch.are_deterministic_algorithms_enabled()


def test_autograd_is_no_backward_pass_by_hand():
    assert "No `backward` of your own was run" in check("first-backward", lambda x: torch.exp(-x * x)).message


def test_an_exception_shows_the_learners_line_escaped():
    def answer(x):
        raise ValueError("<script>")

    result = check("first-backward", answer)
    assert 'in `answer`:\n    raise ValueError("<script>")' in result.message
    assert "<script>" not in result._repr_html_()


@pytest.mark.parametrize(("start", "size"), [(0, 8), (1, 2), (3, 6), (2, 0)])
@pytest.mark.parametrize("distance", [1, 4, 4000])
def test_padding_sees_a_single_byte_on_either_side(start, size, distance):
    memory = torch.zeros(16, dtype=torch.uint8)
    buffer = Buffer("x", memory.data_ptr() + start, size, (size,), holds_floats=False)

    def write(*places):
        with padded("k", [buffer], 0, "") as addresses:
            for place in places:
                ctypes.memset(addresses[buffer] + place, 7, 1)

    for place, says in [(-distance, "before the start"), (size - 1 + distance, "past the end")]:
        with pytest.raises(Overrun, match=says):
            write(place)
    write(*range(size))
    assert memory.tolist() == [7 * (start <= place < start + size) for place in range(16)]


def test_an_interrupt_is_not_swallowed():
    def answer(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check("first-backward", answer)


@pytest.mark.skipif(not find_spec("taichi"), reason="needs Taichi")
@pytest.mark.parametrize(
    ("read", "write", "says"), [(1, 0, "read past the end of `x`"), (0, 1, "wrote past the end of `y`")]
)
def test_a_taichi_overrun_is_reported_and_harms_nothing(read, write, says):
    frameworks.start("taichi", "cpu")
    import taichi as ti

    @ti.kernel
    def shifted(x: ti.types.ndarray(), y: ti.types.ndarray(), read: int, write: int):
        for i in x:
            y[i + write] = 2 * x[i + read]

    memory = torch.ones(3, 8)
    with watch():
        with pytest.raises(Overrun, match=says):
            shifted(memory[0, :4], memory[1, :4], read, write)
        assert memory.eq(1).all()
        shifted(memory[0, :4], memory[0, :4], 0, 0)  # One buffer twice must stay one buffer.
    assert memory[0].tolist() == [2] * 4 + [1] * 4


@pytest.mark.skipif(not find_spec("warp"), reason="needs Warp")
def test_a_warp_overrun_of_the_learners_own_buffer_harms_nothing():
    frameworks.start("warp", "cpu")
    import warp as wp

    @wp.kernel(module="unique")
    def add_nothing(y: wp.array[float]):
        y[wp.tid()] += 0.0

    memory = torch.ones(8)
    with watch(), pytest.raises(Overrun, match=r"wrote past the end of `y`, which has shape \(4,\)"):
        wp.launch(add_nothing, 5000, [memory[:4]])
    assert memory.eq(1).all()


@pytest.mark.parametrize("shape", [(7,), (5, 2), (6, 9), (2, 5, 6)])
def test_a_wrong_result_is_drawn_beside_the_right_one(shape):
    right = torch.rand(shape, dtype=torch.float64)
    got = right.float()
    got[-1] = torch.nan
    with pytest.raises(Mistake) as caught:
        expect("y", got, right)
    page = CheckResult("id", Verdict(Status.FAILED, mistake=caught.value))._repr_html_()
    assert 'alt="Your result for y, and the right one."' in page


def test_a_diagnosis_is_labelled_by_its_cause_and_never_by_its_figures():
    right = torch.arange(5.0).double()
    doubled = "It is doubled. Halve it."
    suspects = {doubled: 2 * right}
    for got, cause, label in [(2 * right, doubled, doubled), (right + 1, "", "wrong values in y")]:
        with pytest.raises(Mistake) as caught:
            expect("y", got.float(), right, "Count again.", suspects)
        mistake = caught.value
        assert (mistake.cause, mistake.label) == (cause, label) and "should be" in mistake.seen
        assert mistake.seen.endswith(("tolerance for that value was 0.0009.", "was 6e-05."))
        assert str(mistake) == f"{mistake.seen}\n\n{cause or 'Count again.'}"
