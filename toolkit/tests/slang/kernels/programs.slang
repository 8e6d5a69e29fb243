// Small programs of the kinds that slangtorch is used for. Each thread reads a row of x and the shared parameters p.
#define KERNEL(name) [AutoPyBindCUDA] [CUDAKernel] [Differentiable] void name(DiffTensorView x, DiffTensorView p, DiffTensorView y)
#define THREAD uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x; if (i >= y.size(0)) return;

KERNEL(bezier) {
    THREAD
    float t = x[i, 0], sum = 0;
    [ForceUnroll] for (int k = 0; k < 4; k++)
        sum += (k == 1 || k == 2 ? 3 : 1) * pow(1 - t, float(3 - k)) * pow(t, float(k)) * p[k];
    y[i] = sum;
}

KERNEL(shading) {
    THREAD
    float3 normal = normalize(float3(x[i, 0] - 0.5, x[i, 1] - 0.5, 0.2)), light = normalize(float3(p[0], p[1], 1));
    float facing = saturate(dot(normal, normalize(light + float3(0, 0, 1)))), rough = 0.01 + p[2] * p[2] / 4;
    float spread = facing * facing * (rough - 1) + 1;
    y[i] = max(dot(normal, light), 0.0) * (rough / (spread * spread) + lerp(p[3], 1.0, pow(1 - facing, 5.0)));
}

// The signed distance to the nearest edge of the triangle in p.
[Differentiable] float depthInside(float2 at, DiffTensorView p) {
    float nearest = 1e9;
    [MaxIters(3)] for (int k = 0; k < 3; k++) {
        float2 a = float2(p[2 * k], p[2 * k + 1]), b = float2(p[(2 * k + 2) % 6], p[(2 * k + 3) % 6]);
        nearest = min(nearest, ((b.x - a.x) * (at.y - a.y) - (b.y - a.y) * (at.x - a.x)) / distance(a, b));
    }
    return nearest;
}
KERNEL(softRaster) { THREAD y[i] = p[6] * (0.5 + 0.5 * tanh(200 * depthInside(float2(x[i, 0], x[i, 1]), p))); }
KERNEL(hardRaster) { THREAD y[i] = depthInside(float2(x[i, 0], x[i, 1]), p) > 0 ? p[6] : p[7]; }

KERNEL(network) {
    THREAD
    float sum = 0;
    [MaxIters(4)] for (int k = 0; k < 4; k++) {
        float hidden = p[4 * k] * x[i, 0] - p[4 * k + 1] * x[i, 1] + p[4 * k + 2] - 0.5;
        sum += p[4 * k + 3] * max(hidden, 0.01 * hidden);
    }
    y[i] = sum;
}

KERNEL(halves) { THREAD half a = half(x[i, 0]); y[i] = float(a * a * half(p[0])); }
