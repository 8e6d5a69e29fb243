from course_lib.verify import right, wrong

USUAL = """
class Rosenbrock(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.x = wp.from_torch(x, dtype=wp.vec2, requires_grad=True)
        ctx.y = wp.zeros(len(x), dtype=float, requires_grad=True)
        wp.launch(rosenbrock_kernel, len(x), [ctx.x], [ctx.y])
        return wp.to_torch(ctx.y)

    @staticmethod
    def backward(ctx, y_grad):
        ctx.y.grad = wp.from_torch(y_grad)
        wp.launch(rosenbrock_kernel, len(y_grad), [ctx.x], [ctx.y], [None], [None], adjoint=True)
        return wp.to_torch(ctx.x.grad)
"""

BY_HAND = """
@wp.kernel(module="unique")
def both(x: wp.array2d[float], y: wp.array[float], slope: wp.array2d[float]):
    i = wp.tid()
    across = x[i, 1] - x[i, 0] * x[i, 0]
    y[i] = (1.0 - x[i, 0]) * (1.0 - x[i, 0]) + 100.0 * across * across
    slope[i, 0] = 2.0 * (x[i, 0] - 1.0) - 400.0 * x[i, 0] * across
    slope[i, 1] = 200.0 * across

class Rosenbrock(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y, slope = x.new_empty(len(x)), x.new_empty(len(x), 2)
        wp.launch(both, len(x), [wp.from_torch(x.detach()), y, slope], record_cmd=True).launch()
        ctx.save_for_backward(slope)
        return y

    @staticmethod
    def backward(ctx, y_grad):
        return y_grad[:, None] * ctx.saved_tensors[0]
"""

ANSWERS = {
    "two-input-backward": [
        wrong(
            "swaps the gradients",
            "wrong-gradient.*Also affected: `b`",
            {"return a_grad, b_grad": "return b_grad, a_grad"},
        ),
        wrong(
            "shares one buffer",
            "wrong-gradient.*Also affected: `b`",
            {"a_grad, b_grad = torch.zeros_like(a), ": "a_grad = b_grad = "},
        ),
        wrong("uses empty", "full of NaN", {"zeros_like": "empty_like"}),
        wrong("returns one gradient", "number of gradients", {"return a_grad, b_grad": "return a_grad"}),
        wrong("forgets adjoint=True", "never its adjoint", {"            adjoint=True,\n": ""}),
        right(
            "buffers in adj_inputs, which this kernel allows",
            {", grad=a_grad": "", ", grad=b_grad": "", "[None, None]": "[lend(a_grad), lend(b_grad)]"},
        ),
        wrong(
            "an output on the CPU",
            "`torch.empty` puts a tensor on the CPU",
            {"a.new_empty(len(a))": "torch.empty(len(a))"},
        ),
        wrong(
            "gradients on the CPU",
            "`torch.zeros` puts a tensor on the CPU.*in `backward`",
            {"torch.zeros_like(a), torch.zeros_like(b)": "torch.zeros(len(a)), torch.zeros(len(b))"},
        ),
        wrong(
            "a backward pass in PyTorch",
            "gradient does not come from a kernel",
            {"return a_grad, b_grad": "return y_grad * b.sin(), y_grad * a * b.cos()"},
        ),
        right(
            "makes its buffers on the CPU, and moves them",
            {
                "torch.zeros_like(a), torch.zeros_like(b)": (
                    "torch.zeros(len(a)).to(a.device), torch.zeros(len(b)).to(b)"
                )
            },
        ),
    ],
    "repair-function": [
        wrong("leaves the empty buffer", "full of NaN", {"zeros_like": "empty_like"}),
        wrong(
            "leaves x on ctx",
            "unsaved-input",
            {"ctx.save_for_backward(x)": "ctx.x = x.detach()", "ctx.saved_tensors[0]": "ctx.x"},
        ),
        wrong(
            "leaves the borrowed seed",
            "mutates-upstream",
            {"copy_of(y_grad)": "y_grad.contiguous()"},
        ),
        right(
            "copies",
            {
                "ctx.save_for_backward(x)": "ctx.x = x.detach().clone()",
                "ctx.saved_tensors[0]": "ctx.x",
                "copy_of(y_grad)": "y_grad.contiguous().clone()",
            },
        ),
        wrong("keeps the width on the class", "calls share state", {"ctx.width": "Bell.width"}),
    ],
    "rosenbrock-function": [
        wrong("the usual pattern", "writes-grad", source=USUAL),
        wrong(
            "zeros before contiguous",
            "copies strides",
            {"        x = x.contiguous()\n": "", "lend(x, wp.vec2": "lend(x.contiguous(), wp.vec2"},
        ),
        wrong("stops at 1,024 rows", "should be", {"dim=len(x),\n": "dim=min(len(x), 1024),\n"}),
        wrong(
            "stops at 65,536 rows",
            "Smaller inputs were right",
            {"dim=len(x),\n": "dim=min(len(x), 65536),\n"},
        ),
        wrong(
            "a thread for each number",
            "wrote past the end of `y`",
            {"dim=len(x), inputs=[points]": "dim=x.numel(), inputs=[points]"},
        ),
        wrong("seeds with ones", "whatever the upstream", {"copy_of(y_grad)": "torch.ones(len(x))"}),
        wrong("plain torch", "ran no Warp kernel", source="class Rosenbrock:\n    apply = rosenbrock_torch"),
        right("a recorded launch with the slope by hand", source=BY_HAND),
        wrong(
            "an output on the CPU",
            "`torch.empty` puts a tensor on the CPU",
            {"x.new_empty(len(x))": "torch.empty(len(x))"},
        ),
        wrong(
            "a launch for show",
            "values do not come from a kernel",
            source="""
def launch_for_show(x):
    points, y = x.detach()[:1].contiguous(), x.new_empty(1)
    wp.launch(rosenbrock_kernel, dim=1, inputs=[lend(points, wp.vec2)], outputs=[lend(y)], **beside(x))


class Rosenbrock:
    @staticmethod
    def apply(x):
        launch_for_show(x)
        return (1 - x[:, 0]) ** 2 + 100 * (x[:, 1] - x[:, 0] ** 2) ** 2
""",
        ),
    ],
}
