// slangc's own backward pass is wrong for each of these. They set y[0] from the three elements of x.
#define KERNEL(name) [AutoPyBindCUDA] [CUDAKernel] [Differentiable] void name(DiffTensorView x, DiffTensorView y)
#define EACH(j) [MaxIters(3)] for (int j = 0; j < 3; j++)
#define SCALED(v, t) ((v) * (t))

struct Sums : IDifferentiable { float3 v; float t; };

[Differentiable]
float2 weightedMean(DiffTensorView x) {
    float2 sum = 0; float total = 0;
    EACH(j) { sum += float2(x[j], 1) * x[j]; total += x[j]; }
    return sum / total;
}

KERNEL(inHelper) { y[0] = dot(weightedMean(x), float2(1, 2)); }

KERNEL(scalarFirst) {
    double4 v = 1; double t = 0;
    EACH(j) { v.xy += double(x[j]); t += x[j]; }
    y[0] = float((t * v).x + (t / v).y);
}

KERNEL(halves) {
    half2 v = 0; half t = 0;
    EACH(j) { v += half(x[j]); t += half(x[j]); }
    y[0] = float(SCALED(v, t).x);
}

KERNEL(matrixInBranch) {
    float2x3 m = 0; float t = 1;
    EACH(j) { m[1][j] = x[j] * x[j]; t *= x[j]; }
    if (t > 0) m /= t;
    y[0] = m[1][0] + m[1][2];
}

KERNEL(structField) {
    Sums s = { float3(0), 0 }; float t = 0;
    EACH(j) { s.v[j] = x[j]; t += x[j]; }
    s.v *= t;
    s.t = mul(s.v, t).y;
    y[0] = s.t;
}

KERNEL(nested) {
    float2 v = float2(1, 0);
    EACH(k) {
        float t = 0;
        EACH(j) t += x[j];
        v = v * t + x[k];
    }
    y[0] = v.x + v.y;
}

KERNEL(whileBreak) {
    float product = 1; int j = 0;
    [MaxIters(3)] while (j < 3) {
        product *= x[j++];
        if (product > 0.6) break;
    }
    do { j--; } while (false);
    y[0] = product;
}
