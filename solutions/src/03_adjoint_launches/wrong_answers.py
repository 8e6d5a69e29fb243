from course_lib.verify import right, wrong

BACKWARD = "tape.backward(grads={v: v_out_grad})"
SECOND = "    wp.launch(**second, adj_inputs=[None], adj_outputs=[v_out_grad], adjoint=True)\n"
COMMON_DENOMINATOR = "(v_in[i, j, k] + g[0] * (m[i, j, k] * dt[0])) / m[i, j, k]"
RETURN = "    return v_in_grad"

ANSWERS = {
    "adjoint-launch": [
        wrong("forgets adjoint=True", "adjoint=True", {"adjoint=True, ": ""}),
        wrong("leaves m out", "gradient of m", {"[v_in_grad, m_grad, None": "[v_in_grad, None, None"}),
        wrong("no seed", "Each argument needs one", {"[v_out_grad]": "[]"}),
        wrong("seeds with ones", "seed of ones", {"[v_out_grad]": "[wp.ones_like(v_out)]"}),
        wrong("no placeholders", "At line 5.*entry for each input", {"m_grad, None, None]": "m_grad]"}),
        wrong("one-dimensional launch", "all three sizes", {"dim=m.shape": "dim=len(m)"}),
        wrong("fixes the shape", "not 3x3x3", {"dim=m.shape": "dim=(3, 3, 3)"}),
        wrong("stops at 1,024", "left at zero", {"dim=m.shape": "dim=[min(n, 1024) for n in m.shape]"}),
        wrong(
            "works it out in numpy",
            "ran no Warp kernel",
            source="""
            def grid_update_backward(v_in, m, g, dt, v_out_grad):
                v, mass, seed = v_in.numpy(), m.numpy(), v_out_grad.numpy()
                return seed / mass[..., None], -(v * seed).sum(-1) / mass**2
            """,
        ),
        right(
            "a tape",
            source="""
            def grid_update_backward(v_in, m, g, dt, v_out_grad):
                v, mass = wp.clone(v_in, requires_grad=True), wp.clone(m, requires_grad=True)
                out = wp.zeros_like(v)
                with wp.Tape() as tape:
                    wp.launch(grid_update, m.shape, [v, mass, g, dt, out])
                tape.backward(grads={out: v_out_grad})
                return v.grad, mass.grad
            """,
        ),
        wrong(
            "takes the grid for a cube",
            "`dim=\\(4, 4, 4\\)`, and this grid has shape \\(4, 5, 3\\)",
            {"dim=m.shape": "dim=(len(m),) * 3"},
        ),
    ],
    "learnable-gravity": [
        wrong(
            "dt stays a value", "`dt` is still a value", {"dt: wp.array[float]": "dt: float", "dt[0]": "dt"}
        ),
        wrong("g holds floats", "whole `wp.vec3`", {"g: wp.array[wp.vec3]": "g: wp.array[float]"}),
        wrong("indexes by thread", "read past the end of `g`", {"g[0]": "g[i]"}),
        wrong("forgets to index", "Index it first", {"dt[0] * g[0]": "dt * g"}),
        wrong("fixes the time step", "read `dt` from its array", {"dt[0]": "0.05"}),
        wrong("pads the mass", "same as before", {"/ m[i, j, k]": "/ (m[i, j, k] + 1e-6)"}),
        right(
            "a common denominator",
            {"v_in[i, j, k] / m[i, j, k] + dt[0] * g[0]": COMMON_DENOMINATOR},
        ),
        wrong("adds to v_out", "adds to what `v_out` held", {"v_out[i, j, k] =": "v_out[i, j, k] +="}),
    ],
    "two-kernel-chain": [
        wrong("mends only the buffer", "ran first", {SECOND: "", RETURN: SECOND + RETURN}),
        wrong("mends only the order", "What does `None` mean", {", requires_grad=True": ""}),
        wrong("seeds both launches", "skipped `drift`", {"adj_outputs=[None]": "adj_outputs=[v_out_grad]"}),
        wrong("stops at 1,024", "gradient of v_in", {"m.shape": "[min(n, 1024) for n in m.shape]"}),
        right(
            "a separate buffer",
            {
                "wp.zeros_like(v_in, requires_grad=True)": "wp.zeros_like(v_in)\n    between = wp.zeros_like(v_in)",
                "adj_inputs=[None]": "adj_inputs=[between]",
                "adj_outputs=[None]": "adj_outputs=[between]",
            },
        ),
        wrong(
            "an empty buffer",
            "must start at zero",
            {"v_in_grad = wp.zeros_like": "v_in_grad = wp.empty_like"},
        ),
    ],
    "taped-simulation": [
        wrong("never advances", "a single step", {"            v = v_next\n": "", "{v: ": "{v_next: "}),
        wrong(
            "no gradient in between",
            "`v_out` in `grid_update`, which has no `.grad`",
            {"v_mid = wp.zeros_like(v, requires_grad=True)": "v_mid = wp.zeros(m.shape, dtype=wp.vec3)"},
        ),
        wrong("seeds with ones", "seed of ones", {BACKWARD: "v.grad.fill_(1.0)\n    tape.backward()"}),
        wrong(
            "reuses its buffers",
            "gradient of m.*overwritten after",
            {
                "    v = v_in\n": "    v = v_in\n    v_next = wp.zeros_like(v)\n",
                "            v_next = wp.zeros_like(v, requires_grad=True)\n": "",
            },
        ),
        wrong("rebinds v_in", "`v_in` was rebound", {"v = v_next": "v = v_in = v_next"}),
        wrong("returns the last gradient", "returned something else", {"return v_in.grad": "return v.grad"}),
        wrong("a step too many", "one step too many", {"range(steps)": "range(steps + 1)"}),
        wrong("stops at 1,024", "steps=2", {"m.shape": "[min(n, 1024) for n in m.shape]"}),
        right(
            "rebinds v_in, and keeps the first",
            {
                "v = v_in\n": "v = first = v_in\n",
                "v = v_next": "v = v_in = v_next",
                "v_in.grad": "first.grad",
            },
        ),
        right("assigns the seed", {BACKWARD: "wp.copy(v.grad, v_out_grad)\n    tape.backward()"}),
        wrong("fixes the time step", "steps=\\d\\.$", {"[v, m, g, dt]": "[v, m, g, 0.05]"}),
        wrong("clears the tape", "were cleared", {"    return v_in": "    tape.zero()\n    return v_in"}),
        wrong(
            "drifts first",
            "The order in each step",
            {
                "grid_update, dim=m.shape, inputs=[v, m, g, dt]": "drift, dim=m.shape, inputs=[v]",
                "drift, dim=m.shape, inputs=[v_mid]": "grid_update, dim=m.shape, inputs=[v_mid, m, g, dt]",
            },
        ),
    ],
}
