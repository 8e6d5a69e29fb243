from course_lib.verify import right, wrong

FAKE = "return a.new_empty(a.shape[0], b.shape[0])"
RULE = "return ripple(batch_first(a, in_dims[0]), batch_first(b, in_dims[1])), 0"
SECOND = "run_adjoint(chirp_vjp_kernel, *ctx.saved_tensors, seed=seed)"
BACKWARD_FAKE = "rosenbrock_backward.register_fake(lambda x, y_grad: x.new_empty(x.shape))"

ANY_SHAPE = """
@custom_op("mine::valley", mutates_args=())
def rosenbrock(x: Tensor) -> Tensor:
    y = x.new_empty(x.shape[:-1])
    wp.launch(rosenbrock_kernel, y.numel(), [lend(x.contiguous().view(-1, 2), wp.vec2), lend(y.view(-1))])
    return y

def by_hand(ctx, y_grad):
    a, b = ctx.saved_tensors[0].unbind(-1)
    return y_grad[..., None] * torch.stack([2 * (a - 1) - 400 * a * (b - a * a), 200 * (b - a * a)], -1)

rosenbrock.register_fake(lambda x: x.new_empty(x.shape[:-1]))
rosenbrock.register_autograd(by_hand, setup_context=keep_inputs)
rosenbrock.register_vmap(lambda info, in_dims, x: (rosenbrock(x.movedim(in_dims[0], 0)), 0))
"""

