from course_lib.verify import right, wrong

INNER = "[ForceUnroll] for (int k = 0; k < 5; k++)"
CUBIC = "[ForceUnroll] for (int k = 3; k >= 0; k--)"
BLEND = "(1.0 - s) * p[k] + s * p[k + 1]"

ANSWERS = {
    "tight-bound": [
        wrong("one too few", r"past its \[MaxIters\(11\)\]", {"MaxIters(12)": "MaxIters(11)"}),
        wrong(
            "too few, unchecked",
            r"past its \[MaxIters\(4\)\]",
            {"MaxIters(12)": "MaxIters(4)", "%%slang newton": "%%slang newton --unchecked"},
        ),
        wrong("still generous", "budget is 96", {"MaxIters(12)": "MaxIters(100)"}),
        wrong("cuts the loop short", "exactly `steps` trips", {"k < steps": "k < min(steps, 10)"}),
        wrong("an epsilon under the quotient", "x is tiny", {"target / v": "target / (v + 1e-8)"}),
        right(
            "counts from one, with room to spare",
            {"MaxIters(12)": "MaxIters(16)", "int k = 0; k < steps; k++": "int k = 1; k <= steps; k++"},
        ),
    ],
    "unroll-triangle": [
        wrong(
            "leaves the inner loop rolled",
            "still rolled",
            {INNER: INNER.replace("ForceUnroll", "MaxIters(5)")},
        ),
        wrong(
            "leaves the outer loop rolled",
            "still rolled",
            {"[ForceUnroll] for (int level": "[MaxIters(5)] for (int level"},
        ),
        wrong("skips one blend too many", "Level 1 blends 5", {"k < 6 - level": "k < 5 - level"}),
        wrong("nudges t off the end", "epsilon", {"float s = t[i];": "float s = t[i] + 1e-7;"}),
        right("lerp, and no skipping", {BLEND: "lerp(p[k], p[k + 1], s)", "if (k < 6 - level)": ""}),
    ],
    "mixed-loops": [
        wrong(
            "rolls the inner loop",
            "nested loop.*unroll",
            {CUBIC: CUBIC.replace("ForceUnroll", "MaxIters(4)")},
        ),
        wrong("reads the tensor on each trip", "tensor read inside", {"v + coefficients[k]": "v + a[k]"}),
        wrong("too small a bound", r"past its \[MaxIters\(9\)\]", {"MaxIters(10)": "MaxIters(9)"}),
        wrong(
            "pow",
            "no slope",
            {
                "total = total * v + coefficients[k]": "total += coefficients[k] * pow(v, float(k))",
                "%%slang orbits": "%%slang orbits --no-repair",
            },
        ),
        wrong("stops at 1,024", "the last 77 elements", {"i >= x.size(0)": "i >= min(x.size(0), 1024)"}),
        wrong("writes tanh out", "overflow", {"tanh(total)": "1.0 - 2.0 / (exp(2.0 * total) + 1.0)"}),
        right(
            "a dot product",
            {
                CUBIC: "",
                "total = total * v + coefficients[k]": "total = dot(float4(1.0, v, v * v, v * v * v), packed)",
                "    float v = x[i];": "    float4 packed = float4(a[0], a[1], a[2], a[3]);\n    float v = x[i];",
            },
        ),
        wrong(
            "adds to an array that was never set",
            "NaN",
            {"coefficients[k] = a[k]": "coefficients[k] += a[k]"},
        ),
    ],
}

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "mixed-loops": [
        """
%%slang orbits
[Differentiable]
float advance(float4 c, float v)
{
    return tanh(dot(c, float4(1.0, v, v * v, v * v * v)));
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void orbit(DiffTensorView x, DiffTensorView a, no_diff int steps, DiffTensorView y)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i >= x.size(0))
        return;
    float4 c = float4(a[0], a[1], a[2], a[3]);
    float v = x[i];
    [MaxIters(10)] for (int k = 0; k < steps; k++)
        v = advance(c, v);
    y[i] = v;
}
""",
        """
%%slang orbits
[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void orbit(DiffTensorView x, DiffTensorView a, no_diff int steps, DiffTensorView y)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i < x.size(0))
    {
        let a0 = a[0];
        let a1 = a[1];
        let a2 = a[2];
        let a3 = a[3];
        var v = x[i];
        [MaxIters(10)]
        for (int trip = 1; trip <= steps; trip++)
            v = tanh(a0 + v * (a1 + v * (a2 + v * a3)));
        y[i] = v;
    }
}
""",
    ],
    "tight-bound": [
        """
%%slang newton
[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void root(DiffTensorView x, no_diff int steps, DiffTensorView y)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i >= x.size(0))
        return;
    float target = x[i];
    float v = target;
    [ForceUnroll]
    for (int k = 0; k < 12; k++)
        if (k < steps)
            v = 0.5 * (v + target / v);
    y[i] = v;
}
""",
        """
%%slang newton
static const int MOST_STEPS = 12;

[Differentiable]
float heron(float target, int steps)
{
    float guess = target;
    [MaxIters(MOST_STEPS)]
    for (int done = 0; done < steps; ++done)
        guess = (guess + target / guess) / 2.0;
    return guess;
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void root(DiffTensorView x, no_diff int steps, DiffTensorView y)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i < x.size(0))
        y[i] = heron(x[i], steps);
}
""",
    ],
    "unroll-triangle": [
        """
%%slang casteljau
[Differentiable]
float quadratic(float a, float b, float c, float s)
{
    return lerp(lerp(a, b, s), lerp(b, c, s), s);
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void blend(DiffTensorView t, DiffTensorView control, DiffTensorView y)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i >= t.size(0))
        return;
    float s = t[i];
    float p[4];
    [ForceUnroll] for (int k = 0; k < 4; k++)
        p[k] = quadratic(control[k], control[k + 1], control[k + 2], s);
    y[i] = lerp(quadratic(p[0], p[1], p[2], s), quadratic(p[1], p[2], p[3], s), s);
}
""",
        """
%%slang casteljau
static const int COUNT = 6;

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void blend(DiffTensorView t, DiffTensorView control, DiffTensorView y)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
    if (i >= t.size(0))
        return;
    float s = t[i];
    float[COUNT] p;
    [ForceUnroll] for (int k = 0; k < COUNT; k++)
        p[k] = control[k];
    [ForceUnroll] for (int left = COUNT - 1; left > 0; left--)
    {
        [ForceUnroll] for (int k = 0; k < COUNT - 1; k++)
        {
            if (k >= left)
                continue;
            p[k] += s * (p[k + 1] - p[k]);
        }
    }
    y[i] = p[0];
}
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
