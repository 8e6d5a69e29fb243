from course_lib.verify import right, wrong

SEED = "copy_of(matrix_grad)"
LAUNCH = "launch.launchRaw(**cover(len(points)))\n        return control_grad"
HORNER = "total = (1.0 - s) * total + WAYS[k] * power"
NUDGED = "total += pow(1.0 - s + {}, float(N - 1 - k)) * WAYS[k] * power"
BACKWARD = "(weights[part] * f(leaf, points[part])).sum().backward()"


def root(body):
    return f"def capped_root(D, floor):\n    {body}"


ANSWERS = {
    "seed-and-launch": [
        wrong("leaves the zero seed", "the seed is zero", {SEED: "torch.zeros_like(spare)"}),
        wrong("seeds with ones", "seed of ones", {SEED: "torch.ones_like(spare)"}),
        wrong("borrows the seed", "needs a copy", {SEED: "matrix_grad.contiguous()"}),
        wrong(
            "leaves one thread",
            "first point's share",
            {LAUNCH: "launch.launchRaw((1, 1, 1), (1, 1, 1))\n        return control_grad"},
        ),
        wrong(
            "a thread for each control point",
            "first 64 points",
            {LAUNCH: "launch.launchRaw(**cover(len(control)))\n        return control_grad"},
        ),
        wrong(
            "a fixed grid of 4,096 threads",
            "gradient of control",
            {LAUNCH: "launch.launchRaw(**cover(4096))\n        return control_grad"},
        ),
        right(
            "copies into a new tensor, with other blocks",
            {
                SEED: "torch.empty_like(spare).copy_(matrix_grad)",
                "cover(len(points))": "cover(len(points), 5)",
            },
        ),
    ],
    "repair-evaluator": [
        wrong("leaves the guard", r"thread 9, read t\[9\]", {"i >= t": "i > t"}),
        wrong("leaves the bound", r"past its \[MaxIters\(5\)\]", {"MaxIters(N)": "MaxIters(N - 1)"}),
        wrong(
            "leaves pow",
            "no slope where its base.*is 1 - t",
            {HORNER: "total += pow(1.0 - s, float(N - 1 - k)) * WAYS[k] * power"},
        ),
        *(
            wrong(f"an epsilon of {epsilon}", "epsilon is no repair", {HORNER: NUDGED.format(epsilon)})
            for epsilon in ("1e-5", "1e-6", "1e-7")
        ),
        wrong(
            "still adds",
            "`y\\[0, 1\\]`.*adds to what `y` held",
            {"y[i, 1] = total.y": "y[i, 1] = y[i, 1] + total.y"},
        ),
        right(
            "an unrolled inner product",
            {
                "[MaxIters(N)]": "[ForceUnroll]",
                HORNER: "float rest = 1.0;\n"
                "        [ForceUnroll] for (int j = 0; j < N; j++) if (j > k) rest *= 1.0 - s;\n"
                "        total += rest * WAYS[k] * power",
            },
        ),
    ],
    "capped-root": [
        wrong("an epsilon", "must not change", source=root("return D.sign() * (D.abs() + floor).sqrt()")),
        wrong(
            "where",
            "even if it is unused",
            source=root(
                "f = D.sign() * D.abs().sqrt()\n    return torch.where(D.abs() > floor, f, f.detach())"
            ),
        ),
        wrong(
            "no slope below the floor", "capped, not zero", {"f_grad /": "f_grad * (D.abs() > ctx.floor) /"}
        ),
        wrong("keeps the sign", "never negative", {"f_grad /": "f_grad * D.sign() /"}),
        wrong("ignores the upstream gradient", "left out", {"f_grad /": "1 /"}),
        right(
            "detach",
            source=root(
                "d = D.detach()\n    line = D * 0.5 * d.abs().clamp(min=floor).rsqrt()\n"
                "    return d.sign() * d.abs().sqrt() + (line - line.detach())"
            ),
        ),
    ],
    "chunked-gradient": [
        wrong(
            "drops the short chunk",
            "which is short",
            {"len(points), chunk": "len(points) - chunk + 1, chunk"},
        ),
        wrong(
            "one backward at the end",
            "are alive",
            {
                "    for first": "    loss = 0\n    for first",
                BACKWARD: "loss = loss + (weights[part] * f(leaf, points[part])).sum()\n    loss.backward()",
            },
        ),
        wrong("clears between chunks", "alone", {BACKWARD: "leaf.grad = None\n        " + BACKWARD}),
        wrong("takes means", "in chunks of 5", {".sum()": ".mean()"}),
        wrong("marks the caller's tensor", "was changed", {"control.detach()": "control"}),
        right(
            "split, and a VJP for each piece",
            source="""
            def chunked_gradient(f, control, points, weights, chunk):
                P = control.clone().requires_grad_()
                pieces = zip(points.split(chunk), weights.split(chunk))
                return sum(torch.autograd.grad(f(P, q), P, w)[0] for q, w in pieces)
            """,
        ),
    ],
    "unknown-fault": [
        wrong(
            "writes the root out",
            "20,000 points",
            {"span(end - start)": "sqrt(dot(end - start, end - start))"},
        ),
        wrong("only moves the threshold", "much shorter segments", {"size > 0.0": "size > 1e-6"}),
        wrong("divides by zero", "points are equal", {"size > 0.0": "true"}),
        right(
            "a dot product with a fixed direction",
            {
                "y[i] = span(end - start);": "float2 v = detach(end - start);\n"
                "    y[i] = dot(end - start, detach(v / max(length(v), 1e-30)));"
            },
        ),
    ],
}
