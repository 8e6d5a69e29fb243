from course_lib.verify import right, wrong

KERNEL = '@wp.kernel(module="unique")'
GUARD = "i + 1 >= x.shape[0]"
COUNT = "wp.atomic_add(counts, b, 1.0)"
LOWER = "wp.atomic_add(x_grad, k, (1.0 - t) * y_grad[i])"
UPPER = "wp.atomic_add(x_grad, k + 1, t * y_grad[i])"
NO_ADJOINT = {KERNEL: '@wp.kernel(module="unique", enable_backward=False)'}

HELPER = """
@wp.func
def bump(a: wp.array[float], k: int):
    a[k] = a[k] + 1.0

"""

ONE_THREAD = """
@wp.kernel(module="unique")
def histogram(x: wp.array[float], width: float, counts: wp.array[float]):
    if wp.tid() == 0:
        for i in range(x.shape[0]):
            b = int(x[i] / width)
            if x[i] >= 0.0 and b < counts.shape[0]:
                counts[b] = counts[b] + 1.0
"""

LERP = """
@wp.kernel(module="unique")
def lookup(x: wp.array[float], p: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    if p[i] >= 0.0 and p[i] < float(x.shape[0] - 1):
        y[i] = wp.lerp(x[int(p[i])], x[int(p[i]) + 1], wp.frac(p[i]))
"""

