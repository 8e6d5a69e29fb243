// Every kind of argument that slangtorch's binding can build. arguments.slang has two that it cannot.
import common;

struct Layer { DiffTensorView weights; float2x2 mix; };

[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void everything(Layer layer, DiffTensorView pair[2], no_diff float2 v, no_diff float table[3], no_diff bool negate,
                TensorView<int> order, DiffTensorView y) {
    uint i = threadId().x;
    if (i >= y.size(0)) return;
    float2 mixed = mul(layer.mix, float2(pair[0][i], sin(pair[1][i])));
    y[i] = (negate ? -1 : 1) * layer.weights[uint(order[i])] * dot(mixed, v) * table[i % 3];
}