ANSWERS = {
    "fake-table": [
        wrong("like an input", r"shape is \(7,\)", {FAKE: "return torch.empty_like(a)"}),
        wrong("always on the CPU", "device is cpu", {FAKE: "return torch.empty(len(a), len(b))"}),
        wrong("len", "plain number", {FAKE: "return a.new_empty(len(a), len(b))"}),
        wrong("returns nothing", "return a tensor", {FAKE: FAKE.removeprefix("return ")}),
        wrong("transposed", "strides are", {FAKE: "return a.new_empty(len(b), len(a)).T"}),
        wrong("launches", "must not launch", {FAKE: "return run(table_kernel, a, a)"}),
        right("the formula itself", {FAKE: "return (a.unsqueeze(1) - b) ** 2"}),
    ],
    "batching-rule": [
        wrong("reports the old axis", "was \\(1, 0\\)", {"in_dims[1])), 0": "in_dims[1])), in_dims[0]"}),
        wrong("transposes", "two axes were right", {"movedim": "transpose"}),
        wrong("leaves a shared input", "no batch axis", {"x.expand(info.batch_size, *x.shape)": "x"}),
        wrong(
            "loops",
            "made 3 launches",
            {RULE: "return torch.stack([*map(ripple, *map(batch_first, (a, b), in_dims))]), 0"},
        ),
        right(
            "batch last",
            {
                "x.expand(info.batch_size, *x.shape)": "x[..., None]",
                "x.movedim(axis, 0)": "x.movedim(axis, -1)",
                RULE: "y = ripple(*torch.broadcast_tensors(*map(batch_first, (a, b), in_dims)))\n"
                "    return y, y.ndim - 1",
            },
        ),
    ],
    "twice-differentiable": [
        wrong("one gradient", "returns two gradients", {"seed=seed)": "seed=seed)[0]"}),
        wrong("the slope alone", "multiplies it by `y_grad`", {"y_grad[i] * 2.0": "2.0"}),
        wrong("no formula", "register a formula", {"chirp_backward.register_autograd": "# "}),
        wrong("only x", "`y_grad` is an input", {SECOND: SECOND + "[0], None"}),
        wrong("swaps the gradients", "swapped", {SECOND: SECOND + "[::-1]"}),
        wrong("seeds with ones", "ignores the seed", {"seed=seed": "seed=torch.ones_like(seed)"}),
        right(
            "in torch",
            {
                "return " + SECOND: "x, y_grad = ctx.saved_tensors\n"
                "    curvature = 2 * (x * x).cos() - 4 * x * x * (x * x).sin()\n"
                "    return seed * y_grad * curvature, chirp_backward(x, seed)"
            },
        ),
    ],
    "rosenbrock-op": [
        wrong(
            "launches in the formula",
            "op of its own",
            {'@custom_op("course::rosenbrock_backward", mutates_args=())\n': "", BACKWARD_FAKE: ""},
        ),
        wrong("one fake", "rosenbrock_backward.*has no fake", {BACKWARD_FAKE: ""}),
        wrong("the elementwise fake", r"shape is \(5, 2\)", {"x.shape[0]": "x.shape"}),
        wrong("empty_like", "strides are", {"y_grad: x.new_empty(x.shape)": "y_grad: torch.empty_like(x)"}),
        wrong(
            "doubles", "would not have seen", {"return rosenbrock_backward": "return 2 * rosenbrock_backward"}
        ),
        wrong(
            "stops at 1,024 rows", "Smaller inputs were right", {"len(x), *lent": "min(len(x), 1024), *lent"}
        ),
        wrong("no rule", "made 3 launches", {"rosenbrock.register_vmap(rosenbrock_rule)": ""}),
        wrong("assumes axis 0", "batch on axis 1", {"    x = x.movedim(in_dims[0], 0)\n": ""}),
        wrong("a plain function", "under `@custom_op`", source="def rosenbrock(x):\n    return x[:, 0]"),
        wrong("one op, and the formula in torch", "gradient does not come from a kernel", source=ANY_SHAPE),
        wrong(
            "an output on the CPU",
            "`torch.empty` puts a tensor on the CPU",
            {"y = x.new_empty(len(x))": "y = torch.empty(len(x))"},
        ),
    ],
}

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "batching-rule": [
        """
@custom_op("course::ripple", mutates_args=())
def ripple(a: Tensor, b: Tensor) -> Tensor:
    return run(ripple_kernel, a, b)


@ripple.register_vmap
def ripple_batched(info, in_dims, *tensors):
    batch_last = [
        x.unsqueeze(-1) if axis is None else x.movedim(axis, -1)
        for x, axis in zip(tensors, in_dims, strict=True)
    ]
    y = ripple(*torch.broadcast_tensors(*batch_last))
    return y, y.dim() - 1
""",
        """
@custom_op("course::ripple", mutates_args=())
def ripple(a: Tensor, b: Tensor) -> Tensor:
    return run(ripple_kernel, a, b)


def ripple_rule(info, in_dims, a, b):
    a_axis, b_axis = in_dims
    if a_axis is None:
        return ripple(torch.stack([a] * info.batch_size, dim=b_axis), b), b_axis
    if b_axis is None:
        return ripple(a, b.unsqueeze(a_axis).expand_as(a)), a_axis
    return ripple(a, b.movedim(b_axis, a_axis)), a_axis


torch.library.register_vmap("course::ripple", ripple_rule)
""",
    ],
    "fake-table": [
        """
@custom_op("course::table", mutates_args=())
def table(a: Tensor, b: Tensor) -> Tensor:
    y = torch.empty(len(a), len(b), device=a.device)
    a, b = a.contiguous(), b.contiguous()
    wp.launch(table_kernel, y.shape, [lend(a), lend(b)], [lend(y)], **beside(a))
    return y


@torch.library.register_fake("course::table")
def table_fake(a, b):
    torch._check(a.dim() == 1 and b.dim() == 1)
    return torch.empty((a.size(0), b.size(0)), dtype=torch.float32, device=a.device)
""",
        """
@custom_op("course::table", mutates_args=())
def table(a: Tensor, b: Tensor) -> Tensor:
    y = a.new_empty(len(a), len(b))
    wp.launch(table_kernel, y.shape, [*lend_flat(a), *lend_flat(b)], [lend(y)], **beside(a))
    return y


table.register_fake(lambda a, b: (a[:, None] - b[None, :]).square().contiguous())
""",
    ],
    "rosenbrock-op": [
        """
@custom_op("course::rosenbrock", mutates_args=())
def rosenbrock(x: Tensor) -> Tensor:
    rows = x.reshape(-1, 2).contiguous()
    y = x.new_empty(x.shape[:-1])
    wp.launch(rosenbrock_kernel, len(rows), [lend(rows, wp.vec2), lend(y.view(-1))], **beside(x))
    return y


@custom_op("course::rosenbrock_backward", mutates_args=())
def rosenbrock_backward(x: Tensor, y_grad: Tensor) -> Tensor:
    rows, x_grad = x.reshape(-1, 2).contiguous(), x.new_zeros(x.shape)
    seed = copy_of(y_grad).view(-1)
    spare = torch.zeros_like(seed)
    lent = [lend(rows, wp.vec2, x_grad.view(-1, 2)), lend(spare, grad=seed)]
    wp.launch(rosenbrock_kernel, len(rows), lent, adj_inputs=[None, None], adjoint=True, **beside(x))
    return x_grad


rosenbrock.register_fake(lambda x: x.new_empty(x.shape[:-1]))
rosenbrock_backward.register_fake(lambda x, y_grad: x.new_empty(x.shape))
rosenbrock.register_vmap(lambda info, in_dims, x: (rosenbrock(x.movedim(in_dims[0], 0)), 0))
rosenbrock.register_autograd(
    lambda ctx, y_grad: rosenbrock_backward(*ctx.saved_tensors, y_grad), setup_context=keep_inputs
)
""",
        """
@wp.kernel(module="unique", enable_backward=False)
def rosenbrock_vjp_kernel(x: wp.array[wp.vec2], y_grad: wp.array[float], x_grad: wp.array[wp.vec2]):
    i = wp.tid()
    p = x[i]
    pull = 200.0 * (p[1] - p[0] * p[0])
    x_grad[i] = y_grad[i] * wp.vec2(2.0 * (p[0] - 1.0 - p[0] * pull), pull)


@custom_op("valley::rosenbrock", mutates_args=())
def rosenbrock(x: Tensor) -> Tensor:
    x, y = x.contiguous(), x.new_empty(len(x))
    wp.launch(rosenbrock_kernel, dim=len(x), inputs=[lend(x, wp.vec2)], outputs=[lend(y)], **beside(x))
    return y


@custom_op("valley::rosenbrock_vjp", mutates_args=())
def rosenbrock_vjp(x: Tensor, y_grad: Tensor) -> Tensor:
    x, y_grad, x_grad = x.contiguous(), y_grad.contiguous(), x.new_empty(x.shape)
    lent = [lend(x, wp.vec2), lend(y_grad), lend(x_grad, wp.vec2)]
    wp.launch(rosenbrock_vjp_kernel, dim=len(x), inputs=lent, **beside(x))
    return x_grad


@rosenbrock.register_fake
def _(x):
    return x.new_empty(x.size(0))


@rosenbrock_vjp.register_fake
def _(x, y_grad):
    return torch.empty_like(x, memory_format=torch.contiguous_format)


@rosenbrock.register_vmap
def _(info, in_dims, x):
    by_row = x.movedim(in_dims[0], 1)
    return rosenbrock(by_row.flatten(0, 1)).view(by_row.shape[:2]), 1


def rosenbrock_formula(ctx, y_grad):
    (x,) = ctx.saved_tensors
    return rosenbrock_vjp(x, y_grad)


rosenbrock.register_autograd(rosenbrock_formula, setup_context=keep_inputs)
""",
    ],
    "twice-differentiable": [
        """
@wp.func
def chirp_slope(x: float):
    return 2.0 * x * wp.cos(x * x)


@wp.kernel(module="unique")
def chirp_vjp_kernel(x: wp.array[float], y_grad: wp.array[float], x_grad: wp.array[float]):
    i = wp.tid()
    x_grad[i] = chirp_slope(x[i]) * y_grad[i]


@custom_op("course::chirp", mutates_args=())
def chirp(x: Tensor) -> Tensor:
    return run(chirp_kernel, x)


@custom_op("course::chirp_backward", mutates_args=())
def chirp_backward(x: Tensor, y_grad: Tensor) -> Tensor:
    return run(chirp_vjp_kernel, x, y_grad)


@custom_op("course::chirp_double_backward", mutates_args=())
def chirp_double_backward(x: Tensor, y_grad: Tensor, seed: Tensor) -> tuple[Tensor, Tensor]:
    return run_adjoint(chirp_vjp_kernel, x, y_grad, seed=seed)


def formula_from(op):
    return lambda ctx, seed: op(*ctx.saved_tensors, seed)


chirp.register_autograd(formula_from(chirp_backward), setup_context=keep_inputs)
chirp_backward.register_autograd(formula_from(chirp_double_backward), setup_context=keep_inputs)
""",
        """
@wp.kernel(module="unique", enable_backward=False)
def chirp_vjp_kernel(x: wp.array[float], y_grad: wp.array[float], x_grad: wp.array[float]):
    i = wp.tid()
    t = x[i]
    x_grad[i] = y_grad[i] * wp.cos(t * t) * (t + t)


@wp.kernel(module="unique", enable_backward=False)
def chirp_curvature_kernel(x: wp.array[float], weight: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    phase = x[i] * x[i]
    out[i] = weight[i] * (2.0 * wp.cos(phase) - 4.0 * phase * wp.sin(phase))


@custom_op("course::chirp", mutates_args=())
def chirp(x: Tensor) -> Tensor:
    return run(chirp_kernel, x)


@custom_op("course::chirp_backward", mutates_args=())
def chirp_backward(x: Tensor, y_grad: Tensor) -> Tensor:
    return run(chirp_vjp_kernel, x, y_grad)


def first_formula(ctx, y_grad):
    (x,) = ctx.saved_tensors
    return chirp_backward(x, y_grad)


def second_formula(ctx, seed):
    if torch.is_grad_enabled():
        raise RuntimeError("chirp has no third derivative.")
    x, y_grad = ctx.saved_tensors
    return run(chirp_curvature_kernel, x, seed * y_grad), chirp_backward(x, seed)


chirp.register_autograd(first_formula, setup_context=keep_inputs)
chirp_backward.register_autograd(second_formula, setup_context=keep_inputs)
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
