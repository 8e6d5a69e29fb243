from course_lib.verify import right, wrong

KERNEL_LAUNCH = (
    "softmax_backward[(rows,)](y, y_grad, x_grad, n, *y_grad.stride(), BLOCK=triton.next_power_of_2(n))"
)
MASKED_SCORES = 'tl.where(keys[None, :] < n, tl.dot(q, tl.trans(k)), -float("inf"))'

BY_QUERIES = """
@triton.jit
def keys_backward(q_ptr, k_ptr, v_ptr, y_grad_ptr, lse_ptr, mean_ptr, k_grad_ptr, v_grad_ptr,
                  n, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    queries = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    q = load_rows(q_ptr, queries, n, WIDTH)
    y_grad = load_rows(y_grad_ptr, queries, n, WIDTH)
    lse = tl.load(lse_ptr + queries, mask=queries < n, other=0.0)
    mean = tl.load(mean_ptr + queries, mask=queries < n, other=0.0)
    for start in range(0, n, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        k = load_rows(k_ptr, keys, n, WIDTH)
        weights = tl.exp(tl.dot(q, tl.trans(k)) - lse[:, None])
        scores_grad = weights * (tl.dot(y_grad, tl.trans(load_rows(v_ptr, keys, n, WIDTH))) - mean[:, None])
        k_grad = tl.dot(tl.trans(scores_grad), q)
        v_grad = tl.dot(tl.trans(weights), y_grad)
        if tl.program_id(0) > 0:
            k_grad += load_rows(k_grad_ptr, keys, n, WIDTH)
            v_grad += load_rows(v_grad_ptr, keys, n, WIDTH)
        store_rows(k_grad_ptr, keys, n, WIDTH, k_grad)
        store_rows(v_grad_ptr, keys, n, WIDTH, v_grad)
"""

