from course_lib.verify import right, wrong

BOTH_TANGENTS = "fwd_diff(f)(diffPair(x[i], x_tangent[i]), diffPair(y[i], y_tangent[i])).d"
READ = "    z_tangent += z_field.dual.to_torch(x.device)"

ANSWERS = {
    "tangent-in-kernel": [
        wrong("stops at 1,024", "should be", {"i >= x.size(0)": "i >= min(x.size(0), 1024u)"}),
        wrong("takes the value", "the value of f", {")).d;": ")).p;"}),
        wrong("tangents of one", "tangents of 1", {"x_tangent[i]": "1.0", "y_tangent[i]": "1.0"}),
        wrong("forgets y", "Only x's tangent", {"y_tangent[i]": "0.0"}),
        right(
            "two calls",
            {
                BOTH_TANGENTS: "x_tangent[i] * fwd_diff(f)(diffPair(x[i], 1.0), diffPair(y[i], 0.0)).d"
                " + y_tangent[i] * fwd_diff(f)(diffPair(x[i], 0.0), diffPair(y[i], 1.0)).d"
            },
        ),
        wrong("adds to its output", "adds to what `z_tangent` held", {"z_tangent[i] =": "z_tangent[i] +="}),
    ],
    "repair-both-modes": [
        wrong(
            "leaves the helper a constant",
            "both are wrong where x > y",
            {"* fade(": "* no_diff fade(", "[Differentiable]\nfloat fade": "float fade"},
        ),
        wrong("detaches instead", "both are wrong where x > y", {"fade(x - y)": "detach(fade(x - y))"}),
        right("no_diff does not stop a differentiable helper", {"* fade(": "* no_diff fade("}),
        wrong(
            "leaves the adjoints in the pairs",
            "What is in each pair",
            {"diffPair(y[i], 0.0)).d": "y_pair).d", "(g)(diffPair(x[i], 0.0)": "(g)(x_pair"},
        ),
        wrong(
            "both tangents at once",
            "sum of the two",
            {"0.0)).d": "1.0)).d", "(g)(diffPair(x[i], 0.0)": "(g)(diffPair(x[i], 1.0)"},
        ),
        wrong("drops the fade", "`reverse\\[.*elements are wrong", {" * fade(x - y)": ""}),
        right("inlines the helper", {"fade(x - y)": "exp((y - x) * (x - y))"}),
    ],
    "taichi-jvp": [
        wrong("reads once, at the end", "clears every `.dual`", {"    " + READ: READ}),
        wrong("a tensor as the seed", "give it a list", {"tangent.tolist()": "tangent"}),
        wrong("seeds of one", "tangents of 1", {"tangent.tolist()": "[1.0] * 1024"}),
        wrong("never loads y", "z_tangent.*elements are wrong", {"    y_field.from_torch(y)\n": ""}),
        right(
            "scales the partial derivatives",
            {"tangent.tolist()": "[1.0] * 1024", "+= z_field": "+= tangent * z_field"},
        ),
        wrong("a result on the CPU", "puts a tensor on the CPU", {"to_torch(x.device)": "to_torch()"}),
        wrong(
            "the tangent in PyTorch",
            "gradient does not come from a kernel",
            {
                "    return z_tangent": (
                    "    wave = torch.where(x > y, 0, 0.785398163 * torch.cos(0.785398163 * x))\n"
                    "    return (y + wave) * x_tangent + x * y_tangent"
                )
            },
        ),
    ],
    "reverse-over-forward": [
        wrong("differentiates the value", "the gradient of f", {"y_tangent)).d": "y_tangent)).p"}),
        wrong("swaps the tangents", "tangents have changed", {"x_tangent[i], y_t": "y_tangent[i], x_t"}),
        wrong("a seed of zero", "all zeros", {"[i], 1.0)": "[i], 0.0)"}),
        wrong("no guard", "x has 70 elements", {"if (i >= x.size(0))": "if (false)"}),
        right(
            "the tangents as pairs too",
            {
                "no_diff ": "",
                "bwd_diff(slope)(x_pair, y_pair, x_tangent[i], y_tangent[i], 1.0);": (
                    "var u = diffPair(x_tangent[i]); var v = diffPair(y_tangent[i]);\n"
                    "    bwd_diff(slope)(x_pair, y_pair, u, v, 1.0);"
                ),
            },
        ),
    ],
}

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "repair-both-modes": [
        """
%%slang agreeing
[Differentiable]
float g(float x, float y)
{
    float lead = x > y ? x - y : 0.0;
    return x * y * exp(-lead * lead);
}

[AutoPyBindCUDA] [CUDAKernel]
void gradients(TensorView<float> x, TensorView<float> y,
               TensorView<float> reverse, TensorView<float> forward)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i >= x.size(0))
        return;
    var x_pair = diffPair(x[i], 0.0);
    var y_pair = diffPair(y[i], 0.0);

    // Forward mode goes first, while both pairs still hold zeros.
    forward[i, 0] = fwd_diff(g)(diffPair(x[i], 1.0), y_pair).d;
    forward[i, 1] = fwd_diff(g)(x_pair, diffPair(y[i], 1.0)).d;

    bwd_diff(g)(x_pair, y_pair, 1.0);
    reverse[i, 0] = x_pair.d;
    reverse[i, 1] = y_pair.d;
}
""",
        """
%%slang agreeing
[Differentiable]
float fade(float t) { return exp(-t * t); }

[Differentiable]
float g(float2 p)
{
    float product = p.x * p.y;
    if (p.x > p.y)
        product *= fade(p.x - p.y);
    return product;
}

[AutoPyBindCUDA] [CUDAKernel]
void gradients(TensorView<float> x, TensorView<float> y,
               TensorView<float> reverse, TensorView<float> forward)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i >= x.size(0))
        return;
    float2 p = float2(x[i], y[i]);
    var pair = diffPair(p, float2(0.0));
    bwd_diff(g)(pair, 1.0);
    for (uint axis = 0; axis < 2; axis++)
    {
        float2 unit = axis == 0 ? float2(1.0, 0.0) : float2(0.0, 1.0);
        reverse[i, axis] = pair.d[axis];
        forward[i, axis] = fwd_diff(g)(diffPair(p, unit)).d;
    }
}
""",
    ],
    "reverse-over-forward": [
        """
%%slang curvature
[Differentiable]
float f(float x, float y)
{
    return x > y ? x * y : y * x + sin(0.785398163 * x);
}

[Differentiable]
float slope_along(no_diff float2 v, float2 p)
{
    return fwd_diff(f)(diffPair(p.x, v.x), diffPair(p.y, v.y)).d;
}

[AutoPyBindCUDA] [CUDAKernel]
void hessian_product(TensorView<float> x, TensorView<float> y,
                     TensorView<float> x_tangent, TensorView<float> y_tangent, TensorView<float> product)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i < x.size(0))
    {
        var p = diffPair(float2(x[i], y[i]), float2(0.0));
        bwd_diff(slope_along)(float2(x_tangent[i], y_tangent[i]), p, 1.0);
        product[i, 0] = p.d.x;
        product[i, 1] = p.d.y;
    }
}
""",
        """
%%slang curvature
[Differentiable]
float f(float x, float y)
{
    return x > y ? x * y : y * x + sin(0.785398163 * x);
}

[Differentiable]
float2 gradient(float x, float y)
{
    let by_x = fwd_diff(f)(diffPair(x, 1.0), diffPair(y, 0.0));
    let by_y = fwd_diff(f)(diffPair(x, 0.0), diffPair(y, 1.0));
    return float2(by_x.d, by_y.d);
}

[AutoPyBindCUDA] [CUDAKernel]
void hessian_product(TensorView<float> x, TensorView<float> y,
                     TensorView<float> x_tangent, TensorView<float> y_tangent, TensorView<float> product)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i >= product.size(0))
        return;
    DifferentialPair<float> x_pair = diffPair(x[i]), y_pair = diffPair(y[i]);
    bwd_diff(gradient)(x_pair, y_pair, float2(x_tangent[i], y_tangent[i]));
    product[i, 0] = x_pair.d;
    product[i, 1] = y_pair.d;
}
""",
    ],
    "taichi-jvp": [
        """
def taichi_jvp(x, y, x_tangent, y_tangent):
    def slopes(param):
        with ti.ad.FwdMode(loss=z_field, param=param, seed=[1.0] * len(x)):
            evaluate()
        return z_field.dual.to_torch(x.device)

    x_field.from_torch(x)
    y_field.from_torch(y)
    return slopes(x_field) * x_tangent + slopes(y_field) * y_tangent
""",
        """
clock = ti.field(ti.f32, shape=1, needs_dual=True)
line = ti.field(ti.f32, shape=(4, 1024))


@ti.kernel
def move_inputs():
    for i in x_field:
        x_field[i] = line[0, i] + clock[0] * line[2, i]
        y_field[i] = line[1, i] + clock[0] * line[3, i]


def taichi_jvp(x, y, x_tangent, y_tangent):
    line.from_torch(torch.stack([x, y, x_tangent, y_tangent]))
    with ti.ad.FwdMode(loss=z_field, param=clock, seed=[1.0]):
        move_inputs()
        evaluate()
    return z_field.dual.to_torch(device=x.device)
""",
    ],
    "tangent-in-kernel": [
        """
%%slang directional
[Differentiable]
float f(float x, float y)
{
    return x > y ? x * y : y * x + sin(0.785398163 * x);
}

[AutoPyBindCUDA] [CUDAKernel]
void jvp(TensorView<float> x, TensorView<float> y,
         TensorView<float> x_tangent, TensorView<float> y_tangent, TensorView<float> z_tangent)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i >= x.size(0))
        return;
    let moving_x = DifferentialPair<float>(x.load(i), x_tangent.load(i));
    let moving_y = DifferentialPair<float>(y.load(i), y_tangent.load(i));
    DifferentialPair<float> z = fwd_diff(f)(moving_x, moving_y);
    z_tangent.store(i, z.getDifferential());
}
""",
        """
%%slang directional
[Differentiable]
float f(float x, float y)
{
    return x > y ? x * y : y * x + sin(0.785398163 * x);
}

[Differentiable]
float along(float t, no_diff float2 origin, no_diff float2 velocity)
{
    return f(origin.x + t * velocity.x, origin.y + t * velocity.y);
}

[AutoPyBindCUDA] [CUDAKernel]
void jvp(TensorView<float> x, TensorView<float> y,
         TensorView<float> x_tangent, TensorView<float> y_tangent, TensorView<float> z_tangent)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i >= x.size(0))
        return;
    float2 origin = float2(x[i], y[i]), velocity = float2(x_tangent[i], y_tangent[i]);
    z_tangent[i] = fwd_diff(along)(diffPair(0.0, 1.0), origin, velocity).d;
}
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