ANSWERS = {
    "neighbour-guard": [
        wrong("guards only x[i]", "past the end of `y`.*first thread", {GUARD: "i >= x.shape[0]"}),
        wrong("stops one thread", "past the end of `y`.*12 threads", {GUARD: "i == y.shape[0]"}),
        wrong("stops too soon", "has work to do", {GUARD: "i + 1 >= y.shape[0]"}),
        wrong("stops at 1,024", "Of 2050, only the last", {GUARD: "i >= wp.min(y.shape[0], 1024)"}),
        right("tests y", {GUARD: "i >= y.shape[0]"}),
        wrong("adds to y", "adds to what `y` held", {"y[i] =": "y[i] +="}),
    ],
    "racy-histogram": [
        wrong(
            "leaves the race",
            "threads 1 and 11.*counts\\[0\\].*a race",
            {COUNT: "counts[b] = counts[b] + 1.0"},
        ),
        wrong("races in a helper", "a race", {KERNEL: HELPER + KERNEL, COUNT: "bump(counts, b)"}),
        wrong("reads, then swaps", "a race", {COUNT: "wp.atomic_exch(counts, b, counts[b] + 1.0)"}),
        wrong("races with no adjoint", "a race", NO_ADJOINT | {COUNT: "counts[b] = counts[b] + 1.0"}),
        wrong("leaves the guard", "in the last bin", {"b >= 0 and ": ""}),
        wrong("truncates", "rounds towards zero", {"wp.floor(x[i] / width)": "x[i] / width"}),
        wrong("shuts out bin 0", "a real bin", {"b >= 0": "b > 0"}),
        wrong(
            "puts an edge in the bin below",
            "on an edge",
            {"wp.floor(x[i] / width)": "wp.ceil(x[i] / width) - 1.0"},
        ),
        right("plus-equals", {COUNT: "counts[b] += 1.0"}),
        right("no adjoint", NO_ADJOINT),
        right("one thread does it all", source=ONE_THREAD),
    ],
    "table-lookup": [
        wrong(
            "a float index",
            "must be an integer",
            {
                "int(wp.floor(p[i]))": "wp.floor(p[i])",
                "k < 0 or k + 1 >= x.shape[0]": "k < 0.0",
                "k + 1]": "k + 1.0]",
            },
        ),
        wrong("swaps the weights", "swapped", {"(1.0 - t) * x[k] + t *": "t * x[k] + (1.0 - t) *"}),
        wrong("truncates", "rounds towards zero", {"wp.floor(p[i])": "p[i]"}),
        wrong("no lower guard", "last entry", {"k < 0 or ": ""}),
        wrong("guards only x[k]", "read past the end of `x`", {"k + 1 >= x": "k >= x"}),
        wrong("stops at 1,024", "zero", {"k < 0 or": "i >= 1024 or k < 0 or"}),
        right("lerp", source=LERP),
    ],
    "lookup-adjoint": [
        wrong("one racy write", "x_grad.*a race", {UPPER: "x_grad[k + 1] = x_grad[k + 1] + t * y_grad[i]"}),
        wrong(
            "overwrites",
            "only its last contribution",
            {LOWER: "x_grad[k] = (1.0 - t) * y_grad[i]", UPPER: "x_grad[k + 1] = t * y_grad[i]"},
        ),
        wrong("ignores the seed", "p_grad.*seed of ones", {"x[k]) * y_grad[i]": "x[k])"}),
        wrong("forgets p", "no gradient yet", {"p_grad[i] =": "unused ="}),
        wrong(
            "rounds up for the next entry", "p_grad", {"(x[k + 1] - x[k])": "(x[int(wp.ceil(p[i]))] - x[k])"}
        ),
        right(
            "plus-equals",
            {
                LOWER: "x_grad[k] += y_grad[i] - t * y_grad[i]",
                UPPER: "x_grad[k + 1] += t * y_grad[i]",
                "p_grad[i] =": "p_grad[i] = p_grad[i] +",
            },
        ),
    ],
}

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "lookup-adjoint": [
        """
@wp.kernel(module="unique")
def lookup_backward(
    x: wp.array[float],
    p: wp.array[float],
    y_grad: wp.array[float],
    x_grad: wp.array[float],
    p_grad: wp.array[float],
):
    i = wp.tid()
    position, seed = p[i], y_grad[i]
    if position >= 0.0 and position < float(len(x) - 1):
        k = int(position)
        upper_share = seed * wp.frac(position)
        x_grad[k + 1] += upper_share
        x_grad[k] += seed - upper_share
        p_grad[i] += seed * (x[k + 1] - x[k])
""",
        """
@wp.kernel(module="unique")
def lookup_backward(
    x: wp.array[float],
    p: wp.array[float],
    y_grad: wp.array[float],
    x_grad: wp.array[float],
    p_grad: wp.array[float],
):
    i = wp.tid()
    cell = wp.floor(p[i])
    slope = float(0.0)
    if cell >= 0.0 and cell <= float(x.shape[0] - 2):
        t = p[i] - cell
        weights, signs = wp.vec2(1.0 - t, t), wp.vec2(-1.0, 1.0)
        for tap in range(2):
            j = int(cell) + tap
            wp.atomic_add(x_grad, j, weights[tap] * y_grad[i])
            slope += signs[tap] * x[j]
    p_grad[i] = slope * y_grad[i]
""",
    ],
    "neighbour-guard": [
        """
@wp.kernel(module="unique")
def differences(x: wp.array[float], y: wp.array[float]):
    right = wp.tid() + 1
    if right < x.shape[0]:
        y[right - 1] = x[right] - x[right - 1]
""",
        """
@wp.kernel(module="unique")
def differences(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    last = wp.min(len(y), len(x) - 1) - 1
    if i > last:
        return
    here, there = x[i], x[i + 1]
    y[i] = there - here
""",
    ],
    "racy-histogram": [
        """
@wp.kernel(module="unique")
def histogram(x: wp.array[float], width: float, counts: wp.array[float]):
    position = x[wp.tid()] / width
    if position >= 0.0 and position < float(counts.shape[0]):
        counts[int(position)] += 1.0
""",
        """
@wp.kernel(module="unique")
def histogram(x: wp.array[float], width: float, counts: wp.array[float]):
    i = wp.tid()
    if i >= len(x):
        return
    wanted = wp.floor(x[i] / width)
    nearest = wp.clamp(wanted, 0.0, float(len(counts) - 1))
    if nearest == wanted:
        wp.atomic_add(counts, wp.int32(nearest), 1.0)
""",
    ],
    "table-lookup": [
        """
@wp.kernel(module="unique")
def lookup(x: wp.array[float], p: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    position = p[i]
    if position >= 0.0 and position < float(len(x) - 1):
        k = int(position)
        y[i] = wp.lerp(x[k], x[k + 1], wp.frac(position))
""",
        """
@wp.kernel(module="unique")
def lookup(x: wp.array[float], p: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    cell = wp.floor(p[i])
    if not (cell >= 0.0 and cell <= float(x.shape[0] - 2)):
        return
    blend = float(0.0)
    for tap in range(2):
        j = int(cell) + tap
        blend += (1.0 - wp.abs(p[i] - float(j))) * x[j]
    y[i] = blend
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
