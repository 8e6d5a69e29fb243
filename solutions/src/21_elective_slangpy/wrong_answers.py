from course_lib.verify import right, wrong

UNCHANGED = '''
hills = load("""
[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void hill(DiffTensorView x, DiffTensorView height, no_diff float width, DiffTensorView y)
{
    uint i = cudaThreadIdx().x;
    y[i] = height[0] / (1.0 + x[i] * x[i] / (width * width));
}
""")
'''
ATTACHED = "with_grads(grad_in=upload(y_grad), zero=False)"

ANSWERS = {
    "slangpy-port": [
        wrong("keeps the kernel", "three plain floats", source=UNCHANGED),
        wrong(
            "drops every attribute",
            r"not marked `\[Differentiable\]`",
            {"[Differentiable]\n": "", "no_diff ": ""},
        ),
        wrong("freezes the height", "gradient of height.*constant", {"float height": "no_diff float height"}),
        wrong("squares with pow", "gradient that `pow` gives", {"u * u": "pow(u, 2.0)"}),
        wrong("forgets the width", "`width` is never used", {"x / width": "x"}),
        wrong("keeps an index", "invalid subscript", {"return height": "return height[0]"}),
        right("has one line", {"    float u = x / width;\n": "", "u * u": "x * x / (width * width)"}),
        right("lets the width have a gradient", {"no_diff ": ""}),
    ],
    "slangpy-backward": [
        wrong("zeroes the seed", "zeroes whatever it attaches", {", zero=False": ""}),
        wrong(
            "uploads gaps",
            "this `x` has a stride of 2",
            {"upload(x)": "spy.Tensor.from_numpy(device, x.numpy())"},
        ),
        wrong("seeds with ones", "seed of ones", {"upload(y_grad)": "upload(torch.ones_like(y_grad))"}),
        wrong("returns the values", "values of `x`", {"download(inputs.grad)": "download(inputs)"}),
        wrong(
            "uses PyTorch",
            "never called `.bwds`",
            {"given.square.bwds(inputs, _result=outputs)": "return 2 * x * y_grad"},
        ),
        right(
            "copies the seed in afterwards",
            {ATTACHED: "with_grads()\n    outputs.grad.copy_from_numpy(y_grad.contiguous().numpy())"},
        ),
    ],
    "slangpy-function": [
        wrong("zeroes the seed", "zeroes whatever it attaches", {", zero=False": ""}),
        wrong(
            "attaches the adjoints once",
            "in `backward`, every time",
            {
                "ctx.save_for_backward(x, weight)": "ctx.inputs = upload(x).with_grads(), upload(weight).with_grads()",
                "(upload(each).with_grads() for each in ctx.saved_tensors)": "ctx.inputs",
            },
        ),
        wrong(
            "copies a seed that may have gaps",
            "`upload` makes a tensor contiguous",
            {ATTACHED: "with_grads()\n        y.grad.copy_from_numpy(y_grad.numpy())"},
        ),
        wrong(
            "leaves the inputs on ctx",
            "unsaved-input",
            {"ctx.save_for_backward(x, weight)": "ctx.inputs = x, weight", "ctx.saved_tensors": "ctx.inputs"},
        ),
        right(
            "copies the seed in afterwards",
            {ATTACHED: "with_grads()\n        y.grad.copy_from_numpy(y_grad.contiguous().numpy())"},
        ),
    ],
}

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "slangpy-backward": [
        """
def square_backward(x, y_grad):
    inputs = upload(x).with_grads()
    spare = upload(torch.zeros_like(x)).with_grads(grad_in=upload(y_grad), zero=False)
    given.square.bwds(x=inputs, _result=spare)
    return download(inputs.grad)
""",
        """
def square_backward(x, y_grad):
    values, seed = (each.detach().numpy().copy() for each in (x, y_grad))
    inputs = spy.Tensor.from_numpy(device, values).with_grads()
    outputs = spy.Tensor.empty(device, shape=values.shape, dtype="float").with_grads()
    outputs.grad.copy_from_numpy(seed)
    given.square.bwds(inputs, _result=outputs)
    return torch.tensor(inputs.grad.to_numpy())
""",
    ],
    "slangpy-function": [
        """
class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(*inputs):
        return download(given.scaled(*map(upload, inputs)))

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, y_grad):
        first_order_only()
        inputs = [upload(each).with_grads() for each in ctx.saved_tensors]
        spare = upload(torch.zeros_like(y_grad)).with_grads(grad_in=upload(y_grad), zero=False)
        given.scaled.bwds(*inputs, _result=spare)
        return tuple(download(each.grad) for each in inputs)
""",
        """
class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        y = spy.Tensor.empty(device, shape=tuple(x.shape), dtype="float")
        given.scaled(x=upload(x), weight=upload(weight), _result=y)
        return download(y)

    @staticmethod
    def backward(ctx, y_grad):
        first_order_only()
        x, weight = ctx.saved_tensors
        x_pair, weight_pair = upload(x).with_grads(), upload(weight).with_grads()
        y = given.scaled(x_pair, weight_pair).with_grads()
        y.grad.copy_from_numpy(y_grad.detach().contiguous().numpy())
        given.scaled.bwds(x=x_pair, weight=weight_pair, _result=y)
        x_grad = download(x_pair.grad) if ctx.needs_input_grad[0] else None
        weight_grad = download(weight_pair.grad) if ctx.needs_input_grad[1] else None
        return x_grad, weight_grad
""",
    ],
    "slangpy-port": [
        """
hills = load('''
[Differentiable]
float hill(float x, float height, no_diff float width)
{
    let w2 = width * width;
    return height * w2 / (w2 + x * x);
}
''')
""",
        """
hills = load('''
[Differentiable]
float bell(float u) { return 1.0 / (1.0 + u * u); }

[BackwardDerivativeOf(bell)]
void bell_backward(inout DifferentialPair<float> u, float seed)
{
    float value = bell(u.p);
    u = diffPair(u.p, -2.0 * u.p * value * value * seed);
}

[Differentiable]
float hill(float x, float height, no_diff float width) { return height * bell(x / width); }
''')
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
