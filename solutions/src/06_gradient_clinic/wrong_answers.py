from course_lib.verify import right, wrong

BRANCH = """    if p[i] > 0.0:
        y[i] = -p[i] * wp.log(p[i])
    else:
        y[i] = 0.0"""
LINK = "wp.length(wp.vec2(across, up))"
ENERGY = "(length - 1.0) * (length - 1.0)"
CONTRAST = "return run(dim_down, run(surround, x), run(respond, x))"
FIRST_ROPES = """y = fresh(len(points))
    wp.launch(stretch, min(len(y), 1024), [points], [y])
    return y"""


def examined(program, values, *tools):
    """Code that runs the lesson's `examine`, and requires exactly these tools to object."""
    return f"\n\nassert [t for t, word in examine({program}, {values}).items() if word == 'objects'] == {list(tools)}"


ROPE = "[[[0, 0], [1, 2], [3, 1]]]"
SIGNAL = "[0.5, -1, 2]"

ANSWERS = {
    "masked-entropy": [
        wrong(
            "a very small epsilon",
            "changes the slope",
            {BRANCH: "    q = wp.max(p[i], 0.0)\n    y[i] = -q * wp.log(q + 1e-12)"},
        ),
        wrong(
            "takes the logarithm before the branch",
            "still evaluated",
            {"-p[i] * wp.log(p[i])": "term", "    if p[i]": "    term = -p[i] * wp.log(p[i])\n    if p[i]"},
        ),
        wrong(
            "takes the absolute value",
            "still evaluated",
            {BRANCH: "    y[i] = wp.where(p[i] > 0.0, -p[i] * wp.log(wp.abs(p[i])), 0.0)"},
        ),
        wrong(
            "clamps",
            "changes the slope near zero",
            {BRANCH: "    y[i] = wp.where(p[i] > 0.0, -p[i] * wp.log(wp.max(p[i], 1e-6)), 0.0)"},
        ),
        wrong("drops the sign", "Keep the values", {"-p[i] *": "p[i] *"}),
        right(
            "masks the input",
            {BRANCH: "    safe = wp.where(p[i] > 0.0, p[i], 1.0)\n    y[i] = -safe * wp.log(safe)"},
        ),
    ],
    "kepler-gradient": [
        wrong("assigns", "uses `e` twice", {"wp.adjoint[e] +=": "wp.adjoint[e] ="}),
        wrong("ignores the upstream gradient", "slopes alone", {"shared = a_grad /": "shared = 1.0 /"}),
        wrong("forgets e", "Nothing reaches `e`", {"    wp.adjoint[e] += shared * wp.sin(a)\n": ""}),
        wrong(
            "flips a sign",
            "e.grad.*gradient of m is right",
            {"wp.adjoint[e] += shared": "wp.adjoint[e] += -shared"},
        ),
        wrong("takes the slopes at m", "at the solution", {"a = anomaly(m, e)": "a = m"}),
        wrong(
            "divides by e, which is 0 for a circle",
            "NaN.*some e are 0",
            {"shared * wp.sin(a)": "a_grad * (a - m) / (e - e * e * wp.cos(a))"},
        ),
        right("writes each slope out", {"shared * wp.sin(a)": "wp.sin(a) / (1.0 - e * wp.cos(a)) * a_grad"}),
    ],
    "rope-patient": [
        wrong("mends only the loop", "same place", {LINK: "wp.sqrt(across * across + up * up)"}),
        wrong(
            "leaves the square with the loop",
            "does the replay have them",
            {
                f"y[i] = {ENERGY}": "y[i] = length",
                "return length": f"return {ENERGY}",
                "run(stretch, points)": "run(stretch, points)"
                + examined("rope_energy", ROPE, "gradcheck_tape", "gradcheck", "audit"),
            },
        ),
        wrong("pads the root", "very short link", {LINK: "wp.sqrt(across * across + up * up + 1e-9)"}),
        wrong(
            "stops at 1,024",
            "Of 2051, only the last",
            {"return run(stretch, points)": FIRST_ROPES},
        ),
        right(
            "branches round the root",
            {
                f"length += {LINK}": "squared = across * across + up * up\n"
                "        if squared > 0.0:\n            length += wp.sqrt(squared)",
                "run(stretch, points)": "run(stretch, points)"
                + examined("rope_energy", ROPE)
                + examined("rope_energy", "[[[0, 0], [0, 0], [3, 1]]]"),
            },
        ),
    ],
    "contrast-patient": [
        wrong(
            "leaves the assignment",
            "inside the kernels",
            {
                "wp.adjoint[v] +=": "wp.adjoint[v] =",
                CONTRAST: CONTRAST + examined("contrast", SIGNAL, "gradcheck_tape", "gradcheck", "audit"),
            },
        ),
        wrong(
            "leaves energy without a gradient",
            "`energy` in `surround`, which has no `.grad`",
            {
                CONTRAST: "energy = wp.empty(x.shape, dtype=x.dtype)\n"
                "    wp.launch(surround, len(x), [x], [energy])\n"
                "    return run(dim_down, energy, run(respond, x))"
            },
        ),
        wrong(
            "leaves the division in place",
            "`y` in `dim_down` is updated in place",
            {
                "response: wp.array[float], ": "",
                "y[i] = response[i] / energy[i]": "y[i] /= energy[i]",
                CONTRAST: "y = run(respond, x)\n"
                "    wp.launch(dim_down, len(x), [run(surround, x)], [y])\n"
                "    return y" + examined("contrast", SIGNAL, "gradcheck", "audit"),
            },
        ),
        wrong(
            "takes a root for the absolute value",
            "NaN",
            {"y[i] = squash(v)": "y[i] = v / (1.0 + wp.sqrt(v * v))"},
        ),
        right(
            "lets Warp differentiate the formula",
            {
                "y[i] = squash(v) + 0.5 * v": "y[i] = v / (1.0 + wp.abs(v)) + 0.5 * v",
                CONTRAST: CONTRAST + examined("contrast", SIGNAL),
            },
        ),
    ],
}

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "contrast-patient": [
        """
@wp.kernel(module="unique")
def respond_and_dim(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    v, left = x[i], x[wp.max(i - 1, 0)]
    y[i] = (v / (1.0 + wp.abs(v)) + 0.5 * v) / (1.0 + left * left)


def contrast(x):
    y = wp.empty_like(x)
    wp.launch(respond_and_dim, dim=len(x), inputs=[x], outputs=[y], device=x.device)
    return y
""",
        """
@wp.func
def squash(v: float):
    return v / (1.0 + wp.abs(v))


@wp.func_grad(squash)
def squash_backward(v: float, y_grad: float):
    shrink = 1.0 / (1.0 + wp.abs(v))
    wp.adjoint[v] += shrink * shrink * y_grad


@wp.kernel(module="unique")
def surround(x: wp.array[float], gain: wp.array[float]):
    i = wp.tid()
    left = x[wp.max(i - 1, 0)]
    gain[i] = 1.0 / (1.0 + left * left)


@wp.kernel(module="unique")
def respond(x: wp.array[float], gain: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    v = x[i]
    y[i] = gain[i] * (squash(v) + 0.5 * v)


def contrast(x):
    with wp.ScopedDevice(x.device):
        return run(respond, x, run(surround, x))
""",
    ],
    "kepler-gradient": [
        """
@wp.func
def anomaly(m: float, e: float):
    a = m
    for _ in range(50):
        step = (a - e * wp.sin(a) - m) / (1.0 - e * wp.cos(a))
        a -= step
        if wp.abs(step) < 1e-6:
            break
    return a


@wp.func
def anomaly_slopes(a: float, e: float):
    return wp.vec2(1.0, wp.sin(a)) / (1.0 - e * wp.cos(a))


@wp.func_grad(anomaly)
def adj_anomaly(m: float, e: float, adj_ret: float):
    shares = adj_ret * anomaly_slopes(anomaly(m, e), e)
    wp.adjoint[m] += shares[0]
    wp.adjoint[e] += shares[1]


@wp.kernel(module="unique")
def orbit(m: wp.array[float], e: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    eccentricity = e[i]
    y[i] = wp.cos(anomaly(m[i], eccentricity)) - eccentricity
""",
        """
@wp.func
def newton(m: float, e: float):
    a = m
    for _ in range(50):
        step = (a - e * wp.sin(a) - m) / (1.0 - e * wp.cos(a))
        a -= step
        if wp.abs(step) < 1e-6:
            break
    return a


@wp.func
def anomaly(m: float, e: float):
    return newton(m, e)


@wp.func_grad(anomaly)
def anomaly_backward(m: float, e: float, a_grad: float):
    root = newton(m, e)
    multiplier = a_grad / (e * wp.cos(root) - 1.0)
    wp.adjoint[e] -= multiplier * wp.sin(root)
    wp.adjoint[m] -= multiplier


@wp.kernel(module="unique")
def orbit(m: wp.array[float], e: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    a = anomaly(m[i], e[i])
    y[i] = wp.cos(a) - e[i]
""",
    ],
    "masked-entropy": [
        """
@wp.kernel(module="unique")
def entropy(p: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    q = wp.float64(wp.where(p[i] > 0.0, p[i], 1.0))  # The entropy of 1 is 0.
    y[i] = wp.float32(-q * wp.log(q))
""",
        """
@wp.func
def surprise(p: float):
    if p <= 0.0:
        return 0.0
    return -p * wp.log(p)


@wp.func_grad(surprise)
def surprise_backward(p: float, y_grad: float):
    if p > 0.0:
        wp.adjoint[p] -= (wp.log(p) + 1.0) * y_grad


@wp.kernel(module="unique")
def entropy(p: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = surprise(p[i])
""",
    ],
    "rope-patient": [
        """
@wp.kernel(module="unique")
def add_segments(points: wp.array3d[float], lengths: wp.array[float]):
    i, k = wp.tid()
    start = wp.vec2(points[i, k, 0], points[i, k, 1])
    end = wp.vec2(points[i, k + 1, 0], points[i, k + 1, 1])
    wp.atomic_add(lengths, i, wp.length(end - start))


@wp.kernel(module="unique")
def stretch(lengths: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    excess = lengths[i] - 1.0
    y[i] = excess * excess


def rope_energy(points):
    n, knots, _ = points.shape
    with wp.ScopedDevice(points.device):
        lengths = fresh(n)
        wp.launch(add_segments, dim=(n, knots - 1), inputs=[points], outputs=[lengths])
        return run(stretch, lengths)
""",
        """
@wp.func
def gap(across: float, up: float):
    squared = across * across + up * up
    if squared > 0.0:
        return wp.sqrt(squared)
    return 0.0


@wp.kernel(module="unique")
def stretch(points: wp.array3d[float], so_far: wp.array2d[float], y: wp.array[float]):
    i = wp.tid()
    knots = points.shape[1]
    for k in range(1, knots):
        segment = gap(points[i, k, 0] - points[i, k - 1, 0], points[i, k, 1] - points[i, k - 1, 1])
        so_far[i, k] = so_far[i, k - 1] + segment
    excess = so_far[i, knots - 1] - 1.0
    y[i] = excess * excess


def rope_energy(points):
    options = {"dtype": float, "device": points.device, "requires_grad": True}
    so_far, y = wp.zeros(points.shape[:2], **options), wp.zeros(len(points), **options)
    wp.launch(stretch, dim=len(y), inputs=[points], outputs=[so_far, y], device=points.device)
    return y
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
