[AutoPyBindCUDA]
[CUDAKernel]
[Differentiable]
void wave(DiffTensorView x, DiffTensorView y)
{
    uint i = cudaThreadIdx().x;
    y[i] = x[i] * sin(x[i]);
}
