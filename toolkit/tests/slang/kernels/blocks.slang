// Right uses of shared memory and barriers.

groupshared float tile[1024];
groupshared float3 plane[4][8];
groupshared int counts[8];
struct Pair { float low; float2 rest; };
groupshared Pair pairs[64];
groupshared float2x2 matrix;

uint local() {
    uint3 t = cudaThreadIdx(), b = cudaBlockDim();
    return (t.z * b.y + t.y) * b.x + t.x;
}
uint width() { return cudaBlockDim().x * cudaBlockDim().y * cudaBlockDim().z; }

void sync() { GroupMemoryBarrierWithGroupSync(); }
void addTo(inout float total, float value) { total += value; }

// Gives every thread the block's total.
float total(float value) {
    uint t = local();
    tile[t] = value;
    for (uint stride = 512; stride > 0; stride /= 2) {
        sync();
        if (t < stride && t + stride < width()) addTo(tile[t], tile[t + stride]);
    }
    sync();
    float result = tile[0];
    sync();
    return result;
}

DifferentialPair<float> blockSumForward(DifferentialPair<float> value) {
    return diffPair(total(value.p), total(value.d));
}
void blockSumBackward(inout DifferentialPair<float> value, float upstream) {
    value = diffPair(value.p, total(upstream));
}
[ForwardDerivative(blockSumForward)] [BackwardDerivative(blockSumBackward)]
float blockSum(float value) { return total(value); }

// A block for each row, in a grid of n x 2 x 2, and a thread for each column.
[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void softmax(DiffTensorView x, DiffTensorView y) {
    uint3 b = cudaBlockIdx();
    uint2 at = uint2((b.x * 2 + b.y) * 2 + b.z, local());
    float e = 0;
    if (at.y < x.size(1)) e = exp(x[at]);
    float sum = blockSum(e);
    if (at.y < x.size(1)) y[at] = e / sum;
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void rounds(DiffTensorView x, DiffTensorView y, int n) {
    uint i = cudaBlockIdx().x * width() + local();
    float value = x[i];
    [MaxIters(4)] for (int k = 0; k < n; k++) value = sin(value + 0.1 * blockSum(value));
    y[i] = value;
}

[AutoPyBindCUDA] [CUDAKernel]
void histogram(TensorView<int> x, TensorView<int> bins, TensorView<float> sum) {
    uint t = local(), i = cudaBlockIdx().x * width() + t;
    if (t < 8) counts[t] = 0;
    if (t == 0) tile[0] = 0;
    sync();
    if (i < x.size(0)) {
        InterlockedAdd(counts[x[i]], 1);
        InterlockedAdd(tile[0], float(x[i]));
    }
    AllMemoryBarrierWithGroupSync();
    int before;
    float sumBefore;
    if (t < 8) bins.InterlockedAdd(t, counts[t], before);
    if (t == 0) sum.InterlockedAdd(0, tile[0], sumBefore);
}

// In a block of 8 x 4, where threads write different parts of one vector, struct and matrix.
[AutoPyBindCUDA] [CUDAKernel]
void parts(TensorView<float> y) {
    uint3 at = cudaThreadIdx();
    uint t = local();
    if (at.y < 3) plane[1][at.x][at.y] = t;
    if (t < 4) matrix[t / 2][t % 2] = t;
    pairs[t].low = t;
    pairs[31 - t].rest.yx = float2(t, 0);
    float own[2] = {t, 2 * t};
    Pair start = {1, float2(2, t)};
    switch (y.size(0)) {
    case 32: sync(); break;
    default: return;
    }
    Pair pair = pairs[t];
    y[t] = plane[1][at.x].z + determinant(matrix) + pair.low * pair.rest.y + own[t % 2] + start.rest.y;
}

// A barrier orders a block's accesses to a tensor too.
[AutoPyBindCUDA] [CUDAKernel]
void reverse(TensorView<float> x) {
    uint start = cudaBlockIdx().x * width();
    float value = x[start + width() - 1 - local()];
    sync();
    x[start + local()] = value;
}

// A variable that is last mentioned before its loop's barrier is needed after it.
[AutoPyBindCUDA] [CUDAKernel]
void carried(TensorView<float> x, int n) {
    float step = x[local()], sum = 0;
    for (int k = 0; k < n; k++) {
        sum += step;
        if (k % 2 == 1) continue;
        sync();
        if (k == 6) break;
    }
    x[local()] = sum;
}

[AutoPyBindCUDA] [CUDAKernel]
void unwritten(TensorView<float> x, TensorView<int> n) {
    uint b = cudaBlockIdx().x;
    x[b] = tile[3];
    n[b] = counts[3];
    tile[3] = 1;
    counts[3] = 1;
}

// Wrong uses of barriers.

[AutoPyBindCUDA] [CUDAKernel]
void returns(TensorView<float> x, uint absent) {
    if (cudaBlockIdx().x * width() + local() == absent) return;
    GroupMemoryBarrierWithGroupSync(); // after the return
    x[local()] = 1;
}

[AutoPyBindCUDA] [CUDAKernel]
void branches(TensorView<float> x) {
    if (local() < 3) {
        x[0] = 1;
        sync(); // few
    } else {
        x[1] = 1;
        sync(); // many
    }
}

[AutoPyBindCUDA] [CUDAKernel]
void trips(TensorView<float> x) {
    for (uint k = 0; k < x.size(0) + local(); k++)
        GroupMemoryBarrierWithGroupSync(); // in the loop
}

[AutoPyBindCUDA] [CUDAKernel]
void endless(TensorView<float> x) {
    while (x[0] >= 0) {
        x[1] = 1;
        sync();
    }
}

groupshared float vast[12289];

[AutoPyBindCUDA] [CUDAKernel]
void greedy(TensorView<float> x) { vast[local()] = 1; x[0] = vast[0]; }
