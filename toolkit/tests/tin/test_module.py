"""What PyTorch does with any module, done with a layer, and compared with the same module in float64."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import func
from torch.optim.swa_utils import AveragedModel
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

ti = pytest.importorskip("taichi")
from kernelgrad.tin import EmptyTin, Tin  # noqa: E402

from .support import launched_kernels  # noqa: E402

W, C = torch.tensor([0.5, -1.0, 1.5]), torch.tensor([2.0, 1.0, -3.0])


@pytest.fixture(autouse=True, scope="module")
def taichi():
    ti.init(arch=ti.cpu)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def close(got, right):
    torch.testing.assert_close(got, right, check_dtype=False, atol=1e-4, rtol=1e-4)


def fields(count, shape=3):
    return [ti.field(ti.f32, shape, needs_grad=True) for _ in range(count)]


@ti.data_oriented
class Cubic:
    """y = w x^3 + c x, and then c grows by `drift`."""

    def __init__(self):
        self.x, self.w, self.c, self.y = fields(4)

    @ti.kernel
    def run(self):
        for i in self.x:
            self.y[i] += self.w[i] * self.x[i] * self.x[i] * self.x[i] + self.c[i] * self.x[i]

    @ti.kernel
    def drift(self, by: float):
        for i in self.c:
            self.c[i] += by


class Exact(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(W.double())
        self.register_buffer("c", C.double())

    def forward(self, x):
        return self.w * x.double() ** 3 + self.c * x.double()


@pytest.fixture(scope="module")
def op(taichi):
    return Cubic()


def build(op, drift=0.0, register_c=True):
    layer = Tin(op, "cpu").register_kernel("drift", drift).register_kernel("run")
    layer.register_input_field(op.x).register_output_field(op.y)
    layer.register_internal_field(op.w, name="w", value=W, trainable=True)
    op.c.from_torch(C)
    return (layer.register_internal_field(op.c, name="c") if register_c else layer).finish()


def both_passes(module, x):
    x = x.detach().requires_grad_()
    y = module(x)
    return y, torch.autograd.grad(y.sin().sum(), [x, *module.parameters()])


@pytest.mark.parametrize("batch", [(), (1,), (3,), (2, 1, 3), (0,), (2, 0)])
def test_leading_dimensions_are_a_batch(op, batch):
    x = torch.rand(3, *batch).movedim(0, -1)
    close(both_passes(build(op), x), both_passes(Exact(), x))
    constant = C.double().requires_grad_()
    func.functional_call(Exact(), {"c": constant}, x).sin().sum().backward()
    close(op.c.grad.to_torch(), constant.grad)


@pytest.mark.parametrize("order", [None, "ji"])
def test_a_batch_of_several_inputs_and_outputs_broadcasts(order):
    matrices = ti.Matrix.field(2, 3, ti.f32, (2, 2), order=order, needs_grad=True)
    products = ti.Vector.field(2, ti.f32, (2, 2), order=order, needs_grad=True)
    vector, total = ti.Vector.field(3, ti.f32, (), needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    power, doubled = ti.field(ti.i32, ()), ti.field(ti.i32, ())

    @ti.kernel
    def multiply():
        for i, j in matrices:
            products[i, j] = matrices[i, j] @ vector[None]
            total[None] += power[None] * vector[None].norm_sqr()
            doubled[None] = 2 * power[None]

    layer = EmptyTin("cpu").register_kernel(multiply)
    for each_input, each_output in [(matrices, products), (vector, total), (power, doubled)]:
        layer.register_input_field(each_input).register_output_field(each_output)
    layer.finish()

    def exact(m, v, p):
        sums = (4 * p * v.double().square().sum(-1)).expand(2, 3)
        return torch.einsum("...ijab,...b->...ija", m.double(), v.double()), sums, (2 * p).expand(2, 3)

    def results(f):
        outputs = f(m, v, torch.tensor(5).int())
        return outputs, torch.autograd.grad(outputs[0].sin().sum() + outputs[1].square().sum(), [m, v])

    m, v = torch.rand(2, 1, 2, 2, 2, 3, requires_grad=True), torch.rand(3, 3, requires_grad=True)
    close(results(layer), results(exact))
    with pytest.raises(
        ValueError, match=r"do not broadcast.*\(3,\) for input field 1, \(2,\) for input field 2"
    ):
        layer(m, v, torch.ones(2).int())


def trained_with_an_average(module, x):
    average, optimiser = AveragedModel(module), torch.optim.SGD(module.parameters(), lr=0.1)
    for batch in DataLoader(x, batch_size=4):
        optimiser.zero_grad()
        module(batch).relu_().square().mean().backward()
        optimiser.step()
        module.c.mul_(0.9)
        average.update_parameters(module)
    return module(x), average(x)


def test_a_data_loader_and_an_averaged_model(op):
    x = torch.rand(10, 3)
    close(trained_with_an_average(build(op), x), trained_with_an_average(Exact(), x))


def test_a_copy_shares_no_values_arguments_or_gradients(op):
    layer, x = build(op), torch.rand(3)
    twin, changed = copy.deepcopy(torch.nn.Sequential(layer))[0], Exact()
    twin.load_state_dict({"w": 2 * W, "c": 3 * C})
    twin.set_kernel_args("drift", 1.0)
    close(both_passes(layer, x), both_passes(Exact(), x))
    left_in_field = op.c.grad.to_torch()
    for calls in (1, 2):
        changed.load_state_dict({"w": 2 * W, "c": 3 * C + calls})
        close(both_passes(twin, x), both_passes(changed, x))
    close([op.w.to_torch(), op.c.to_torch(), op.c.grad.to_torch()], [W, C, left_in_field])
    close(layer(x), Exact()(x))
    op.c.fill(7)
    close([layer.c, twin.c, copy.deepcopy(twin).c], [torch.full((3,), 7), 3 * C + 2, 3 * C + 2])


def test_a_buffer_and_its_field_follow_each_other(op):
    layer, x = build(op), torch.rand(3)
    op.c.fill(4)
    close(func.functional_call(layer, {"c": C}, x), Exact()(x))
    close(layer(x), W * x**3 + 4 * x)
    layer.c = 2 * C
    close([layer(x), op.c.to_torch()], [W * x**3 + 2 * C * x, 2 * C])
    close(layer.double().to(torch.float32)(x), W * x**3 + 2 * C * x)


@pytest.mark.parametrize("register_c", [True, False])
def test_a_state_dict_restores_what_the_kernels_changed(op, register_c):
    layer, x = build(op, 1.0, register_c), torch.rand(3)
    state = layer.state_dict()
    first = layer(x)
    if register_c:
        close(layer(x), first + x)
    else:
        with pytest.raises(RuntimeError, match="`self.c`.*register_internal_field"):
            layer(x)
    layer.load_state_dict(state)
    close([op.c.to_torch(), layer(x)], [C, first])
    layer.load_state_dict({"w": -W} | ({"c": C + 1} if register_c else {}))  # all that release 0.1.0 saved
    close([op.w.to_torch(), op.c.to_torch()], [-W, C + 1])
    if register_c:
        close(layer(x), -W * x**3 + (C + 2) * x)


def test_a_batch_that_would_change_a_buffer_is_refused(op):
    layer = build(op, drift=1.0)
    with pytest.raises(RuntimeError, match="'c' is changed by the kernels"):
        func.functional_call(layer, {"c": 2 * C}, torch.rand(2, 3))
    close([layer.c, op.c.to_torch()], [C, C])


def test_a_nan_in_a_buffer_is_no_change(op):
    layer, x = build(op), torch.rand(2, 3)
    op.c[0] = float("nan")
    close(layer(x)[:, 1:], Exact()(x)[:, 1:])


def test_autocast_hands_the_field_its_own_precision(op):
    linear, x = torch.nn.Linear(3, 3), torch.rand(2, 3)
    with torch.autocast("cpu"):
        got, right = (both_passes(torch.nn.Sequential(linear, last), x) for last in (build(op), Exact()))
    assert got[0].dtype == torch.float32
    close([got[0], got[1][-1]], [right[0], right[1][-1]])
    torch.testing.assert_close(
        got[1][:-1], right[1][:-1], atol=0.02, rtol=0.02
    )  # these pass through bfloat16


def penalised(module, x):
    y = module(x).sum()
    (slope,) = torch.autograd.grad(y, x, create_graph=True)
    return y + slope.square().sum()


SECOND_DERIVATIVES = {
    "penalty": lambda m, x: penalised(m, x).backward(),
    "penalty, for the weights": lambda m, x: torch.autograd.grad(penalised(m, x), m.w),
    "hessian": lambda m, x: torch.autograd.functional.hessian(lambda x: m(x).sum(), x),
    "through the seed": lambda m, x: torch.autograd.functional.jvp(m, x, x),
    "grad of grad": lambda m, x: func.grad(lambda x: func.grad(lambda x: m(x).sum())(x).sum())(x),
    "jacrev of jacrev": lambda m, x: func.jacrev(func.jacrev(m))(x),
}


@pytest.mark.parametrize("way", SECOND_DERIVATIVES)
def test_a_second_derivative_is_refused(op, way):
    with pytest.raises(RuntimeError, match="no second derivative"):
        SECOND_DERIVATIVES[way](build(op), torch.ones(3, requires_grad=True))


def test_forward_mode_is_refused(op):
    with pytest.raises(NotImplementedError, match="no forward-mode"):
        func.jacfwd(build(op))(torch.ones(3))


def gradient_for_each_sample(module, x):
    def loss(weights, row):
        return func.functional_call(module, weights, row).sin().sum()

    return func.vmap(func.grad(loss), (None, 0))(dict(module.named_parameters()), x)


def ensemble(module, x):
    other = copy.deepcopy(module)
    other.load_state_dict({"w": -W, "c": 2 * C})
    weights, buffers = func.stack_module_state([module, other])
    y = func.vmap(lambda *state: func.functional_call(module, state, x))(weights, buffers)
    return y, torch.autograd.grad(y.sin().sum(), weights["w"]), module(x)


def checkpointed(module, x, reentrant):
    checkpoint(
        module, checkpoint(module, x / 4, use_reentrant=reentrant), use_reentrant=reentrant
    ).sum().backward()
    return x.grad, module.w.grad


TRANSFORMS = {
    "create_graph": lambda m, x: torch.autograd.grad(m(x).sin().sum(), [x, m.w], create_graph=True),
    "grad": lambda m, x: func.grad(lambda x: m(x).sin().sum())(x),
    "jacrev": lambda m, x: func.jacrev(m)(x),
    "vmap": lambda m, x: func.vmap(func.vmap(m), in_dims=1)(torch.stack([x, 2 * x, -x])),
    "vmap of grad": gradient_for_each_sample,
    "ensemble": ensemble,
    "checkpoint": lambda m, x: checkpointed(m, x, False),
    "reentrant checkpoint": lambda m, x: checkpointed(m, x, True),
    "inference mode": lambda m, x: (torch.inference_mode()(m)(x), both_passes(m, x)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(op, name):
    x = torch.rand(2, 3)
    close(*(TRANSFORMS[name](module, x.clone().requires_grad_()) for module in (build(op), Exact())))


def test_checkpoints_leave_the_whole_gradient_in_the_field(op):
    _, w_grad = checkpointed(build(op), torch.rand(3, requires_grad=True), False)
    close(op.w.grad.to_torch(), w_grad)


@pytest.mark.slow
def test_compile(op):
    x = torch.rand(2, 3)
    compiled = torch.compile(torch.nn.Sequential(torch.nn.Tanh(), build(op)), backend="aot_eager")
    close(both_passes(compiled, x), both_passes(torch.nn.Sequential(torch.nn.Tanh(), Exact()), x))


def test_threads_share_layers_that_were_never_called():
    layer, other = build(Cubic()), build(Cubic())
    twin, changed = copy.deepcopy(layer), Exact()
    for module in (twin, changed):
        module.load_state_dict({"w": -W, "c": 2 * C})

    def work(module, exact):
        for x in torch.rand(30, 2, 3):
            close(both_passes(module, x), both_passes(exact, x))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [layer, layer, twin, other], [Exact(), Exact(), changed, Exact()]))


@pytest.mark.parametrize("helper", [ti.func, ti.real_func])
@pytest.mark.parametrize("wrap", [lambda kernel: kernel, ti.ad.no_grad], ids=["kernel", "no_grad"])
def test_a_random_kernel_runs_forward_and_refuses_backward(wrap, helper):
    x, noise, y = fields(3)

    @helper
    def normal() -> float:
        return ti.randn()

    @ti.kernel
    def draw():
        for i in noise:
            noise[i] = normal()

    @ti.kernel
    def scale():
        for i in x:
            y[i] = x[i] * noise[i]

    draw()  # It is built before the layer sees it.
    layer = EmptyTin("cpu").register_kernel(wrap(draw)).register_kernel(scale).register_scratch_field(noise)
    layer.register_input_field(x).register_output_field(y).finish()
    for _ in range(2):
        result = layer(torch.ones(3, requires_grad=True))
        assert len(result.unique()) == 3
        with pytest.raises(RuntimeError, match="`draw` calls `ti.random`"):
            result.sum().backward()


def test_a_step_with_no_gradient_may_call_a_real_function():
    x, factor, y = fields(3)

    @ti.real_func
    def factorial(n: int) -> int:
        if n == 0:
            return 1
        return n * factorial(n - 1)

    @ti.kernel
    def prepare():
        for i in factor:
            factor[i] = factorial(i + 2)

    @ti.kernel
    def scale():
        for i in x:
            y[i] = x[i] * factor[i]

    layer = EmptyTin("cpu").register_kernel(ti.ad.no_grad(prepare)).register_kernel(scale)
    layer.register_scratch_field(factor).register_input_field(x).register_output_field(y).finish()
    for _ in range(2):
        close(func.jacrev(layer)(torch.ones(3)), torch.tensor([2.0, 6.0, 24.0]).diag())


class Chain:
    """y = (x[order] w)^3, through a scratch field, and an index field that no layer knows of."""

    def __init__(self):
        x, w, middle, y = self.x, self.w, self.middle, self.y = fields(4)
        order = self.order = ti.field(ti.i32, 3)

        @ti.kernel
        def prepare():
            for i in order:
                order[i] = 2 - i

        @ti.kernel
        def scale():
            for i in x:
                middle[i] = x[order[i]] * w[i]

        @ti.kernel
        def cube():
            for i in x:
                y[i] = middle[i] * middle[i] * middle[i]

        layer = EmptyTin("cpu").register_kernel(prepare).register_kernel(scale).register_kernel(cube)
        layer.register_input_field(x).register_internal_field(w, name="w", value=W, trainable=True)
        self.layer = layer.register_scratch_field(middle).register_output_field(y).finish()


@pytest.fixture(scope="module")
def chain():
    op = Chain()
    op.layer(C.clone().requires_grad_()).sum().backward()  # The spot check runs forward too.
    return op


DISTURBANCES = {
    "an element of a scratch field": lambda op: op.middle.__setitem__(1, 9.0),
    "a filled input": lambda op: op.x.fill(4.0),
    "a copy into a weight's field": lambda op: op.w.from_torch(C),
    "an unregistered field": lambda op: op.order.fill(0),
    "another call": lambda op: op.layer(C),
    "a call of a copy": lambda op: copy.deepcopy(op.layer)(C),
}


@pytest.mark.parametrize("disturbance", [None, *DISTURBANCES])
def test_forward_runs_again_only_after_a_disturbance(chain, disturbance):
    x = torch.tensor([0.3, -1.2, 2.0], requires_grad=True)
    exact = [each.detach().double().requires_grad_() for each in (x, W)]
    right = torch.autograd.grad(((exact[0].flip(0) * exact[1]) ** 3).sum(), exact)
    y = chain.layer(x).sum()
    if disturbance:
        DISTURBANCES[disturbance](chain)
    with launched_kernels() as names:
        close(torch.autograd.grad(y, [x, chain.layer.w], retain_graph=True), right)
    assert names.count("cube") == (0 if disturbance is None else 1)
    close(torch.autograd.grad(y, [x, chain.layer.w]), right)