ANSWERS = {
    "triton-cube": [
        wrong("leaves out the upstream gradient", "upstream gradient has been left out", {" * y_grad,": ","}),
        wrong(
            "stores with no mask", "store at offset 15 of `x_grad_ptr`", {"y_grad, mask=inside)": "y_grad)"}
        ),
        wrong("lets one lane too many through", "load at offset 13 of `x_ptr`", {"< n": "<= n"}),
        wrong("adds", "held before the launch", {"tl.store": "tl.atomic_add"}),
        wrong(
            "overwrites the seed", "writes to its input `y_grad`", {"store(x_grad_ptr": "store(y_grad_ptr"}
        ),
        wrong("has no decorator", "Is `@triton.jit` there", {"@triton.jit\n": ""}),
        wrong("uses a power", "__pow__.*x \\*\\* 2", {"x * x": "x ** 2"}),
        right("fills the masked lanes", {"offsets, mask=inside)": "offsets, inside, 1.0)"}),
        wrong(
            "appends to a list",
            "compiler refuses.*no attribute append.*factors.append",
            {
                "    tl.store(x_grad_ptr + offsets, 3 * x * x * y_grad, mask=inside)": (
                    "    factors = [x, x]\n"
                    "    factors.append(y_grad)\n"
                    "    tl.store(x_grad_ptr + offsets, 3 * factors[0] * factors[1] * factors[2], "
                    "mask=inside)"
                )
            },
        ),
        wrong(
            "a plain global",
            "compiler refuses.*global variable POWER",
            {"@triton.jit": "POWER = 3\n\n\n@triton.jit", "3 * x * x": "POWER * x * x"},
        ),
        wrong(
            "a lambda",
            "compiler refuses.*Lambda.*At line \\d+:\\n    slope = ",
            {
                "    tl.store(x_grad_ptr + offsets, 3 * x * x * y_grad, mask=inside)": (
                    "    slope = lambda x: 3 * x * x\n"
                    "    tl.store(x_grad_ptr + offsets, slope(x) * y_grad, mask=inside)"
                )
            },
        ),
        wrong(
            "branches on a block",
            "compiler refuses.*ambiguous",
            {
                "    tl.store(x_grad_ptr + offsets, 3 * x * x * y_grad, mask=inside)": (
                    "    if inside:\n        tl.store(x_grad_ptr + offsets, 3 * x * x * y_grad, mask=inside)"
                )
            },
        ),
        wrong(
            "a block size that is no constant",
            "compiler refuses.*`BLOCK: tl.constexpr`",
            {"BLOCK: tl.constexpr": "BLOCK", "arange(0, BLOCK)": "arange(0, int(BLOCK))"},
        ),
        right(
            "a constant global",
            {"@triton.jit": "POWER = tl.constexpr(3)\n\n\n@triton.jit", "3 * x * x": "POWER * x * x"},
        ),
    ],
    "triton-logsumexp": [
        wrong("keeps the zeros", "masked lanes count as scores of 0", {'-float("inf")': "0.0"}),
        wrong("drops other", "a load with no `other`", {', other=-float("inf")': ""}),
        wrong("ignores the column stride", "column stride is ignored", {" * column_stride": ""}),
        wrong("ignores the row stride", r"strides \(1, 3\)", {"row * row_stride": "row * n"}),
        wrong("takes nothing out", "near 300", {"tl.max(x, axis=0)": "0.0"}),
        wrong("never adds the maximum back", "never added back", {"top + ": ""}),
        right(
            "masks after the load", {', other=-float("inf"))': ")\n    x = tl.where(columns < n, x, -1e30)"}
        ),
        wrong(
            "Python's logarithm",
            "compiler refuses.*`tl.log`",
            {"@triton.jit": "import math\n\n\n@triton.jit", "tl.log(": "math.log("},
        ),
        right(
            "Python's infinity, and `and`",
            {
                "@triton.jit": "import math\n\n\n@triton.jit",
                '-float("inf")': "-math.inf",
                "mask=columns < n": "mask=columns < n and columns >= 0",
            },
        ),
    ],
    "triton-softmax": [
        wrong("leaves out the mean", "mean is never subtracted", {"(y_grad - mean)": "y_grad"}),
        wrong("keeps only the diagonal", "only with itself", {"tl.sum(y * y_grad, axis=0)": "y * y_grad"}),
        wrong(
            "takes a plain mean", "not weighted", {"tl.sum(y * y_grad, axis=0)": "tl.sum(y_grad, axis=0) / n"}
        ),
        wrong(
            "keeps minus infinity",
            "Whole blocks were right. The rows have 7",
            {"other=0.0": 'other=-float("inf")'},
        ),
        wrong("drops other", "a load with no `other`", {", other=0.0": ""}),
        wrong("assumes a contiguous seed", "Pass the strides", {"*y_grad.stride()": "n, 1"}),
        wrong(
            "uses PyTorch",
            "gradient does not come from a kernel",
            {KERNEL_LAUNCH: "x_grad = y * (y_grad - (y * y_grad).sum(1, keepdim=True))"},
        ),
        wrong(
            "writes over the seed",
            "mutates-upstream",
            {"x_grad = torch.empty_like(y)": "x_grad = y_grad = y_grad.contiguous()"},
        ),
        right(
            "makes the seed contiguous",
            {"y, y_grad, x_grad, n, *y_grad.stride()": "y, y_grad.contiguous(), x_grad, n, n, 1"},
        ),
        wrong(
            "shares one element",
            "programs 0 and 1 both use offset 0 of `mean_ptr`",
            {
                "x_grad_ptr, n,": "x_grad_ptr, mean_ptr, n,",
                "x_grad, n,": "x_grad, y.new_empty(1), n,",
                "    mean = tl.sum(y * y_grad, axis=0)": (
                    "    tl.store(mean_ptr, tl.sum(y * y_grad, axis=0))\n    mean = tl.load(mean_ptr)"
                ),
            },
        ),
        wrong("a fixed block", "70001 columns", {"triton.next_power_of_2(n)": "4096"}),
        wrong(
            "a gradient on the CPU",
            "`torch.empty` puts a tensor on the CPU",
            {"torch.empty_like(y)": "torch.empty(rows, n)"},
        ),
    ],
    "triton-queries": [
        wrong("leaves out the mean", "`mean` is never subtracted", {" - mean[:, None]": ""}),
        wrong("leaves out lse", "`lse` is never subtracted", {" - lse[:, None]": ""}),
        wrong("broadcasts lse across", "`lse` is broadcast along the wrong axis", {"lse[:, None]": "lse"}),
        wrong("keeps only the last tile", "added to the others", {"q_grad += ": "q_grad = "}),
        wrong("leaves the spare keys in", "spare key scores 0", {MASKED_SCORES: "tl.dot(q, tl.trans(k))"}),
        wrong(
            "divides by the denominator",
            "near -128",
            {"tl.exp(scores - lse[:, None])": "tl.exp(scores) / tl.exp(lse[:, None])"},
        ),
        right(
            "masks the weights",
            {
                MASKED_SCORES: "tl.dot(q, tl.trans(k))",
                "tl.exp(scores - lse[:, None])": "tl.where(keys[None, :] < n, tl.exp(scores - lse[:, None]), 0.0)",
            },
        ),
        wrong(
            "continue",
            "compiler refuses.*Continue",
            {
                "for start in range(0, n, BLOCK):": (
                    "for start in range(0, n + BLOCK, BLOCK):\n        if start >= n:\n            continue"
                )
            },
        ),
        wrong(
            "starts from a number",
            "compiler refuses.*Loop-carried variable q_grad",
            {"tl.zeros((BLOCK, WIDTH), tl.float32)": "0.0"},
        ),
        wrong("starts from float16", "compiler refuses.*fp16", {"tl.float32": "tl.float16"}),
        wrong(
            "makes an int of n",
            "compiler refuses.*int\\(\\) argument",
            {
                "@triton.jit": "import math\n\n\n@triton.jit",
                "for start in range(0, n, BLOCK):": (
                    "for tile in range(math.floor((int(n) - 1) / BLOCK) + 1):\n        start = tile * BLOCK"
                ),
            },
        ),
    ],
    "triton-keys": [
        wrong("shares the outputs between programs", "programs 0 and 1.*That is a race", source=BY_QUERIES),
        wrong(
            "does not transpose for the keys", "k_grad.*Transpose", {"tl.trans(scores_grad)": "scores_grad"}
        ),
        wrong("does not transpose for the values", "v_grad.*Transpose", {"tl.trans(weights)": "weights"}),
        wrong("drops other", "partial one.*no `other`", {", other=0.0": ""}),
        wrong("swaps the outputs", "other way round", {"k_grad_ptr, v_grad_ptr": "v_grad_ptr, k_grad_ptr"}),
        wrong(
            "forgets a store",
            "never stores to `v_grad`",
            {"store_rows(v_grad_ptr, keys, n, WIDTH, v_grad)": ""},
        ),
        wrong("takes too few arguments", "should take 11 arguments", {" mean_ptr, ": " "}),
        right(
            "keeps the keys down the tile",
            {
                "tl.dot(q, tl.trans(k)) - lse[:, None]": "tl.dot(k, tl.trans(q)) - lse[None, :]",
                "tl.dot(y_grad, tl.trans(v)) - mean[:, None]": "tl.dot(v, tl.trans(y_grad)) - mean[None, :]",
                "tl.trans(scores_grad)": "scores_grad",
                "tl.trans(weights)": "weights",
            },
        ),
        wrong(
            "break",
            "compiler refuses.*Break",
            {
                "for start in range(0, n, BLOCK):": "start = 0\n    while True:",
                "tl.trans(weights), y_grad)": (
                    "tl.trans(weights), y_grad)\n"
                    "        start += BLOCK\n"
                    "        if start >= n:\n"
                    "            break"
                ),
            },
        ),
        wrong(
            "a list of starts",
            "compiler refuses.*interpreted as an integer",
            {"for start in range(0, n, BLOCK):": "for start in list(range(0, n, BLOCK)):"},
        ),
        wrong(
            "a width that is no constant",
            "`WIDTH: tl.constexpr` in its signature",
            {"WIDTH: tl.constexpr": "WIDTH"},
        ),
    ],
}
