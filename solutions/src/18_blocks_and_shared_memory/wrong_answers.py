from course_lib.verify import right, wrong

WAIT = "GroupMemoryBarrierWithGroupSync();"
LEFT = "(t + size - 1) % size"
LARGER = "slots[t] = max(slots[t], slots[t + gap]);"
LAST_WAIT = f"{WAIT}  // everyone has the total, so the slots may be used again"
ADJOINT = "block_sum(total_grad)"
STRIDED = "for (uint k = t; k < width; k += step)"
VARIANCE = "wp.tile_sum(centred * centred)[0] / float(width)"

ANSWERS = {
    "left-neighbour": [
        wrong("no barrier, and no --races", r"race on slots\[", {WAIT: "", " --races": ""}),
        wrong("subtracts from a uint", "wraps to 2", {LEFT: "(t - 1) % size"}),
        wrong("looks right", "on the right", {LEFT: "(t + 1) % size"}),
        right("writes to the right", {"slots[t] = v": "slots[(t + 1) % size] = v", LEFT: "t"}),
    ],
    "block-max": [
        wrong("starts from 0", "starting value of 0 wins", {"mine = x[row, 0]": "mine = 0.0"}),
        wrong(
            "waits inside the if",
            "race on slots.*must reach it",
            {f"{LARGER}\n        {WAIT}": f"{{ {LARGER} {WAIT} }}"},
        ),
        wrong("still adds", "The tree adds", {LARGER: "slots[t] += slots[t + gap];"}),
        right(
            "doubles the gap, from the lowest float",
            {
                "gap = cudaBlockDim().x / 2; gap > 0; gap /= 2": "gap = 1; gap < cudaBlockDim().x; gap *= 2",
                "t < gap": "t % (2 * gap) == 0",
                "mine = x[row, 0]": "mine = -3.4e38",
            },
        ),
        wrong("starts from -1e30", "starting value wins", {"x[row, 0];": "-1e30;"}),
        wrong(
            "starts from its own element",
            "spare thread.*another starting value",
            {"x[row, 0];": "x[row, t];"},
        ),
        wrong("starts from the second element", "read x\\[0, 1\\]", {"x[row, 0];": "x[row, 1];"}),
        wrong("starts from the first row", "`y\\[[12], ", {"x[row, 0];": "x[0, 0];"}),
    ],
    "missing-barrier": [
        wrong(
            "keeps the guard",
            "never reaches",
            {"    float mine": "    if (t >= width) return;\n    float mine"},
        ),
        wrong("waits, and then reads", r"race on slots\[0\]", {"return total;": "return slots[0];"}),
        wrong("everyone writes the result", r"race on y\[0\]", {"if (t == 0)": ""}),
        right(
            "waits between the calls", {LAST_WAIT: "", "    float result": f"    {WAIT}\n    float result"}
        ),
        wrong(
            "does not wait after reading",
            (
                "read it in the call on line \\d+ and thread \\d+ wrote it in the call on line.*float "
                "mean = .*float result = "
            ),
            {
                (
                    "    GroupMemoryBarrierWithGroupSync();  // everyone has the total, so the slots may "
                    "be used again\n"
                ): ""
            },
        ),
    ],
    "tree-adjoint": [
        wrong("hands its own back", "only its own copy's", {ADJOINT: "total_grad"}),
        wrong("takes the adjoints for equal", "adjoints differ", {ADJOINT: "total_grad * cudaBlockDim().x"}),
        wrong("averages", "are averaged", {ADJOINT: f"{ADJOINT} / cudaBlockDim().x"}),
        right("negates twice", {ADJOINT: "-block_sum(-total_grad)"}),
        wrong(
            "the mean square minus the squared mean",
            "cancellation",
            {"block_sum(centred * centred) / width": "block_sum(v * v) / width - mean * mean"},
        ),
    ],
    "one-atomic-a-block": [
        wrong(
            "the others add 0",
            "took 288 atomic additions",
            {"if (t == 0)": "", "(k, part,": "(k, t == 0 ? part : 0.0,"},
        ),
        wrong("everyone adds the sum", "Every thread adds", {"if (t == 0)": ""}),
        wrong(
            "drops the atomic",
            r"race on c_grad\[0\].*different blocks",
            {"c_grad.InterlockedAdd(k, part, old)": "c_grad[k] = c_grad[k] + part"},
        ),
        right("takes turns to add", {"t == 0": "t == k % cudaBlockDim().x"}),
        wrong(
            "thread k adds coefficient k", "5 coefficients and blocks of 4", {"if (t == 0)": "if (t == k)"}
        ),
    ],
    "softmax-backward-by-blocks": [
        wrong("no tree", "its own part of d", {"block_sum(mine)": "mine"}),
        wrong("sums y_grad alone", "d is the sum of", {"y_grad[row, k] * y[row, k]": "y_grad[row, k]"}),
        wrong("a thread for each element", "wider than its block", {"k += step": "k += width"}),
        right(
            "a run of elements for each thread",
            {STRIDED: "for (uint k = t * width / step; k < (t + 1) * width / step; k++)"},
        ),
    ],
    "tile-layer-norm": [
        wrong("sums the squares", "not averaged", {VARIANCE: "wp.tile_sum(centred * centred)[0]"}),
        wrong(
            "a constant outside the root",
            "outside the square root",
            {"+ 1e-5)": ") + 1e-5)", "wp.sqrt": "(wp.sqrt"},
        ),
        wrong(
            "sums with tile_reduce",
            r"x\.grad.*The values are right",
            {"wp.tile_sum(row)": "wp.tile_reduce(wp.add, row)"},
        ),
        wrong("returns nothing", "returned None", {"return layer_norm": ""}),
        right(
            "multiplies by a reciprocal",
            {"centred / wp.sqrt(variance + 1e-5)": "centred * (variance + 1e-5) ** -0.5"},
        ),
        wrong(
            "the mean square minus the squared mean",
            "cancellation",
            {
                "wp.tile_sum(centred * centred)[0] / float(width)": (
                    "wp.tile_sum(row * row)[0] / float(width) - mean[0] * mean[0]"
                )
            },
        ),
    ],
}

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "block-max": [
        """
%%slang maxima --races
groupshared float slots[1024];

float block_max(float v)
{
    uint t = cudaThreadIdx().x;
    for (uint bit = 1; bit < cudaBlockDim().x; bit <<= 1)
    {
        slots[t] = v;
        GroupMemoryBarrierWithGroupSync();
        v = max(v, slots[t ^ bit]);
        GroupMemoryBarrierWithGroupSync();
    }
    return v;
}

[AutoPyBindCUDA] [CUDAKernel]
void shift(TensorView<float> x, TensorView<float> y)
{
    uint row = cudaBlockIdx().x, t = cudaThreadIdx().x, step = cudaBlockDim().x, width = x.size(1);
    float mine = x[row, 0];
    for (uint k = t; k < width; k += step)
        mine = max(mine, x[row, k]);
    float top = block_max(mine);
    for (uint k = t; k < width; k += step)
        y[row, k] = x[row, k] - top;
}
""",
        """
%%slang maxima --races
groupshared float slots[1024];

float block_max(float v)
{
    int me = cudaThreadIdx().x, size = cudaBlockDim().x;
    slots[me] = v;
    int span = 1;
    while (span < size)
    {
        GroupMemoryBarrierWithGroupSync();
        int low = 2 * span * me;
        if (low + span < size && slots[low + span] > slots[low])
            slots[low] = slots[low + span];
        span *= 2;
    }
    GroupMemoryBarrierWithGroupSync();
    return slots[0];
}

[AutoPyBindCUDA] [CUDAKernel]
void shift(TensorView<float> x, TensorView<float> y)
{
    uint row = cudaBlockIdx().x, t = cudaThreadIdx().x, step = cudaBlockDim().x, width = x.size(1);
    float mine = asfloat(0xff800000u);  // minus infinity
    for (uint k = t; k < width; k += step)
        mine = max(mine, x[row, k]);
    float top = block_max(mine);
    for (uint k = t; k < width; k += step)
        y[row, k] = x[row, k] - top;
}
""",
    ],
    "left-neighbour": [
        """
%%slang neighbours --races
groupshared float slots[1024];

float from_left(float v)
{
    uint t = cudaThreadIdx().x, size = cudaBlockDim().x;
    slots[(t + 1) % size] = v;
    GroupMemoryBarrierWithGroupSync();
    return slots[t];
}

[AutoPyBindCUDA] [CUDAKernel]
void difference(TensorView<float> x, TensorView<float> y)
{
    uint row = cudaBlockIdx().x, t = cudaThreadIdx().x;
    float v = x[row, t];
    y[row, t] = v - from_left(v);
}
""",
        """
%%slang neighbours --races
groupshared float slots[1025];

float from_left(float v)
{
    uint t = cudaThreadIdx().x, size = cudaBlockDim().x;
    slots[t + 1] = v;
    if (t == size - 1)
        slots[0] = v;
    GroupMemoryBarrierWithGroupSync();
    float neighbour = slots[t];
    GroupMemoryBarrierWithGroupSync();
    return neighbour;
}

[AutoPyBindCUDA] [CUDAKernel]
void difference(TensorView<float> x, TensorView<float> y)
{
    uint row = cudaBlockIdx().x, t = cudaThreadIdx().x;
    float v = x[row, t];
    y[row, t] = v - from_left(v);
}
""",
    ],
    "missing-barrier": [
        """
%%slang spread --races
groupshared float slots[1024];

float block_sum(float v)
{
    uint t = cudaThreadIdx().x;
    GroupMemoryBarrierWithGroupSync();
    slots[t] = v;
    GroupMemoryBarrierWithGroupSync();
    for (uint gap = cudaBlockDim().x / 2; gap > 0; gap /= 2)
    {
        if (t < gap)
            slots[t] += slots[t + gap];
        GroupMemoryBarrierWithGroupSync();
    }
    return slots[0];
}

[AutoPyBindCUDA] [CUDAKernel]
void variance(TensorView<float> x, TensorView<float> y)
{
    uint row = cudaBlockIdx().x, t = cudaThreadIdx().x, step = cudaBlockDim().x, width = x.size(1);
    float mine = 0.0, squares = 0.0;
    for (uint k = t; k < width; k += step)
        mine += x[row, k];
    float mean = block_sum(mine) / width;
    for (uint k = t; k < width; k += step)
        squares += (x[row, k] - mean) * (x[row, k] - mean);
    float result = block_sum(squares) / width;
    if (t == 0)  // everyone has the result, and one writer is enough
        y[row] = result;
}
""",
        """
%%slang spread --races
groupshared float slots[2][1024];

// Each sum has a bank of its own, so the second cannot overwrite the first one's total.
float block_sum(float v, uint bank)
{
    uint t = cudaThreadIdx().x;
    slots[bank][t] = v;
    GroupMemoryBarrierWithGroupSync();
    for (uint gap = cudaBlockDim().x / 2; gap > 0; gap /= 2)
    {
        if (t < gap)
            slots[bank][t] += slots[bank][t + gap];
        GroupMemoryBarrierWithGroupSync();
    }
    return slots[bank][0];
}

[AutoPyBindCUDA] [CUDAKernel]
void variance(TensorView<float> x, TensorView<float> y)
{
    uint row = cudaBlockIdx().x, t = cudaThreadIdx().x, step = cudaBlockDim().x, width = x.size(1);
    float mine = 0.0, squares = 0.0;
    for (uint k = t; k < width; k += step)
        mine += x[row, k];
    float mean = block_sum(mine, 0) / width;
    for (uint k = t; k < width; k += step)
    {
        float centred = x[row, k] - mean;
        squares += centred * centred;
    }
    float total = block_sum(squares, 1);
    if (t == step - 1)
        y[row] = total / width;
}
""",
    ],
    "one-atomic-a-block": [
        """
%%slang weights --races
groupshared float slots[1024];

float block_sum(float v)
{
    uint t = cudaThreadIdx().x;
    slots[t] = v;
    GroupMemoryBarrierWithGroupSync();
    for (uint gap = cudaBlockDim().x / 2; gap > 0; gap /= 2)
    {
        if (t < gap)
            slots[t] += slots[t + gap];
        GroupMemoryBarrierWithGroupSync();
    }
    float total = slots[0];
    GroupMemoryBarrierWithGroupSync();
    return total;
}

[AutoPyBindCUDA] [CUDAKernel]
void coefficients_backward(TensorView<float> x, TensorView<float> y_grad, TensorView<float> c_grad)
{
    uint t = cudaThreadIdx().x, i = cudaBlockIdx().x * cudaBlockDim().x + t;
    float at = 0.0, term = 0.0;
    if (i < x.size(0))
    {
        at = x[i];
        term = y_grad[i];
    }
    for (uint k = 0; k < c_grad.size(0); k++)
    {
        float share = block_sum(term), old;
        if (t == k % cudaBlockDim().x)
            c_grad.InterlockedAdd(k, share, old);
        term *= at;
    }
}
""",
        """
%%slang weights --races
groupshared float partial[1024];

[AutoPyBindCUDA] [CUDAKernel]
void coefficients_backward(TensorView<float> x, TensorView<float> y_grad, TensorView<float> c_grad)
{
    uint t = cudaThreadIdx().x, size = cudaBlockDim().x, i = cudaBlockIdx().x * size + t;
    bool live = i < x.size(0);
    float power = 1.0;
    for (uint k = 0; k < c_grad.size(0); ++k)
    {
        partial[t] = live ? y_grad[i] * power : 0.0;
        GroupMemoryBarrierWithGroupSync();
        for (uint gap = size / 2; gap > 0; gap /= 2)
        {
            if (t < gap)
                partial[t] += partial[t + gap];
            GroupMemoryBarrierWithGroupSync();
        }
        float old;
        if (t == 0)
            c_grad.InterlockedAdd(k, partial[0], old);
        if (live)
            power *= x[i];
    }
}
""",
    ],
    "softmax-backward-by-blocks": [
        """
%%slang softmax_adjoint --races
groupshared float partial[1024];
groupshared float row_dot;

[AutoPyBindCUDA] [CUDAKernel]
void softmax_backward(TensorView<float> y, TensorView<float> y_grad, TensorView<float> x_grad)
{
    uint row = cudaBlockIdx().x, t = cudaThreadIdx().x, size = cudaBlockDim().x, width = y.size(1);
    float sum = 0.0;
    for (uint k = t; k < width; k += size)
    {
        float product = y[row, k] * y_grad[row, k];
        x_grad[row, k] = product;
        sum += product;
    }
    for (uint gap = size / 2; gap > 0; gap /= 2)
    {
        if (t >= gap && t < 2 * gap)
            partial[t] = sum;
        GroupMemoryBarrierWithGroupSync();
        if (t < gap)
            sum += partial[t + gap];
    }
    if (t == 0)
        row_dot = sum;
    GroupMemoryBarrierWithGroupSync();
    for (uint k = t; k < width; k += size)
        x_grad[row, k] = x_grad[row, k] - y[row, k] * row_dot;
}
""",
        """
%%slang softmax_adjoint --races
static const int MAX_THREADS = 1024;
groupshared float exchange[MAX_THREADS];

float all_reduce(float value, int me, int threads)
{
    for (int bit = threads >> 1; bit > 0; bit >>= 1)
    {
        exchange[me] = value;
        GroupMemoryBarrierWithGroupSync();
        value += exchange[me ^ bit];
        GroupMemoryBarrierWithGroupSync();
    }
    return value;
}

[AutoPyBindCUDA]
[CUDAKernel]
void softmax_backward(TensorView<float> x_grad, TensorView<float> y, TensorView<float> y_grad)
{
    int row = cudaBlockIdx().x, me = cudaThreadIdx().x, threads = cudaBlockDim().x;
    int width = y.size(1), chunk = (width + threads - 1) / threads;
    int first = me * chunk, end = min(first + chunk, width);
    float d = 0.0;
    for (int k = first; k < end; k++)
        d += y_grad[row, k] * y[row, k];
    d = all_reduce(d, me, threads);
    for (int k = first; k < end; k++)
        x_grad[row, k] = (y_grad[row, k] - d) * y[row, k];
}
""",
    ],
    "tile-layer-norm": [
        """
def layer_norm_kernel(width):
    share = 1.0 / width

    @wp.func
    def inverse_deviation(variance: float):
        return 1.0 / wp.sqrt(variance + 1e-5)

    @wp.kernel(module="unique")
    def normalise(x: wp.array2d[float], w: wp.array[float], b: wp.array[float], y: wp.array2d[float]):
        block = wp.tid()
        row = wp.tile_load(x[block], shape=(width,))
        centred = wp.tile_map(wp.sub, row, wp.tile_broadcast(wp.tile_sum(row * share), shape=(width,)))
        variance = wp.tile_sum(wp.tile_map(wp.mul, centred, centred)) * share
        scale = wp.tile_broadcast(wp.tile_map(inverse_deviation, variance), shape=(width,))
        gain = scale * wp.tile_load(w, shape=(width,))
        wp.tile_store(y[block], centred * gain + wp.tile_load(b, shape=(width,)))

    return normalise
""",
        """
def layer_norm_kernel(width):
    def layer_norm(
        x: wp.array2d(dtype=float),
        weight: wp.array(dtype=float),
        bias: wp.array(dtype=float),
        y: wp.array2d(dtype=float),
    ):
        i = wp.tid()
        n = float(width)
        row = wp.tile_squeeze(wp.tile_load(x, shape=(1, width), offset=(i, 0)), axis=(0,))
        mean = wp.tile_sum(row) / n
        centred = row - wp.tile_broadcast(mean, shape=(width,))
        squares = wp.tile_sum(centred * centred)
        unit = centred * (1.0 / wp.sqrt(squares[0] / n + 1.0e-5))
        result = wp.tile_load(bias, shape=width) + wp.tile_load(weight, shape=width) * unit
        wp.tile_store(y, wp.tile_reshape(result, shape=(1, width)), offset=(i, 0))

    return wp.kernel(layer_norm, module="unique")
""",
    ],
    "tree-adjoint": [
        """
%%slang norms --races
groupshared float slots[1024];

[BackwardDerivative(block_sum_backward)]
float block_sum(float v)
{
    uint t = cudaThreadIdx().x;
    slots[t] = v;
    GroupMemoryBarrierWithGroupSync();
    for (uint gap = cudaBlockDim().x / 2; gap > 0; gap /= 2)
    {
        if (t < gap)
            slots[t] += slots[t + gap];
        GroupMemoryBarrierWithGroupSync();
    }
    float total = slots[0];
    GroupMemoryBarrierWithGroupSync();
    return total;
}

void block_sum_backward(inout DifferentialPair<float> v, float total_grad)
{
    uint t = cudaThreadIdx().x;
    float sum = total_grad;
    for (uint bit = 1; bit < cudaBlockDim().x; bit *= 2)
    {
        slots[t] = sum;
        GroupMemoryBarrierWithGroupSync();
        sum += slots[t ^ bit];
        GroupMemoryBarrierWithGroupSync();
    }
    v = diffPair(v.p, sum);
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void layer_norm(DiffTensorView x, DiffTensorView y)
{
    uint row = cudaBlockIdx().x, t = cudaThreadIdx().x, width = x.size(1);
    float v = t < width ? x[row, t] : 0.0;
    float mean = block_sum(v) / width;
    float centred = t < width ? v - mean : 0.0;
    float variance = block_sum(centred * centred) / width;
    if (t < width)
        y[row, t] = centred / sqrt(variance + 1e-5);
}
""",
        """
%%slang norms --races
groupshared float slots[1024];
groupshared float adjoints[1024];

[BackwardDerivative(block_sum_backward)]
float block_sum(float v)
{
    uint t = cudaThreadIdx().x;
    slots[t] = v;
    GroupMemoryBarrierWithGroupSync();
    for (uint gap = cudaBlockDim().x / 2; gap > 0; gap /= 2)
    {
        if (t < gap)
            slots[t] += slots[t + gap];
        GroupMemoryBarrierWithGroupSync();
    }
    float total = slots[0];
    GroupMemoryBarrierWithGroupSync();
    return total;
}

void block_sum_backward(inout DifferentialPair<float> v, float total_grad)
{
    uint t = cudaThreadIdx().x, size = cudaBlockDim().x;
    adjoints[t] = total_grad;
    for (uint gap = size >> 1; gap != 0; gap >>= 1)
    {
        GroupMemoryBarrierWithGroupSync();
        if (t < gap)
            adjoints[t] += adjoints[t + gap];
    }
    for (uint gap = 1; gap < size; gap <<= 1)
    {
        if (t < gap)
            adjoints[t + gap] = adjoints[t];
        GroupMemoryBarrierWithGroupSync();
    }
    v = DifferentialPair<float>(v.p, adjoints[t]);
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void layer_norm(DiffTensorView x, DiffTensorView y)
{
    uint row = cudaBlockIdx().x, t = cudaThreadIdx().x, width = x.size(1);
    float v = t < width ? x[row, t] : 0.0;
    float mean = block_sum(v) / width;
    float centred = t < width ? v - mean : 0.0;
    float variance = block_sum(centred * centred) / width;
    if (t < width)
        y[row, t] = centred / sqrt(variance + 1e-5);
}
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
