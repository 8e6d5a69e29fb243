from course_lib.verify import right, wrong

BOTH_TANGENTS = "fwd_diff(f)(diffPair(x[i], x_tangent[i]), diffPair(y[i], y_tangent[i])).d"
READ = "    z_tangent += z_field.dual.to_torch(x.device)"

ANSWERS = {
    "tangent-in-kernel": [
        wrong("stops at 1,024", "should be", {"i >= x.size(0)": "i >= min(x.size(0), 1024u)"}),
        wrong("takes the value", "the value of f", {")).d;": ")).p;"}),
        wrong("tangents of one", "tangents of 1", {"x_tangent[i]": "1.0", "y_tangent[i]": "1.0"}),
        wrong("forgets y", "Only x's tangent", {"y_tangent[i]": "0.0"}),
        right(
            "two calls",
            {
                BOTH_TANGENTS: "x_tangent[i] * fwd_diff(f)(diffPair(x[i], 1.0), diffPair(y[i], 0.0)).d"
                " + y_tangent[i] * fwd_diff(f)(diffPair(x[i], 0.0), diffPair(y[i], 1.0)).d"
            },
        ),
    ],
    "repair-both-modes": [
        wrong(
            "leaves the helper a constant",
            "both are wrong where x > y",
            {"* fade(": "* no_diff fade(", "[Differentiable]\nfloat fade": "float fade"},
        ),
        wrong("detaches instead", "both are wrong where x > y", {"fade(x - y)": "detach(fade(x - y))"}),
        right("no_diff does not stop a differentiable helper", {"* fade(": "* no_diff fade("}),
        wrong(
            "leaves the adjoints in the pairs",
            "What is in each pair",
            {"diffPair(y[i], 0.0)).d": "y_pair).d", "(g)(diffPair(x[i], 0.0)": "(g)(x_pair"},
        ),
        wrong(
            "both tangents at once",
            "sum of the two",
            {"0.0)).d": "1.0)).d", "(g)(diffPair(x[i], 0.0)": "(g)(diffPair(x[i], 1.0)"},
        ),
        wrong("drops the fade", "`reverse\\[.*elements are wrong", {" * fade(x - y)": ""}),
        right("inlines the helper", {"fade(x - y)": "exp((y - x) * (x - y))"}),
    ],
    "taichi-jvp": [
        wrong("reads once, at the end", "clears every `.dual`", {"    " + READ: READ}),
        wrong("a tensor as the seed", "give it a list", {"tangent.tolist()": "tangent"}),
        wrong("seeds of one", "tangents of 1", {"tangent.tolist()": "[1.0] * 1024"}),
        wrong("never loads y", "z_tangent.*elements are wrong", {"    y_field.from_torch(y)\n": ""}),
        right(
            "scales the partial derivatives",
            {"tangent.tolist()": "[1.0] * 1024", "+= z_field": "+= tangent * z_field"},
        ),
    ],
    "reverse-over-forward": [
        wrong("differentiates the value", "the gradient of f", {"y_tangent)).d": "y_tangent)).p"}),
        wrong("swaps the tangents", "tangents have changed", {"x_tangent[i], y_t": "y_tangent[i], x_t"}),
        wrong("a seed of zero", "all zeros", {"[i], 1.0)": "[i], 0.0)"}),
        wrong("no guard", "x has 70 elements", {"if (i >= x.size(0))": "if (false)"}),
        right(
            "the tangents as pairs too",
            {
                "no_diff ": "",
                "bwd_diff(slope)(x_pair, y_pair, x_tangent[i], y_tangent[i], 1.0);": (
                    "var u = diffPair(x_tangent[i]); var v = diffPair(y_tangent[i]);\n"
                    "    bwd_diff(slope)(x_pair, y_pair, u, v, 1.0);"
                ),
            },
        ),
    ],
}
