// Derivatives that are refused, each beside a neighbour that is not.
#define KERNEL(name) [AutoPyBindCUDA] [CUDAKernel] [Differentiable] void name(DiffTensorView x, DiffTensorView y)

KERNEL(composite) {
    float through = 1; float3 colour = 0;
    [MaxIters(3)] for (int j = 0; j < 3; j++) {
        colour += float3(1, 2, 3) * x[j] * through;
        through *= 1 - x[j];
    }
    y[0] = colour.x + colour.y + colour.z;
}

[Differentiable] void reset(inout float total) { total = 0; }
[Differentiable] void shift(inout float total) { total += 1; }
KERNEL(resets) { float t = x[0]; reset(t); y[0] = t + x[1]; }
KERNEL(resetsIfLarge) { float t = x[0]; if (t > 1) reset(t); y[0] = t + x[1]; }
KERNEL(shifts) { float t = x[0]; shift(t); y[0] = t * x[1]; }

[Differentiable] void powersOut(float a, out float p[3]) { p[0] = a; p[1] = a * a; p[2] = a * a * a; }
[Differentiable] float[3] powers(float a) { return { a, a * a, a * a * a }; }
#define SUM(term) float sum = 0; [MaxIters(3)] for (int j = 0; j < 3; j++) sum += term; y[0] = sum;
KERNEL(inoutThenLoop) { float t = x[0]; shift(t); SUM(t) }
KERNEL(outThenLoop) { float p[3]; powersOut(x[0], p); SUM(p[j]) }
KERNEL(returnedThenLoop) { float p[3] = powers(x[0]); float q[3] = { p[2], p[1], p[0] }; SUM(q[j] * p[j]) }

void passOn(inout DifferentialPair<float> a, float upstream) { a = diffPair(a.p, upstream); }
[BackwardDerivative(passOn)] float snap(float a) { return round(a); }
[TreatAsDifferentiable] float frozen(float a) { return a; }
KERNEL(rounds) { y[0] = snap(x[0]); }
KERNEL(constant) { y[0] = frozen(x[0]) * x[1]; }

struct State : IDifferentiable { float s; float2 v; };
#define BRANCHES(name, assignment) KERNEL(name) { \
    if (cudaThreadIdx().x > 0) return; \
    float s = x[0], t = x[2]; \
    float2 v = float2(x[0], x[1]); \
    State state = { t, v * v }; \
    assignment; \
    if (s < state.v.y) { \
        if (state.s < state.v.y) v += v * s; \
        state.v *= state.s; \
        state.v *= state.s; \
    } \
    y[0] = s + v.x + cos(state.v).y; }
BRANCHES(miscopied, v[0] = t)
BRANCHES(assignedWhole, v = float2(t, v.y))
