from course_lib.verify import right, wrong

NIB = "0.5 + 0.5 * wp.tanh(0.5 * (w * w - d2) / w)"

A_LAUNCH_FOR_EACH_STROKE = """
@ti.kernel
def over(c: ti.types.ndarray(), colour: ti.types.ndarray(), old: ti.types.ndarray(), new: ti.types.ndarray()):
    for i, j, k in new:
        new[i, j, k] = old[i, j, k] + c[i, j] * (colour[k] - old[i, j, k])

class Over(torch.autograd.Function):
    @staticmethod
    def forward(ctx, *inputs):
        ctx.save_for_backward(*inputs)
        new = inputs[2].new_zeros(inputs[2].shape)
        over(*(x.detach().contiguous() for x in inputs), new)
        return new

    @staticmethod
    def backward(ctx, new_grad):
        grads = [x.new_zeros(x.shape) for x in ctx.saved_tensors]
        seed = new_grad.clone(memory_format=torch.contiguous_format)
        over.grad(*map(with_grad, ctx.saved_tensors, grads), with_grad(torch.zeros_like(seed), seed))
        return tuple(grads)

class Paint:
    def apply(coverage, colour):
        canvas = coverage.new_zeros(*coverage.shape[1:], 3)
        for c, shade in zip(coverage, colour):
            canvas = Over.apply(c, shade, canvas)
        return canvas
"""

ANSWERS = {
    "crisp-nib": [
        wrong("the formula as printed", "overflow", {NIB: "1.0 / (1.0 + wp.exp((d2 - w * w) / w))"}),
        wrong("the wrong sign", "sign of z", {"(w * w - d2)": "(d2 - w * w)"}),
        wrong("tanh of z, not of half", "twice too sharp", {"tanh(0.5 * ": "tanh("}),
        wrong("squares d2", "already the square", {"w * w - d2": "w * w - d2 * d2"}),
        wrong("draws 64 rows", "should be", {NIB: f"wp.where(row < 64, {NIB}, 0.0)"}),
        right("a capped exponent", {NIB: "1.0 / (1.0 + wp.exp(wp.min((d2 - w * w) / w, 30.0)))"}),
    ],
    "opaque-paint": [
        wrong("seeds every layer", "wrong-gradient.*Also affected: `colour`", {"seed[-1] =": "seed[:] ="}),
        wrong("seeds the first layer", "zero-gradient", {"seed[-1] =": "seed[0] ="}),
        wrong("returns the layer before", "wrong-value", {"canvas[-1]": "canvas[-2]"}),
        wrong("one layer too few", "past the end of `canvas`", {"len(coverage) + 1": "len(coverage)"}),
        wrong(
            "two layers in turn",
            "wrong-gradient.*`coverage.grad",
            {
                "canvas[s + 1,": "canvas[(s + 1) % 2,",
                "canvas[s,": "canvas[s % 2,",
                "canvas[-1]": "canvas[len(coverage) % 2]",
                "seed[-1]": "seed[len(coverage) % 2]",
            },
        ),
        wrong(
            "seeds 64 rows", "Smaller pictures", {"seed[-1] = image_grad": "seed[-1, :64] = image_grad[:64]"}
        ),
        right("a launch for each stroke", source=A_LAUNCH_FOR_EACH_STROKE),
    ],
    "bead-brush": [
        wrong("drops the half", "half is missing", {"(k + 0.5) / count": "float(k) / count"}),
        wrong("no taper", "same width", {"w * (1.0 - 0.5 * t)": "w"}),
        wrong("stops at 8 beads", "count = 12", {"k < count": "k < min(count, 8)"}),
        wrong(
            "pow",
            "`pow` has no slope",
            {
                "dot(gap, gap)": "(pow(gap.x, 2.0) + pow(gap.y, 2.0))",
                "%%slang beads": "%%slang beads --no-repair",
            },
        ),
        wrong("loadOnce", "race on width.grad.*loadOnce", {"width[s]": "width.loadOnce(s)"}),
        wrong(
            "adds into y", "repeats the forward", {"column] = total": "column] = y[s, row, column] + total"}
        ),
        wrong("guards only the columns", "but y has|out of", {" || row >= y.size(1)": ""}),
        right(
            "de Casteljau",
            {
                "(r * r * r * p[0] + 3.0 * r * t * (r * p[1] + t * p[2]) + t * t * t * p[3])": (
                    "lerp(lerp(lerp(p[0], p[1], t), lerp(p[1], p[2], t), t), "
                    "lerp(lerp(p[1], p[2], t), lerp(p[2], p[3], t), t), t)"
                ),
                "MaxIters(12)": "MaxIters(16)",
            },
        ),
    ],
}
