from course_lib.verify import right, wrong

INNER = "[ForceUnroll] for (int k = 0; k < 5; k++)"
CUBIC = "[ForceUnroll] for (int k = 3; k >= 0; k--)"
BLEND = "(1.0 - s) * p[k] + s * p[k + 1]"

ANSWERS = {
    "tight-bound": [
        wrong("one too few", r"past its \[MaxIters\(11\)\]", {"MaxIters(12)": "MaxIters(11)"}),
        wrong(
            "too few, unchecked",
            r"past its \[MaxIters\(4\)\]",
            {"MaxIters(12)": "MaxIters(4)", "%%slang newton": "%%slang newton --unchecked"},
        ),
        wrong("still generous", "budget is 96", {"MaxIters(12)": "MaxIters(100)"}),
        wrong("cuts the loop short", "exactly `steps` trips", {"k < steps": "k < min(steps, 10)"}),
        wrong("an epsilon under the quotient", "x is tiny", {"target / v": "target / (v + 1e-8)"}),
        right(
            "counts from one, with room to spare",
            {"MaxIters(12)": "MaxIters(16)", "int k = 0; k < steps; k++": "int k = 1; k <= steps; k++"},
        ),
    ],
    "unroll-triangle": [
        wrong(
            "leaves the inner loop rolled",
            "still rolled",
            {INNER: INNER.replace("ForceUnroll", "MaxIters(5)")},
        ),
        wrong(
            "leaves the outer loop rolled",
            "still rolled",
            {"[ForceUnroll] for (int level": "[MaxIters(5)] for (int level"},
        ),
        wrong("skips one blend too many", "Level 1 blends 5", {"k < 6 - level": "k < 5 - level"}),
        wrong("nudges t off the end", "epsilon", {"float s = t[i];": "float s = t[i] + 1e-7;"}),
        right("lerp, and no skipping", {BLEND: "lerp(p[k], p[k + 1], s)", "if (k < 6 - level)": ""}),
    ],
    "mixed-loops": [
        wrong(
            "rolls the inner loop",
            "nested loop.*unroll",
            {CUBIC: CUBIC.replace("ForceUnroll", "MaxIters(4)")},
        ),
        wrong("reads the tensor on each trip", "tensor read inside", {"v + coefficients[k]": "v + a[k]"}),
        wrong("too small a bound", r"past its \[MaxIters\(9\)\]", {"MaxIters(10)": "MaxIters(9)"}),
        wrong(
            "pow",
            "no slope",
            {
                "total = total * v + coefficients[k]": "total += coefficients[k] * pow(v, float(k))",
                "%%slang orbits": "%%slang orbits --no-repair",
            },
        ),
        wrong("stops at 1,024", "the last 77 elements", {"i >= x.size(0)": "i >= min(x.size(0), 1024)"}),
        wrong("writes tanh out", "overflow", {"tanh(total)": "1.0 - 2.0 / (exp(2.0 * total) + 1.0)"}),
        right(
            "a dot product",
            {
                CUBIC: "",
                "total = total * v + coefficients[k]": "total = dot(float4(1.0, v, v * v, v * v * v), packed)",
                "    float v = x[i];": "    float4 packed = float4(a[0], a[1], a[2], a[3]);\n    float v = x[i];",
            },
        ),
    ],
}
