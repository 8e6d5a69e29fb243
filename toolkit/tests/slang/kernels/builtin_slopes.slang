#define KERNEL(name, value) [AutoPyBindCUDA] [CUDAKernel] [Differentiable] void name(DiffTensorView x, DiffTensorView y) { \
    uint i = cudaThreadIdx().x; float a = x[i, 0], b = x[i, 1]; float2 v = float2(a, b); y[i] = float(value); }

KERNEL(power, pow(a, b))
KERNEL(cubes, dot(pow(v, 3.0), float2(1, 2)))
KERNEL(matrixSquares, pow(float2x2(a, b, b, a), float2x2(2.0))[1][0])
KERNEL(doubleCube, pow(double(a), 3.0))
KERNEL(halfCube, pow(half(a), half(3)))
KERNEL(remainder, fmod(a, b))
KERNEL(remainders, fmod(v, v.yx).x + fmod(float2x2(b), float2x2(a))[1][1])
KERNEL(roots, sqrt(a) + sqrt(v).y + sqrt(float2x2(a, b, b, a))[0][1])
KERNEL(reciprocals, rcp(a) + rcp(v).y)
KERNEL(size, length(v))
KERNEL(gap, distance(v, v.yx))
KERNEL(direction, normalize(v).x)
KERNEL(masked, select(a > 0, pow(a, 2.4), a))
