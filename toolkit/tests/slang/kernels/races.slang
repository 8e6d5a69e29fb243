import common;

groupshared float tile[64];
groupshared float2 plane[4][8];
groupshared int count;

[AutoPyBindCUDA] [CUDAKernel]
void total(TensorView<float> x, TensorView<float> y) {
    uint t = threadId().x;
    y[0] = y[0] + x[t];
}

// Thread `a` makes an access of one kind and thread `b` of another: 0 reads, 1 writes and 2 adds atomically.
[AutoPyBindCUDA] [CUDAKernel]
void pair(TensorView<float> x, TensorView<float> seen, uint2 a, uint2 b, bool inShared, bool barrier) {
    uint t = threadId().x;
    for (int turn = 0; turn < 2; turn++) {
        uint2 access = turn == 0 ? a : b;
        float old;
        if (t == access.x && inShared) {
            if (access.y == 0) seen[t] = tile[5];
            if (access.y == 1) tile[5] = 1;
            if (access.y == 2) InterlockedAdd(tile[5], 1.0);
        } else if (t == access.x) {
            if (access.y == 0) seen[t] = x[5];
            if (access.y == 1) x[5] = 1;
            if (access.y == 2) x.InterlockedAdd(5, 1.0, old);
        }
        if (barrier) GroupMemoryBarrierWithGroupSync();
    }
}

// Every thread reads before the barrier, and the `writer` writes after it.
[AutoPyBindCUDA] [CUDAKernel]
void readersThenWriter(TensorView<float> x, TensorView<float> seen, uint writer) {
    seen[threadId().x] = x[0];
    GroupMemoryBarrierWithGroupSync();
    if (threadId().x == writer) x[0] = 1;
}

void addTo(inout float sum, float value) {
    sum += value;
}
void addTwice(inout float sum) { addTo(sum, 2); }

[AutoPyBindCUDA] [CUDAKernel]
void forms(TensorView<float> y, int form) {
    uint t = threadId().x;
    if (form == 0) addTwice(plane[2][t / 2].y);
    if (form == 1) count++;
    if (form == 2) plane[3][1][t % 2] = 1;
    if (form == 3) { plane[0][t].x = 1; y[t] = length(plane[0][(t + 1) % 8]); }
    if (form == 4) { if (t == 0) count = 1; y[t] = tile[count]; }
    if (form == 5) { float own = t; addTwice(own); addTwice(tile[t]); y[t] = own; }
}

[AutoPyBindCUDA] [CUDAKernel]
void tree(TensorView<float> x) {
    uint t = cudaThreadIdx().x;
    tile[t] = x[t];
    GroupMemoryBarrierWithGroupSync();
    for (uint stride = 32; stride > 0; stride /= 2)
        if (t < stride)
            tile[t] += tile[t + stride];
}

[AutoPyBindCUDA] [CUDAKernel]
void transpose(TensorView<float> x, TensorView<float> y) {
    uint2 at = threadId().xy;
    float value = x[at.yx];
    y[at] = value;
}

[AutoPyBindCUDA] [CUDAKernel]
void bytes(TensorView<uint8_t> x, TensorView<float> y, uint step) {
    x[threadId().x] = 1;
    if (threadId().x == 0) y[step] = 1;
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void once(DiffTensorView x, DiffTensorView w, DiffTensorView y) {
    uint i = threadId().x;
    float weight = w.loadOnce(0);
    float value = x.loadOnce(i);
    y.storeOnce(i, weight * value);
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void subscripts(DiffTensorView x, DiffTensorView w, DiffTensorView y) {
    uint i = threadId().x;
    y[i] = w[0] * x[i];
}
