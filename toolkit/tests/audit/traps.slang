// Kernels with a known gradient trap. -D REPAIRED=1 selects each one's repair.

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void cube(DiffTensorView x, DiffTensorView y)
{
    uint i = cudaThreadIdx().x;
    float v = x[i];
    y[i] = REPAIRED ? v * v * v : pow(v, 3.0);
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void first_power(DiffTensorView x, DiffTensorView y)
{
    uint i = cudaThreadIdx().x;
    y[i] = REPAIRED ? x[i] : pow(x[i], 1.0);
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void broadcast(DiffTensorView x, DiffTensorView y)
{
    uint i = cudaThreadIdx().x;
#if REPAIRED
    y[i] = 2.0 * x.load(0);
#else
    y[i] = 2.0 * x.loadOnce(0);
#endif
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void accumulate(DiffTensorView x, DiffTensorView y)
{
    uint i = cudaThreadIdx().x;
#if REPAIRED
    y[i] = 3.0 * x[i] * x[i];
#else
    y[i] = y[i] + 3.0 * x[i] * x[i];
#endif
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void iterate(DiffTensorView x, DiffTensorView y)
{
    uint i = cudaThreadIdx().x;
    float v = x[i];
    [MaxIters(REPAIRED ? 8 : 4)]
    for (int trip = 0; trip < 8 * y.size(0); trip++)
        v = 1.1 * sin(v);
    y[i] = v;
}
