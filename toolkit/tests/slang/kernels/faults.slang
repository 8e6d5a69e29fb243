import common;

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void unguarded(DiffTensorView x, DiffTensorView y) {
    uint i = threadId().x;
    y[i] = x[i] * x[i];
}

[AutoPyBindCUDA] [CUDAKernel]
void poke(TensorView<float> x, int i) { x[i] = 1; }

[AutoPyBindCUDA] [CUDAKernel]
void plane(TensorView<float> x) { x[threadId().xy] = 1; }

[AutoPyBindCUDA] [CUDAKernel]
void locals(TensorView<float> x, int a, int v, int m, int d) {
    float array[3] = {x[0], x[0], x[0]};
    float4 vector = x[0];
    float2x2 matrix = x[0];
    array[a] = 1; vector[v] = 1; matrix[m][0] = 1;
    x[0] = array[0] + vector.x + matrix[0][0] + float(x.size(d));
}

[AutoPyBindCUDA] [CUDAKernel]
void divide(TensorView<int> out, int a, int b, int c, int2 d) {
    out[0] = a / b; out[1] = a % c; out[2] = (a / d).y;
}

// Threads from `first` on never end.
[AutoPyBindCUDA] [CUDAKernel]
void endless(TensorView<float> x, uint first) {
    while (threadId().x >= first && x[0] >= 0) x[1] = 1;
}

[AutoPyBindCUDA] [CUDAKernel]
void waving(TensorView<float> x) { x[0] = WaveActiveSum(x[0]); }
