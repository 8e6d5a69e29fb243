import common;

struct Inner { float3 v; int counts[2]; };
struct Settings { float scale; Inner inner; bool negate; TensorView<float> out; };
struct Layer { DiffTensorView weights; float2x2 mix; };
static const float primes[3] = {2, 3, 5};

[AutoPyBindCUDA] [CUDAKernel]
void scalars(float f, double d, int i, uint u, int64_t big, int16_t small, bool b, TensorView<double> out) {
    out[0] = f; out[1] = d; out[2] = double(i); out[3] = double(u);
    out[4] = double(big); out[5] = double(small); out[6] = double(b);
}

[AutoPyBindCUDA] [CUDAKernel]
void shapes(float2 v, float2x3 m, float a[3], int2 pairs[2], TensorView<float> out) {
    uint i = threadId().x;
    out[i] = mul(v, m)[i] + a[i] * primes[i] + float(pairs[1].x);
}

[AutoPyBindCUDA] [CUDAKernel]
void structs(Settings s) { s.out[0] = (s.negate ? -1 : 1) * s.scale * s.inner.v.z + float(s.inner.counts[1]); }

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void layers(Layer first, DiffTensorView rest[2], DiffTensorView y) {
    y[0] = first.weights[0] * first.mix[0][1] * rest[0][0] * rest[1][0];
}

[AutoPyBindCUDA] [CUDAKernel]
void dtypes(TensorView<half> h, TensorView<int64_t> l, TensorView<uint8_t> u, TensorView<int8_t> c,
            TensorView<int16_t> s, TensorView<bool> b) {
    h[0] = h[0] * h[0]; l[0] = l[0] / 2; b[0] = !b[0];
    u[0] = u[0] + uint8_t(1); c[0] = c[0] / int8_t(2); s[0] = s[0] - int16_t(1);
}

[AutoPyBindCUDA] [CUDAKernel]
void fourAndFive(TensorView<float> a, TensorView<float> b) { b[1, 0, 2, 1, 3] = a[uint4(1, 2, 0, 3)] + float(b.dims()); }

[AutoPyBindCUDA] [CUDAKernel]
void vectors(TensorView<float3> points) {
    uint i = threadId().x;
    points[i] = points[i].zyx;
}

[AutoPyBindCUDA] [CUDAKernel]
void visit(TensorView<int> visits) {
    uint3 t = threadId();
    visits[t] = visits[t] + 1;
}

[AutoPyBindCUDA] [CUDAKernel]
void atomics(TensorView<int> t) {
    int old;
    t.InterlockedMin(0, -1, old); t.InterlockedMax(1, 9, old); t.InterlockedAnd(2, 4, old);
    t.InterlockedOr(3, 1, old); t.InterlockedXor(4, 3, old); t.InterlockedExchange(5, 8, old);
    t.InterlockedCompareExchange(6, old, 2);
}
