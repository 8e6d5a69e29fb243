from course_lib.verify import right, wrong

SEED = "copy_of(matrix_grad)"
LAUNCH = "launch.launchRaw(**cover(len(points)))\n        return control_grad"
HORNER = "total = (1.0 - s) * total + WAYS[k] * power"
NUDGED = "total += pow(1.0 - s + {}, float(N - 1 - k)) * WAYS[k] * power"
BACKWARD = "(weights[part] * f(leaf, points[part])).sum().backward()"


def root(body):
    return f"def capped_root(D, floor):\n    {body}"


ANSWERS = {
    "seed-and-launch": [
        wrong("leaves the zero seed", "the seed is zero", {SEED: "torch.zeros_like(spare)"}),
        wrong("seeds with ones", "seed of ones", {SEED: "torch.ones_like(spare)"}),
        wrong("borrows the seed", "needs a copy", {SEED: "matrix_grad.contiguous()"}),
        wrong(
            "leaves one thread",
            "first point's share",
            {LAUNCH: "launch.launchRaw((1, 1, 1), (1, 1, 1))\n        return control_grad"},
        ),
        wrong(
            "a thread for each control point",
            "first 64 points",
            {LAUNCH: "launch.launchRaw(**cover(len(control)))\n        return control_grad"},
        ),
        wrong(
            "a fixed grid of 4,096 threads",
            "gradient of control",
            {LAUNCH: "launch.launchRaw(**cover(4096))\n        return control_grad"},
        ),
        right(
            "copies into a new tensor, with other blocks",
            {
                SEED: "torch.empty_like(spare).copy_(matrix_grad)",
                "cover(len(points))": "cover(len(points), 5)",
            },
        ),
        wrong(
            "a gradient on the CPU",
            "puts a tensor on the CPU",
            {("control.new_zeros(control.shape)"): "torch.zeros(control.shape)"},
        ),
    ],
    "repair-evaluator": [
        wrong("leaves the guard", r"thread 9, read t\[9\]", {"i >= t": "i > t"}),
        wrong("leaves the bound", r"past its \[MaxIters\(5\)\]", {"MaxIters(N)": "MaxIters(N - 1)"}),
        wrong(
            "leaves pow",
            "no slope where its base.*is 1 - t",
            {HORNER: "total += pow(1.0 - s, float(N - 1 - k)) * WAYS[k] * power"},
        ),
        *(
            wrong(f"an epsilon of {epsilon}", "epsilon is no repair", {HORNER: NUDGED.format(epsilon)})
            for epsilon in ("1e-5", "1e-6", "1e-7")
        ),
        wrong(
            "still adds",
            "`y\\[0, 1\\]`.*adds to what `y` held",
            {"y[i, 1] = total.y": "y[i, 1] = y[i, 1] + total.y"},
        ),
        right(
            "an unrolled inner product",
            {
                "[MaxIters(N)]": "[ForceUnroll]",
                HORNER: "float rest = 1.0;\n"
                "        [ForceUnroll] for (int j = 0; j < N; j++) if (j > k) rest *= 1.0 - s;\n"
                "        total += rest * WAYS[k] * power",
            },
        ),
    ],
    "capped-root": [
        wrong("an epsilon", "must not change", source=root("return D.sign() * (D.abs() + floor).sqrt()")),
        wrong(
            "where",
            "even if it is unused",
            source=root(
                "f = D.sign() * D.abs().sqrt()\n    return torch.where(D.abs() > floor, f, f.detach())"
            ),
        ),
        wrong(
            "no slope below the floor", "capped, not zero", {"f_grad /": "f_grad * (D.abs() > ctx.floor) /"}
        ),
        wrong("keeps the sign", "never negative", {"f_grad /": "f_grad * D.sign() /"}),
        wrong("ignores the upstream gradient", "left out", {"f_grad /": "1 /"}),
        right(
            "detach",
            source=root(
                "d = D.detach()\n    line = D * 0.5 * d.abs().clamp(min=floor).rsqrt()\n"
                "    return d.sign() * d.abs().sqrt() + (line - line.detach())"
            ),
        ),
        wrong("keeps the floor on the class", "calls share state", {"ctx.floor": "CappedRoot.floor"}),
    ],
    "chunked-gradient": [
        wrong(
            "drops the short chunk",
            "which is short",
            {"len(points), chunk": "len(points) - chunk + 1, chunk"},
        ),
        wrong(
            "one backward at the end",
            "are alive",
            {
                "    for first": "    loss = 0\n    for first",
                BACKWARD: "loss = loss + (weights[part] * f(leaf, points[part])).sum()\n    loss.backward()",
            },
        ),
        wrong("clears between chunks", "alone", {BACKWARD: "leaf.grad = None\n        " + BACKWARD}),
        wrong("takes means", "in chunks of 5", {".sum()": ".mean()"}),
        wrong("marks the caller's tensor", "was changed", {"control.detach()": "control"}),
        right(
            "split, and a VJP for each piece",
            source="""
            def chunked_gradient(f, control, points, weights, chunk):
                P = control.clone().requires_grad_()
                pieces = zip(points.split(chunk), weights.split(chunk))
                return sum(torch.autograd.grad(f(P, q), P, w)[0] for q, w in pieces)
            """,
        ),
    ],
    "unknown-fault": [
        wrong(
            "writes the root out",
            "20,000 points",
            {"span(end - start)": "sqrt(dot(end - start, end - start))"},
        ),
        wrong("only moves the threshold", "much shorter segments", {"size > 0.0": "size > 1e-6"}),
        wrong("divides by zero", "points are equal", {"size > 0.0": "true"}),
        right(
            "a dot product with a fixed direction",
            {
                "y[i] = span(end - start);": "float2 v = detach(end - start);\n"
                "    y[i] = dot(end - start, detach(v / max(length(v), 1e-30)));"
            },
        ),
    ],
}

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "capped-root": [
        """
def capped_root(D, floor):
    fixed = D.detach()
    size = fixed.abs()
    slope = 0.5 * size.clamp_min(floor).rsqrt()
    return fixed.sign() * size.sqrt() + slope * (D - fixed)
""",
        """
class SignedRoot(torch.autograd.Function):
    @staticmethod
    def forward(D, floor):
        return torch.copysign(D.abs().sqrt(), D)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.smallest = inputs[1] ** 0.5
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx, upstream):
        first_order_only()
        (root,) = ctx.saved_tensors
        return upstream / (2 * root.abs().clamp(min=ctx.smallest)), None


capped_root = SignedRoot.apply
""",
    ],
    "chunked-gradient": [
        """
def chunked_gradient(f, control, points, weights, chunk):
    def share(some_points, some_weights):
        _, gradient = torch.autograd.functional.vjp(lambda P: f(P, some_points), control, some_weights)
        return gradient

    return sum(map(share, points.split(chunk), weights.split(chunk)), torch.zeros_like(control))
""",
        """
@torch.enable_grad()
def chunked_gradient(f, control, points, weights, chunk):
    leaf = torch.nn.Parameter(control.detach().clone())
    leaf.grad = torch.zeros_like(leaf)
    for start in range(0, len(points), chunk):
        part = slice(start, start + chunk)
        f(leaf, points[part]).backward(weights[part], inputs=[leaf])
    return leaf.grad
""",
    ],
    "repair-evaluator": [
        """
%%slang curves -D N=6 --no-repair
[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void evaluate(DiffTensorView control, DiffTensorView t, DiffTensorView y)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i >= t.size(0))
        return;
    float s = t[i];
    float2 p[N];
    [ForceUnroll] for (int k = 0; k < N; k++)
        p[k] = float2(control[k, 0], control[k, 1]);
    [ForceUnroll] for (int level = 1; level < N; level++)
    {
        [ForceUnroll] for (int k = 0; k < N - 1; k++)
            if (k < N - level)
                p[k] = (1.0 - s) * p[k] + s * p[k + 1];
    }
    y[i, 0] = p[0].x;
    y[i, 1] = p[0].y;
}
""",
        """
%%slang curves -D N=6 --no-repair
static const float WAYS[N] = {1, 5, 10, 10, 5, 1};

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void evaluate(DiffTensorView control, DiffTensorView t, DiffTensorView y)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i < t.size(0))
    {
        float s = t[i], power = 1.0, across = 0.0, up = 0.0;
        [MaxIters(N)] for (int k = 0; k < N; k++)
        {
            float weight = WAYS[k] * power;
            across = across * (1.0 - s) + weight * control[k, 0];
            up = up * (1.0 - s) + weight * control[k, 1];
            power *= s;
        }
        y[i, 0] = across;
        y[i, 1] = up;
    }
}
""",
    ],
    "seed-and-launch": [
        """
class Sylvester(torch.autograd.Function):
    @staticmethod
    def forward(ctx, control, points):
        ctx.save_for_backward(control, points)
        ctx.sizes = cover(len(points), block=32)
        matrix = control.new_empty(len(points), 10, 10)
        inputs = {"control": control.contiguous(), "points": points.contiguous()}
        mended.sylvester(matrix=matrix, **inputs).launchRaw(**ctx.sizes)
        return matrix

    @staticmethod
    def backward(ctx, matrix_grad):
        first_order_only()
        control, points = map(copy_of, ctx.saved_tensors)
        control_grad = torch.zeros_like(control)
        seed = control.new_empty(matrix_grad.shape).copy_(matrix_grad)
        pairs = {"control": (control, control_grad), "matrix": (torch.empty_like(seed), seed)}
        mended.sylvester.bwd(points=points, **pairs).launchRaw(**ctx.sizes)
        return control_grad, None
""",
        """
class Sylvester(torch.autograd.Function):
    @staticmethod
    def forward(ctx, control, points):
        ctx.save_for_backward(control, points)
        matrix = control.new_empty(len(points), 10, 10)
        control, points = control.contiguous(), points.contiguous()
        mended.sylvester(control=control, points=points, matrix=matrix).launchRaw(**cover(len(points)))
        return matrix

    @staticmethod
    def backward(ctx, matrix_grad):
        first_order_only()
        control, points = (tensor.contiguous() for tensor in ctx.saved_tensors)
        total = torch.zeros_like(control)
        for some_points, upstream in zip(points.split(512), matrix_grad.split(512), strict=True):
            matrix = (control.new_empty(upstream.shape), upstream.contiguous().clone())
            launch = mended.sylvester.bwd(control=(control, total), points=some_points, matrix=matrix)
            launch.launchRaw(blockSize=(64, 1, 1), gridSize=(8, 1, 1))
        return total, None
""",
    ],
    "unknown-fault": [
        """
%%slang ruler --no-repair
[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void measure(DiffTensorView points, DiffTensorView y)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i + 1 >= points.size(0))
        return;
    float dx = points[i + 1, 0] - points[i, 0];
    float dy = points[i + 1, 1] - points[i, 1];
    float scale = detach(max(abs(dx), abs(dy)));
    float size = 0.0;
    if (scale > 0.0)  // The slope of sqrt is capped near zero, so keep its argument at 1 or more.
        size = scale * length(float2(dx / scale, dy / scale));
    y[i] = size;
}
""",
        """
%%slang ruler --no-repair
float2 direction(float2 v)
{
    float largest = max(abs(v.x), abs(v.y));
    if (largest == 0.0)
        return float2(0.0);
    return normalize(v / largest);
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void measure(DiffTensorView points, DiffTensorView y)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i + 1 >= points.size(0))
        return;
    float2 segment = float2(points[i + 1, 0] - points[i, 0], points[i + 1, 1] - points[i, 1]);
    float2 unit = no_diff direction(segment);
    y[i] = dot(unit, segment);
}
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
