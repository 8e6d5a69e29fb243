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

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "adjoint-launch": [
        """
def grid_update_backward(v_in, m, g, dt, v_out_grad):
    v, mass = (wp.clone(a, requires_grad=True) for a in (v_in, m))
    v_out = wp.zeros_like(v)
    wp.copy(v_out.grad, v_out_grad)
    wp.launch(
        grid_update,
        dim=mass.shape,
        inputs=[v, mass, g, dt],
        outputs=[v_out],
        adj_inputs=[None] * 4,
        adj_outputs=[None],
        adjoint=True,
        device=v.device,
    )
    return v.grad, mass.grad
""",
        """
def grid_update_backward(v_in, m, g, dt, v_out_grad):
    grads = [wp.zeros(a.shape, dtype=a.dtype, device=a.device) for a in (v_in, m)]
    arguments = [v_in, m, g, dt, wp.empty_like(v_in, requires_grad=False)]
    adjoints = [*grads, wp.vec3(), 0.0, v_out_grad]
    wp.launch(grid_update, v_in.shape, arguments, adj_inputs=adjoints, adjoint=True, device=m.device)
    return tuple(grads)
""",
    ],
    "learnable-gravity": [
        """
@wp.func
def accelerate(momentum: wp.vec3, mass: float, gravity: wp.vec3, step: float):
    return gravity * step + momentum * (1.0 / mass)


@wp.kernel(module="unique")
def learnable_update(
    v_in: wp.array3d[wp.vec3],
    m: wp.array3d[float],
    g: wp.array[wp.vec3],
    dt: wp.array[float],
    v_out: wp.array3d[wp.vec3],
):
    i, j, k = wp.tid()
    v_out[i, j, k] = accelerate(v_in[i, j, k], m[i, j, k], g[0], dt[0])
""",
        """
@wp.kernel(module="unique")
def learnable_update(
    v_in: wp.array(dtype=wp.vec3f, ndim=3),
    m: wp.array(dtype=wp.float32, ndim=3),
    g: wp.array(dtype=wp.vec3f),
    dt: wp.array(dtype=wp.float32),
    v_out: wp.array(dtype=wp.vec3f, ndim=3),
):
    a, b, c = wp.tid()
    velocity = v_in[a, b, c] / m[a, b, c]
    velocity += g[0] * dt[0]
    v_out[a, b, c] = velocity
""",
    ],
    "taped-simulation": [
        """
def simulate_backward(v_in, m, g, dt, steps, v_out_grad):
    def stage(kernel, *inputs):
        out = wp.empty_like(v_in, requires_grad=True)
        wp.launch(kernel, dim=m.shape, inputs=[*inputs, out], device=m.device)
        return out

    tape, v = wp.Tape(), v_in
    with tape:
        for _ in range(steps):
            v = stage(drift, stage(grid_update, v, m, g, dt))
    wp.copy(v.grad, v_out_grad)
    tape.backward()
    return v_in.grad, m.grad
""",
        """
def simulate_backward(v_in, m, g, dt, steps, v_out_grad):
    states = [v_in] + [wp.zeros_like(v_in) for _ in range(2 * steps)]
    with wp.ScopedDevice(v_in.device), wp.Tape() as tape:
        for before, middle, after in zip(states[::2], states[1::2], states[2::2]):
            wp.launch(grid_update, m.shape, [before, m, g, dt], [middle])
            wp.launch(drift, m.shape, [middle], [after])
    tape.backward(grads={states[-1]: v_out_grad})
    gradients = wp.clone(v_in.grad), wp.clone(m.grad)
    tape.zero()
    return gradients
""",
    ],
    "two-kernel-chain": [
        """
def chain_backward(v_in, m, g, dt, v_out_grad):
    v_mid, v_out, v_mid_grad, v_in_grad = (wp.zeros_like(v_in, requires_grad=False) for _ in range(4))
    with wp.ScopedDevice(v_in.device):
        wp.launch(grid_update, m.shape, [v_in, m, g, dt], [v_mid])
        wp.launch(drift, m.shape, [v_mid], [v_out], [v_mid_grad], [v_out_grad], adjoint=True)
        buffers = [v_in_grad, None, None, None]
        wp.launch(grid_update, m.shape, [v_in, m, g, dt], [v_mid], buffers, [v_mid_grad], adjoint=True)
    return v_in_grad
""",
        """
def chain_backward(v_in, m, g, dt, v_out_grad):
    start = wp.clone(v_in, requires_grad=True)
    v_mid, v_out = wp.zeros_like(start), wp.zeros_like(start)
    launches = [(grid_update, [start, m, g, dt], v_mid), (drift, [v_mid], v_out)]
    where = {"dim": m.shape, "device": m.device}

    for kernel, inputs, output in launches:
        wp.launch(kernel, inputs=inputs, outputs=[output], **where)
    v_out.grad.assign(v_out_grad)
    for kernel, inputs, output in reversed(launches):
        own = {"adj_inputs": [None] * len(inputs), "adj_outputs": [None], "adjoint": True}
        wp.launch(kernel, inputs=inputs, outputs=[output], **own, **where)
    return start.grad
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
