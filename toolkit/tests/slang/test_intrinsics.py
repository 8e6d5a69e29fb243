"""A sweep of Slang's standard library against float64 PyTorch: values, and both derivatives."""

import pytest
import torch
from torch import stack

from kernelgrad.slang.inspection import load_source

pytestmark = pytest.mark.slow

INPUT = torch.tensor([0.3, 0.8, 0.55], dtype=torch.float64)
SAME_NAME = (
    "sin cos tan asin acos atan sinh cosh tanh asinh atanh exp exp2 log log2 log10 sqrt rsqrt abs frac"
)


def unit(v):
    return v / v.norm()


def matrix(v):
    return stack([v, v[[1, 2, 0]] ** 2, v.flip(0) + 1])


# In Slang, v is the input, a, b and c are its components, and m is matrix(v). Results widen to float3.
DIFFERENTIABLE = {
    **{f"{name}(v)": getattr(torch, name) for name in SAME_NAME.split()},
    "acosh(v + 1)": lambda v: (v + 1).acosh(),
    "atan2(v, v.zxy)": lambda v: v.atan2(v[[2, 0, 1]]),
    "pow(v, b)": lambda v: v ** v[1],
    "rcp(v)": torch.reciprocal,
    "fmod(v, 0.25)": lambda v: v.fmod(0.25),
    "min(v, 0.5) + max(v, 0.6)": lambda v: v.clamp(max=0.5) + v.clamp(min=0.6),
    "clamp(v, 0.4, 0.6) + saturate(2 * v)": lambda v: v.clamp(0.4, 0.6) + (2 * v).clamp(0, 1),
    "lerp(v, v.zyx, b)": lambda v: v.lerp(v.flip(0), v[1]),
    "mad(v, v, v) + fma(a, b, c)": lambda v: v * v + v + v[0] * v[1] + v[2],
    "degrees(v) + radians(v)": lambda v: v.rad2deg() + v.deg2rad(),
    "dot(v, v.yzx)": lambda v: v @ v[[1, 2, 0]],
    "cross(v, v.yzx)": lambda v: torch.linalg.cross(v, v[[1, 2, 0]]),
    "length(v) + distance(v, v.zyx)": lambda v: v.norm() + (v - v.flip(0)).norm(),
    "normalize(v)": unit,
    "reflect(v, float3(0, 1, 0))": lambda v: v * torch.tensor([1, -1, 1]),
    "select(v > 0.5, v * v, -v)": lambda v: torch.where(v > 0.5, v * v, -v),
    "sineTimesCosine(v)": lambda v: v.sin() * v.cos(),
    "mul(m, v) + mul(v, m)": lambda v: matrix(v) @ v + v @ matrix(v),
    "mul(m, transpose(m))[1]": lambda v: (matrix(v) @ matrix(v).T)[1],
    "determinant(m)": lambda v: matrix(v).det(),
    "(m * m / (m + 1) - sin(m))[2]": lambda v: (matrix(v) ** 2 / (matrix(v) + 1) - matrix(v).sin())[2],
    "mul(v.xy, float2x3(v, -v))": lambda v: (v[0] - v[1]) * v,
    "mul(float4x4(a), float4(v, 1)).xyz": lambda v: v[0] * (v.sum() + 1),
    "float3(exp(double3(v)))": torch.exp,
}
# Here k is (3, 8, 5).
VALUES = {
    "floor(v * 4) + ceil(v) + trunc(-v * 4) + round(v)": [1, 2, 2],
    "float3(sign(v - 0.5)) + step(0.6, v)": [-1, 2, 1],
    "-v % 0.25": [-0.05, -0.05, -0.05],
    "smoothstep(0.0, 1.0, a)": 0.216,
    "b % 0.25": 0.05,
    "ldexp(v, float3(1, 2, 3))": [0.6, 3.2, 4.4],
    "copysign(v, -v)": [-0.3, -0.8, -0.55],
    "float3(isnan(log(-a)), isinf(1 / (a - a)), isfinite(a))": 1,
    "float3(any(v > 0.7), all(v > 0.7), all(!(v > 1) && v != 0))": [1, 0, 1],
    "refract(float3(0, -1, 0), float3(0, 1, 0), a)": [0, -1, 0],
    "faceforward(v, v, v)": [-0.3, -0.8, -0.55],
    "asfloat(asuint(v) ^ 0x80000000)": [-0.3, -0.8, -0.55],
    "bit_cast<float>(asint(a))": 0.3,
    "f16tof32(f32tof16(float3(k)))": [3, 8, 5],
    "float3(sqrt(half3(k * k)) / half(2) + half(k.y) % half(3))": [3.5, 6, 4.5],
    "float3(k / 2 + k % 3 - (-k) / 2)": [2, 10, 6],
    "float3((k << 2 | 1) & ~(k >> 1))": [12, 33, 21],
    "float3(countbits(uint3(k)) + firstbithigh(uint3(k)) + firstbitlow(uint3(k)))": [3, 7, 4],
    "float(reversebits(uint(k.x)) >> 28)": 12,
    "float3(clamp(k, 4, 6) + abs(-k) + min(k, 4))": [10, 18, 14],
    "float(dot(k, k))": 98,
    "float3(vector<int64_t, 3>(k) * 2) + float3(vector<uint8_t, 3>(k))": [9, 24, 15],
    "float3((int3x3(m * 10.01) / int3x3(2))[0])": [1, 4, 2],
    "float3((m > 0.5)[0])": [0, 1, 1],
    "((float2x2)m)[1][0] + m._m01 + m[k.x - 1][k.x - 3]": 0.64 + 0.8 + 1.55,
    "(-m % 0.5)[0]": [-0.3, -0.3, -0.05],
    "parts(a * 10.5)": [0.15, 3, 0.7875 + 2],
}


@pytest.fixture(scope="module")
def module(request):
    def cases(expressions):
        return "\n".join(f"case {i}: r = {text}; break;" for i, text in enumerate(expressions))

    template = (request.path.parent / "kernels" / "intrinsics.slang").read_text()
    return load_source(
        template.replace("DIFFERENTIABLE", cases(DIFFERENTIABLE)).replace("VALUES", cases(VALUES))
    )


@pytest.mark.parametrize(("which", "expression"), list(enumerate(DIFFERENTIABLE)))
def test_value_and_derivatives(module, run, which, expression):
    def reference(v):
        return DIFFERENTIABLE[expression](v).expand(3)

    jacobian = torch.autograd.functional.jacobian(reference, INPUT)
    x, seed = INPUT.float(), torch.tensor([1.0, -2.0, 0.5])
    y, gradient, tangent = torch.zeros(3), torch.zeros(3), torch.zeros(3)
    run(module.smooth(x=x, y=y, which=which))
    run(module.smooth.bwd(x=(x, gradient), y=(y.clone(), seed.clone()), which=which))
    run(module.smooth.fwd(x=(x, seed), y=(y.clone(), tangent), which=which))
    expected = stack([reference(INPUT), seed.double() @ jacobian, jacobian @ seed.double()])
    torch.testing.assert_close(stack([y, gradient, tangent]).double(), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("which", "expression"), list(enumerate(VALUES)))
def test_value(module, run, which, expression):
    y = torch.zeros(1, 3)
    run(module.other(v=INPUT.tolist(), k=(3, 8, 5), y=y, which=which))
    torch.testing.assert_close(y[0], torch.tensor(VALUES[expression]).float().expand(3))
