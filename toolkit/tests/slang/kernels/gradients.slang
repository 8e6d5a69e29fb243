import common;

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void square(DiffTensorView x, DiffTensorView y) {
    uint i = threadId().x;
    if (i >= x.size(0)) return;
    y[i] = x[i] * x[i];
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void squareDouble(DiffTensorView<double> x, DiffTensorView<double> y) {
    uint i = threadId().x;
    if (i >= x.size(0)) return;
    y[i] = x[i] * x[i];
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void gather(DiffTensorView table, TensorView<int> index, DiffTensorView y) {
    uint i = threadId().x;
    if (i >= index.size(0)) return;
    y[i] = 2.0 * table[uint(index[i])];
}

// Many threads store one element, and only one of them may take its gradient.
[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void repeatStore(DiffTensorView x, DiffTensorView y) {
    uint i = threadId().x % x.size(0);
    y[i] = 3.0 * x[i];
}

// A thread reads back what it wrote, so one gradient is added to and then taken.
[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void throughScratch(DiffTensorView x, DiffTensorView a, DiffTensorView b, DiffTensorView y) {
    uint i = threadId().x;
    if (i >= x.size(0)) return;
    a[i] = 2.0 * x[i];
    b.storeOnce(i, 3.0 * a[i]);
    y[i] = 5.0 * b[i];
}

[AutoPyBindCUDA] [CUDAKernel]
void histogram(TensorView<int> index, TensorView<float> counts, TensorView<int> next, TensorView<int> tickets) {
    uint i = threadId().x;
    if (i >= index.size(0)) return;
    float ignored;
    counts.InterlockedAdd(uint(index[i]), 1.0, ignored);
    int ticket;
    next.InterlockedAdd(0, 1, ticket);
    tickets[i] = ticket;
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void volume(DiffTensorView x, DiffTensorView w, DiffTensorView y) {
    uint3 t = threadId();
    if (t.x >= x.size(0) || t.y >= x.size(1) || t.z >= x.size(2)) return;
    y[t] = sin(x[t]) * w[t.yz];
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void geometry(DiffTensorView x, DiffTensorView y, no_diff float3x3 m) {
    uint i = threadId().x;
    if (i >= x.size(0)) return;
    float3 p = float3(x[uint2(i, 0)], x[uint2(i, 1)], x[uint2(i, 2)]);
    float3 q = normalize(mul(m, p));
    float3x3 a = float3x3(p, q, cross(p, q));
    y[i] = determinant(mul(a, transpose(m))) + length(p.xy) * dot(exp(q), p / 2);
}

void clippedBackward(inout DifferentialPair<float> x, float upstream) { x = diffPair(x.p, clamp(upstream, -1, 1)); }
DifferentialPair<float> clippedForward(DifferentialPair<float> x) { return diffPair(x.p, 7 * x.d); }
[BackwardDerivative(clippedBackward)] [ForwardDerivative(clippedForward)]
float clipped(float x) { return x; }

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void custom(DiffTensorView x, DiffTensorView y) { y[0] = 10 * clipped(x[0]); }

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void power(DiffTensorView x, DiffTensorView y, no_diff float exponent) { y[0] = pow(x[0], exponent); }

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void cubeByProducts(DiffTensorView x, DiffTensorView y) { y[0] = x[0] * x[0] * x[0]; }

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void firstPowerByProducts(DiffTensorView x, DiffTensorView y) { y[0] = 1.0 * x[0]; }

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void doubleOnce(DiffTensorView x, DiffTensorView y) { y[threadId().x] = 2 * x.loadOnce(0); }

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void addInto(DiffTensorView x, DiffTensorView y) { y[0] = y[0] + 3 * x[0] * x[0]; }
