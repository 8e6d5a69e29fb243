// Kernels whose derivative is silently wrong, and sound ones that a finite difference could take for wrong.
#define KERNEL(name) [AutoPyBindCUDA] [CUDAKernel] [Differentiable] void name(DiffTensorView x, DiffTensorView w, DiffTensorView y)
#define THREAD uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x; if (i >= y.size(0)) return;

float peek(DiffTensorView from, uint at) { return from[at]; }
void poke(DiffTensorView to, uint at, float value) { to[at] = value; }
float halved(float a) { return a / 2; }
struct Plain { float a; float b; };
void passOn(inout DifferentialPair<float> a, float upstream) { a = diffPair(a.p, upstream); }
DifferentialPair<float> passForward(DifferentialPair<float> a) { return diffPair(round(a.p), a.d); }
[BackwardDerivative(passOn)] [ForwardDerivative(passForward)] float snap(float a) { return round(a); }
[Differentiable] float scaledBy(float a, no_diff float b) { return a * b; }
#define FROZEN(a) detach(a)

// The gradient of w is lost.
KERNEL(loaded) { THREAD y[i] = 100 * x[i] + peek(w, i); }
KERNEL(stored) { THREAD poke(y, i, w[i]); }
KERNEL(inStruct) { THREAD Plain p = { w[i], 2.0 }; y[i] = x[i] + p.a * p.b; }
KERNEL(intoElement) { THREAD float a[2]; a[0] = x[i]; a[1] = halved(w[i]); y[i] = a[0] * a[1]; }
KERNEL(lastThread) { THREAD y[i] = x[i] * w[i] + (i + 1 == y.size(0) ? peek(w, i) : 0.0); }
KERNEL(besideDetach) { THREAD float2 v; v.x = x[i] * detach(x[i]); v.y = halved(w[i]); y[i] = v.x + v.y; }
KERNEL(besideCustom) { THREAD y[i] = snap(x[i]) + peek(w, i); }
KERNEL(oldValueLost) { THREAD y[i] = peek(y, i) + x[i] * w[i]; }

KERNEL(product) { THREAD y[i] = x[i] * sin(w[i]); }
KERNEL(inPlace) { THREAD y[i] = y[i] * x[i] + w[i]; }
KERNEL(once) { THREAD y.storeOnce(i, x.loadOnce(i) * w.loadOnce(i)); }
KERNEL(kinks) { THREAD y[i] = max(x[i], 0.0) * abs(w[i]) + float(int(w[i])); }
KERNEL(lookUp) { THREAD y[i] = x[int(w[i] + 1) - 1] * x[i]; }
KERNEL(countsUp) { THREAD y[i] = x[i] * steps(w, i); }
int steps(DiffTensorView w, uint i) { float t = 0; int n = 0; while (t != w[i]) { t += 1; n++; } return n; }

// These differ on purpose.
KERNEL(detached) { THREAD y[i] = x[i] * FROZEN(w[i]); }
KERNEL(detachedLater) { THREAD float2 v; v.x = x[i]; v.y = halved(w[i]); y[i] = v.x * detach(v.y); }
KERNEL(detachedEarlier) { THREAD float t = detach(w[i]); float2 v; v.x = x[i]; v.y = halved(t); y[i] = v.x * v.y; }
KERNEL(noDiffCall) { THREAD y[i] = x[i] * (no_diff halved(w[i])); }
KERNEL(noDiffParameter) { THREAD y[i] = scaledBy(x[i], w[i]); }
KERNEL(straightThrough) { THREAD y[i] = snap(x[i]) * w[i]; }

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void flagged(DiffTensorView x, no_diff bool isLossy, no_diff float scale, DiffTensorView y) {
    THREAD y[i] = scale * (isLossy ? peek(x, i) : x[i]);
}

void count(TensorView<int> launches) { int old; launches.InterlockedAdd(0, 1, old); }
[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void counted(DiffTensorView x, TensorView<int> launches, DiffTensorView y) { THREAD count(launches); y[i] = x[i] * x[i]; }

// Faults that need a rule, since the spot check cannot see them.
[Differentiable] void freeze(inout float a) { a = 2 * detach(a); }
[Differentiable] void nudge(inout float a, float b) { a = a + detach(b * a); }
KERNEL(freezes) { THREAD float t = x[i]; freeze(t); y[i] = t * w[i]; }
KERNEL(nudges) { THREAD float t = x[i]; nudge(t, w[i]); y[i] = t * w[i]; }
[Differentiable] void reset(inout float total) { total = 0; }
[Differentiable] float resetThenAdd(float a, float b) { reset(a); return a + b; }
[AutoPyBindCUDA] [CUDAKernel] void innerBackward(TensorView<float> x) {
    var a = diffPair(x[0], 0.0);
    var b = diffPair(x[1], 0.0);
    bwd_diff(resetThenAdd)(a, b, 1.0);
    x[0] = a.d;
}
[ForceInline] [BackwardDerivative(passOn)] float snapInline(float a) { return round(a); }
KERNEL(inlined) { THREAD y[i] = snapInline(x[i]) * w[i]; }
