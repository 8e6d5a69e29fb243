// Ways to send a value through shared memory in a differentiable kernel. Each kernel wants y[t] = x[3 - t] * x[t].

groupshared float tile[4];
struct Pair { float a; float2 b; };
groupshared Pair pairs[2][4];

void put(uint t, float value) { tile[t] = value; }
void putConstant(uint t, float value) { tile[t] = value; }
void stage(DiffTensorView x, uint t) { tile[t] = x[t]; }
void add(uint t, float value) { InterlockedAdd(tile[t], value); }
void fill(uint t, float value) { tile[t] = value; }
[ForceInline] void putInline(uint t, float value) { tile[t] = value; }

float mirror(float value) {
    uint t = cudaThreadIdx().x;
    put(t, value);
    GroupMemoryBarrierWithGroupSync();
    float result = tile[3 - t];
    GroupMemoryBarrierWithGroupSync();
    return result;
}
void mirrorBackward(inout DifferentialPair<float> value, float upstream) { value = diffPair(value.p, mirror(upstream)); }
[BackwardDerivative(mirrorBackward)]
float mirrored(float value) { return mirror(value); }

void copyBackward(DiffTensorView x, DiffTensorView y) { y.diff.diff[cudaThreadIdx().x] = 0; }
[BackwardDerivative(copyBackward)]
void copy(DiffTensorView x, DiffTensorView y) { y[cudaThreadIdx().x] = mirror(x[cudaThreadIdx().x]); }

#define KERNEL(name, store, load)                       \
    [AutoPyBindCUDA] [CUDAKernel] [Differentiable]      \
    void name(DiffTensorView x, DiffTensorView y) {     \
        uint t = cudaThreadIdx().x;                     \
        store;                                          \
        GroupMemoryBarrierWithGroupSync();              \
        y[t] = load * x[t];                             \
    }

KERNEL(passed, put(t, 2 * (0.5 * x[t])), tile[3 - t])
KERNEL(staged, stage(x, t), tile[3 - t])
KERNEL(added, fill(t, 0); add(t, x[t]), tile[3 - t])
KERNEL(inlined, putInline(t, x[t]), tile[3 - t])
KERNEL(element, tile[t] = detach(x[t]), tile[3 - t])
KERNEL(field, pairs[1][t].b.x = detach(x[t]), pairs[1][3 - t].b.x)
KERNEL(constant, putConstant(t, detach(x[t])), tile[3 - t])
KERNEL(indexed, fill(uint(x[t]) - 1, t + 1), tile[3 - t])
KERNEL(byHand, float other = mirrored(x[t]), other)
KERNEL(tensorsByHand, copy(x, y), y[t])
