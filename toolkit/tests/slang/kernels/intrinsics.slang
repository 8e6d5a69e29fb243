// test_intrinsics.py fills in the cases of each switch.
[Differentiable]
float3 sineTimesCosine(float3 v) {
    float3 s, c;
    sincos(v, s, c);
    return s * c;
}

float3 parts(float x) {
    float whole;
    int exponent;
    float fraction = modf(x, whole), mantissa = frexp(x, exponent);
    return float3(fraction, whole, mantissa + float(exponent));
}

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void smooth(DiffTensorView x, DiffTensorView y, no_diff int which) {
    float a = x[0], b = x[1], c = x[2];
    float3 v = float3(a, b, c), r = 0;
    float3x3 m = float3x3(v, v.yzx * v.yzx, v.zyx + 1);
    switch (which) {
        DIFFERENTIABLE
    }
    y[0] = r.x; y[1] = r.y; y[2] = r.z;
}

[AutoPyBindCUDA] [CUDAKernel]
void other(float3 v, int3 k, TensorView<float3> y, int which) {
    float a = v.x, b = v.y, c = v.z;
    float3 r = 0;
    float3x3 m = float3x3(v, v.yzx * v.yzx, v.zyx + 1);
    switch (which) {
        VALUES
    }
    y[0] = r;
}
