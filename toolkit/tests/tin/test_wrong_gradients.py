"""A wrong gradient is refused with its cause. One that is right, or differs on purpose, is not."""

import copy

import pytest
import torch

ti = pytest.importorskip("taichi")
from .support import assert_agrees, field, launched_kernels, layer_of, unfinished  # noqa: E402


@pytest.fixture(autouse=True, scope="module")
def taichi():
    ti.init(arch=ti.cpu)


X = [0.5, -1.0, 2.0, 1.5]


@pytest.fixture(scope="module")
def fields(taichi):
    return field(), field(), field(), field()


@ti.kernel
def square(x: ti.template(), y: ti.template()):
    for i in x:
        y[i] = x[i] * x[i]


@ti.kernel
def local_before_a_loop(x: ti.template(), y: ti.template()):
    for i in x:
        each = x[i] * x[i]
        for _ in range(3):
            y[i] += each


@ti.kernel
def serial_products(x: ti.template(), y: ti.template()):
    ti.loop_config(serialize=True)
    for i in range(4):
        if i == 0:
            y[i] = x[i]
        else:
            y[i] = y[i - 1] * x[i]


@ti.kernel
def rounded(x: ti.template(), y: ti.template()):
    for i in x:
        y[i] = ti.round(x[i])


@ti.kernel
def pass_gradient(x: ti.template(), y: ti.template()):
    for i in x:
        x.grad[i] += y.grad[i]


@ti.ad.grad_replaced
def straight_through(x, y):
    rounded(x, y)


@ti.ad.grad_for(straight_through)
def straight_through_gradient(x, y):
    pass_gradient(x, y)


@ti.kernel
def multiply(x: ti.template(), by: ti.template(), y: ti.template(), stops: ti.template()):
    for i in x:
        if ti.static(stops):
            ti.stop_grad(by)
        y[i] = x[i] * by[i]


@ti.kernel
def largest(x: ti.template(), y: ti.template()):
    for i in x:
        ti.atomic_max(y[0], x[i])


FAULTS = {
    "atomic_max": lambda x, a, b, y: [(largest, x, y)],
    "a local before an inner loop": lambda x, a, b, y: [(local_before_a_loop, x, y)],
    "a serial outer loop": lambda x, a, b, y: [(serial_products, x, y)],
    "an overwritten field": lambda x, a, b, y: [(square, x, a), (square, a, a), (square, a, y)],
    "before a replaced gradient": lambda x, a, b, y: [(local_before_a_loop, x, a), (straight_through, a, y)],
    "after a replaced gradient": lambda x, a, b, y: [(straight_through, x, a), (local_before_a_loop, a, y)],
    "beside stop_grad": lambda x, a, b, y: [
        (local_before_a_loop, x, a),
        (square, x, b),
        (multiply, a, b, y, True),
    ],
}


def backward(layer, values=X):
    x = torch.tensor(values, requires_grad=True)
    layer(x).sum().backward()
    return x.grad


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_gradient_is_refused_every_time(fields, fault):
    x, a, b, y = fields
    layer = layer_of(x, y, *FAULTS[fault](*fields), scratch=[a, b])
    for caller in (layer, layer, copy.deepcopy(layer)):
        with pytest.raises(RuntimeError, match=r"(?s)wrong gradient for \w+ field 0.*spot_check=False"):
            backward(caller)


def test_the_switch(fields):
    x, _, _, y = fields
    assert backward(layer_of(x, y, (local_before_a_loop, x, y), spot_check=False)).tolist() == [1, -2, 4, 3]


def test_a_forgotten_needs_grad_is_named(fields):
    (x, _, _, y), middle = fields, field(needs_grad=False)
    with pytest.raises(RuntimeError, match="(?s)gives 0,.*has no gradient.*needs_grad=True"):
        backward(layer_of(x, y, (square, x, middle), (square, middle, y)))


def test_a_call_on_which_the_fault_cannot_show_is_no_pass(fields):
    x, a, b, y = fields
    layer = unfinished(x, y, (square, x, y), (local_before_a_loop, x, a)).register_output_field(a).finish()
    values = torch.tensor([X, X], requires_grad=True)
    for _ in range(12):
        layer(values)[0].sum().backward()
        (0 * layer(values)[1]).sum().backward()
    with pytest.raises(RuntimeError, match="wrong gradient"):
        layer(values)[1][1].sum().backward()


def test_an_input_that_wants_its_gradient_later_is_checked_then(fields):
    x, w, a, y = fields
    layer = unfinished(x, y, (local_before_a_loop, x, a), (multiply, a, w, y, False)).register_scratch_field(
        a
    )
    layer.register_internal_field(w, name="w", value=torch.ones(4), trainable=True).finish()
    layer(torch.tensor(X)).sum().backward()
    torch.testing.assert_close(layer.w.grad, 3 * torch.tensor(X) ** 2)
    with pytest.raises(RuntimeError, match="wrong gradient for input field 0"):
        backward(layer)


