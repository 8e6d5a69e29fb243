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
