from course_lib.verify import right, wrong

WAIT = "GroupMemoryBarrierWithGroupSync();"
LEFT = "(t + size - 1) % size"
LARGER = "slots[t] = max(slots[t], slots[t + gap]);"
LAST_WAIT = f"{WAIT}  // everyone has the total, so the slots may be used again"
ADJOINT = "block_sum(total_grad)"
STRIDED = "for (uint k = t; k < width; k += step)"
VARIANCE = "wp.tile_sum(centred * centred)[0] / float(width)"

ANSWERS = {
    "left-neighbour": [
        wrong("no barrier, and no --races", r"race on slots\[", {WAIT: "", " --races": ""}),
        wrong("subtracts from a uint", "wraps to 2", {LEFT: "(t - 1) % size"}),
        wrong("looks right", "on the right", {LEFT: "(t + 1) % size"}),
        right("writes to the right", {"slots[t] = v": "slots[(t + 1) % size] = v", LEFT: "t"}),
    ],
    "block-max": [
        wrong("starts from 0", "starting value of 0 wins", {"mine = x[row, 0]": "mine = 0.0"}),
        wrong(
            "waits inside the if",
            "race on slots.*must reach it",
            {f"{LARGER}\n        {WAIT}": f"{{ {LARGER} {WAIT} }}"},
        ),
        wrong("still adds", "The tree adds", {LARGER: "slots[t] += slots[t + gap];"}),
        right(
            "doubles the gap, from the lowest float",
            {
                "gap = cudaBlockDim().x / 2; gap > 0; gap /= 2": "gap = 1; gap < cudaBlockDim().x; gap *= 2",
                "t < gap": "t % (2 * gap) == 0",
                "mine = x[row, 0]": "mine = -3.4e38",
            },
        ),
        wrong("starts from -1e30", "starting value wins", {"x[row, 0];": "-1e30;"}),
        wrong(
            "starts from its own element",
            "spare thread.*another starting value",
            {"x[row, 0];": "x[row, t];"},
        ),
    ],
    "missing-barrier": [
        wrong(
            "keeps the guard",
            "never reaches",
            {"    float mine": "    if (t >= width) return;\n    float mine"},
        ),
        wrong("waits, and then reads", r"race on slots\[0\]", {"return total;": "return slots[0];"}),
        wrong("everyone writes the result", r"race on y\[0\]", {"if (t == 0)": ""}),
        right(
            "waits between the calls", {LAST_WAIT: "", "    float result": f"    {WAIT}\n    float result"}
        ),
        wrong(
            "does not wait after reading",
            (
                "read it in the call on line \\d+ and thread \\d+ wrote it in the call on line.*float "
                "mean = .*float result = "
            ),
            {
                (
                    "    GroupMemoryBarrierWithGroupSync();  // everyone has the total, so the slots may "
                    "be used again\n"
                ): ""
            },
        ),
    ],
    "tree-adjoint": [
        wrong("hands its own back", "only its own copy's", {ADJOINT: "total_grad"}),
        wrong("takes the adjoints for equal", "adjoints differ", {ADJOINT: "total_grad * cudaBlockDim().x"}),
        wrong("averages", "are averaged", {ADJOINT: f"{ADJOINT} / cudaBlockDim().x"}),
        right("negates twice", {ADJOINT: "-block_sum(-total_grad)"}),
        wrong(
            "the mean square minus the squared mean",
            "cancellation",
            {"block_sum(centred * centred) / width": "block_sum(v * v) / width - mean * mean"},
        ),
    ],
    "one-atomic-a-block": [
        wrong(
            "the others add 0",
            "took 288 atomic additions",
            {"if (t == 0)": "", "(k, part,": "(k, t == 0 ? part : 0.0,"},
        ),
        wrong("everyone adds the sum", "Every thread adds", {"if (t == 0)": ""}),
        wrong(
            "drops the atomic",
            r"race on c_grad\[0\].*different blocks",
            {"c_grad.InterlockedAdd(k, part, old)": "c_grad[k] = c_grad[k] + part"},
        ),
        right("takes turns to add", {"t == 0": "t == k % cudaBlockDim().x"}),
        wrong(
            "thread k adds coefficient k", "5 coefficients and blocks of 4", {"if (t == 0)": "if (t == k)"}
        ),
    ],
    "softmax-backward-by-blocks": [
        wrong("no tree", "its own part of d", {"block_sum(mine)": "mine"}),
        wrong("sums y_grad alone", "d is the sum of", {"y_grad[row, k] * y[row, k]": "y_grad[row, k]"}),
        wrong("a thread for each element", "wider than its block", {"k += step": "k += width"}),
        right(
            "a run of elements for each thread",
            {STRIDED: "for (uint k = t * width / step; k < (t + 1) * width / step; k++)"},
        ),
    ],
    "tile-layer-norm": [
        wrong("sums the squares", "not averaged", {VARIANCE: "wp.tile_sum(centred * centred)[0]"}),
        wrong(
            "a constant outside the root",
            "outside the square root",
            {"+ 1e-5)": ") + 1e-5)", "wp.sqrt": "(wp.sqrt"},
        ),
        wrong(
            "sums with tile_reduce",
            r"x\.grad.*The values are right",
            {"wp.tile_sum(row)": "wp.tile_reduce(wp.add, row)"},
        ),
        wrong("returns nothing", "returned None", {"return layer_norm": ""}),
        right(
            "multiplies by a reciprocal",
            {"centred / wp.sqrt(variance + 1e-5)": "centred * (variance + 1e-5) ** -0.5"},
        ),
        wrong(
            "the mean square minus the squared mean",
            "cancellation",
            {
                "wp.tile_sum(centred * centred)[0] / float(width)": (
                    "wp.tile_sum(row * row)[0] / float(width) - mean[0] * mean[0]"
                )
            },
        ),
    ],
}