def times_own_square(x):
    return x * x.detach() ** 2


ON_PURPOSE = {
    "grad_replaced": (
        lambda x, a, b, y: [(square, x, a), (straight_through, a, b), (square, b, y)],
        lambda x: (x**2 + (x.square().round() - x**2).detach()) ** 2,
    ),
    "no_grad": (
        lambda x, a, b, y: [(ti.ad.no_grad(square), x, a), (multiply, x, a, y, False)],
        times_own_square,
    ),
    "stop_grad": (lambda x, a, b, y: [(square, x, a), (multiply, x, a, y, True)], times_own_square),
}


@pytest.mark.parametrize("way", ON_PURPOSE)
def test_a_gradient_that_differs_on_purpose(fields, way):
    (x, a, b, y), (steps, reference) = fields, ON_PURPOSE[way]
    layer = layer_of(x, y, *steps(*fields), scratch=[a, b])
    for values in (X, [0.3, 1.1, -2.2, 0.9]):
        assert_agrees(layer, reference, values)


def test_a_field_with_no_gradient_on_purpose(fields):
    (x, _, _, y), cut = fields, field(needs_grad=False)
    layer = unfinished(x, y, (square, x, cut), (multiply, x, cut, y, False))
    assert_agrees(layer.register_scratch_field(cut, needs_grad=False).finish(), times_own_square, X)


@pytest.mark.parametrize("values", [X, [0.0, 1.0, 1.0, 0.0], [3e4, -2e5, 1e-6, 7.0]])
def test_kinks_jumps_and_large_values(fields, values):
    x, _, _, y = fields

    @ti.kernel
    def run():
        for i in x:
            y[i] = ti.abs(x[i]) + ti.floor(x[i]) + ti.select(x[i] > 1, 2 * x[i], 0)

    assert_agrees(layer_of(x, y, run), lambda x: x.abs() + x.floor() + 2 * x * (x > 1), values)


@pytest.mark.parametrize("is_sound", [True, False])
def test_moved_inputs_never_index_outside_a_field(fields, is_sound):
    x, y, fence = fields[0], ti.field(ti.f32), ti.field(ti.i32)
    ti.root.dense(ti.ij, (2, 1)).place(y, y.grad)
    ti.root.dense(ti.i, 4096).place(fence)

    @ti.kernel
    def splat():
        for i in x:
            cell = ti.floor(ti.Vector([x[i], 0.0]), int)
            weight = x[i] * x[i]
            for _ in range(1 if ti.static(is_sound) else 2):
                y[cell] += weight

    layer, on_the_edges = layer_of(x, y, splat), [0.0, 0.5, 1.25, 1.9999999]
    if is_sound:
        assert_agrees(layer, lambda x: x.square().reshape(2, 2).sum(1, keepdim=True), on_the_edges)
    else:
        with pytest.raises(RuntimeError, match="wrong gradient"):
            backward(layer, on_the_edges)
    assert not fence.to_torch().any()


def test_the_check_leaves_no_trace_and_then_costs_nothing(fields):
    x, a, b, y = fields
    gain, results = field(), {}
    for spot_check in (False, True):
        gain.fill(3)
        gain.grad.fill(1)
        layer = unfinished(x, y, (square, x, a), (multiply, a, gain, y, False), spot_check=spot_check)
        layer.register_scratch_field(a).finish()
        random_state = torch.get_rng_state()
        with launched_kernels() as first:
            gradient = backward(layer)
        state = [each.to_torch() for own in (x, a, y, gain) for each in (own, own.grad)]
        assert torch.get_rng_state().equal(random_state)
        with launched_kernels() as second:
            backward(layer)
        assert second == ["square", "multiply"]
        results[spot_check] = gradient, state
    assert 1 < first.count("square") <= 11
    torch.testing.assert_close(results[True], results[False], rtol=0, atol=0)


@pytest.mark.parametrize("name", ["svd", "polar_decompose", "sym_eig"])
def test_a_decomposition_in_three_dimensions_is_named(name):
    matrix, y = ti.Matrix.field(3, 3, ti.f32, 1, needs_grad=True), field(1)
    decompose = getattr(ti, name)

    @ti.kernel
    def energy():
        for i in matrix:
            y[i] = decompose(matrix[i])[1].trace()

    with pytest.raises(
        RuntimeError, match=rf"`energy` calls `ti.{name}` on a 3x3.*torch.linalg.*grad_replaced"
    ):
        backward(layer_of(matrix, y, energy), [[[3.0, 1, 0], [1, 2, 1], [0, 1, 1]]])
