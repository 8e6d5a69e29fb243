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
