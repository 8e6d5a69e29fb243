from course_lib.verify import right, wrong

HEIGHT = "floor + e * (floor - ahead)"
LOOP = "    for t in range(y.shape[0] - 1):\n"
MIRROR = "position = position - 2.0 * depth * n"
RINK_LOOP = "    for t in range(u.shape[0]):\n"
NORMAL = "wp.normalize(position)"
UPDATES = "    for _ in range(updates):\n"
BUFFERS = "x, v, x_grad, v_grad = (start.new_zeros(len(u) + 1, len(start), 2) for _ in range(4))\n"

THROUGH_AUTOGRAD = """
class Slide(torch.autograd.Function):
    @staticmethod
    def forward(ctx, kernel, start, velocity, u, dt):
        x, v = (each.repeat(len(u) + 1, 1, 1) for each in (start, velocity))
        wp.launch(kernel, len(start), [lend(u, wp.vec2), dt, lend(x, wp.vec2), lend(v, wp.vec2)], **beside(u))
        ctx.save_for_backward(u, x, v)
        ctx.kernel, ctx.dt = kernel, dt
        return x[-1].clone()

    @staticmethod
    def backward(ctx, end_grad):
        first_order_only()
        u, x, v = ctx.saved_tensors
        x_grad, v_grad = torch.zeros_like(x), torch.zeros_like(v)
        x_grad[-1] = end_grad
        arguments = [lend(u, wp.vec2), ctx.dt, lend(x, wp.vec2, x_grad), lend(v, wp.vec2, v_grad)]
        wp.launch(ctx.kernel, x.shape[1], arguments, adj_inputs=[None] * 4, adjoint=True, **beside(u))
        return None, x_grad[0], v_grad[0], None, None

def aim(kernel, start, velocity, target, u, dt, rate, updates):
    velocity = velocity.clone().requires_grad_()
    optimiser = torch.optim.SGD([velocity], lr=rate)
    for _ in range(updates):
        optimiser.zero_grad()
        (Slide.apply(rink, start, velocity, u, dt) - target).square().sum().backward()
        optimiser.step()
    return velocity
"""

BY_INDEX = """
def checkpointed(forward, backward, start, u, end_grad, every):
    saved, state = {}, start
    for first in range(0, len(u), every):
        saved[first] = state
        path = forward(state, u[first : first + every])
        state = path[-1] + 0
    u_grad = torch.zeros_like(u)
    for first in sorted(saved, reverse=True):
        rows = slice(first, first + every)
        path = forward(saved[first], u[rows])
        end_grad, u_grad[rows] = backward(path, u[rows], end_grad)
    return end_grad, u_grad
"""

ANSWERS = {
    "time-of-impact": [
        wrong("turns for the whole step", "jump is still there", {HEIGHT: "y[i] - dt * e * v[i]"}),
        wrong("stops on the floor", "still has time to rise", {HEIGHT: "floor"}),
        wrong("mirrors", "elastic bounce", {HEIGHT: "2.0 * floor - ahead"}),
        wrong("forgets the floor", "only when `floor` is 0", {HEIGHT: "-e * ahead"}),
        wrong(
            "the right time, and the wrong change of velocity",
            "velocity in the correction is wrong",
            {HEIGHT: "ahead - (ahead - floor) / v[i] * 2.0 * e * v[i]"},
        ),
        right("through the lateness", {HEIGHT: "ahead - (ahead - floor) / v[i] * (1.0 + e) * v[i]"}),
    ],
    "springy-floor": [
        wrong(
            "reads back only the speed",
            "has no history",
            {LOOP + "        height = y[t, i]\n": "    height = y[0, i]\n" + LOOP},
        ),
        wrong("always reads row 0", "reads row `t`", {"y[t, i]": "y[0, i]", "v[t, i]": "v[0, i]"}),
        wrong("works in place", "changed row 0", {"[t + 1, i]": "[t, i]"}),
        wrong("one trip too many", "wrote past the end", {"y.shape[0] - 1": "y.shape[0]"}),
        wrong("wraps round after a block", "1,031 threads", {"wp.tid()": "wp.tid()\n    i = i % 1024"}),
        right(
            "counts from one",
            {"range(y.shape[0] - 1)": "range(1, v.shape[0])", "[t, i]": "[t - 1, i]", "[t + 1, i]": "[t, i]"},
        ),
        wrong("another gravity", "what a step computes has changed", {"9.8 ": "9.81 "}),
        wrong("one stiffness", "`k\\[0\\]`", {"k[i]": "k[0]"}),
        wrong("explicit Euler", "old velocity", {"height + dt * speed": "height + dt * v[t, i]"}),
    ],
    "round-rink": [
        wrong("no time of impact", "whole step", {MIRROR: "position = x[t, i] + dt * velocity"}),
        wrong("leaves the position", "never corrected", {MIRROR: "pass"}),
        wrong("the two balls' kick", "slides along the wall", {"2.0 * ": ""}),
        wrong("bounces whenever outside", "left alone", {" and closing > 0.0": ""}),
        wrong("explicit Euler", "velocity first", {"dt * velocity": "dt * v[t, i]"}),
        wrong(
            "carries the state",
            "has no history",
            {
                RINK_LOOP: "    position = x[0, i]\n    velocity = v[0, i]\n" + RINK_LOOP,
                "v[t, i]": "velocity",
                "x[t, i]": "position",
            },
        ),
        wrong(
            "divides by the length before the if",
            "division by the puck's distance",
            {NORMAL: "position / wp.length(position)"},
        ),
        wrong(
            "finds the lateness before the if",
            "division by the puck's speed",
            {
                "        if depth": "        late = depth / closing\n        if depth",
                "2.0 * depth": "2.0 * late * closing",
            },
        ),
        wrong("bounces on the wall", "not outside yet", {"depth > 0.0": "depth >= 0.0"}),
        wrong(
            "takes the depth as a distance, with a root",
            "exactly on the wall, a gradient is not finite",
            {
                "        if depth": "        gap = wp.sqrt(depth * depth)\n        if depth",
                "2.0 * depth * n": "2.0 * gap * n",
            },
        ),
        right(
            "redoes the late part",
            {MIRROR: "position += depth / closing * (velocity - v[t, i] - dt * u[t])"},
        ),
    ],
    "aim-the-shot": [
        wrong("forgets the 2", "half of what", {"2 * (x[-1] - target)": "x[-1] - target"}),
        wrong("climbs", "uphill", {"x[-1] - target": "target - x[-1]"}),
        wrong("seeds with ones", "all ones", {"2 * (x[-1] - target)": "1"}),
        wrong("reads the last row", "have not changed", {"v_grad[0]": "v_grad[-1]"}),
        wrong("reads the positions' gradient", "starting positions", {"v_grad[0]": "x_grad[0]"}),
        wrong(
            "keeps its buffers",
            "includes the first",
            {UPDATES + "        " + BUFFERS: "    " + BUFFERS + UPDATES},
        ),
        wrong("updates in place", "belongs to the caller", {"velocity = velocity - ": "velocity -= "}),
        wrong("launches one block", "n = 1,031", {"(rink, len(start)": "(rink, min(len(start), 1024)"}),
        wrong(
            "normalises a miss of zero",
            "n = 1,031",
            {
                "2 * (x[-1] - target)": "2 * (miss := x[-1] - target) / (far := miss.norm(dim=1, keepdim=True)) * far"
            },
        ),
        wrong("gives up after 50 updates", "updates = 100", {"range(updates)": "range(min(updates, 50))"}),
        right("a Function around the learner's own rink", source=THROUGH_AUTOGRAD),
    ],
    "checkpoint-by-hand": [
        wrong("keeps views", "is a view", {".clone()": ""}),
        wrong("reuses the seed", "seeded with `end_grad`", {"piece, state_grad)": "piece, end_grad)"}),
        wrong("leaves the pieces reversed", "reverse order", {"u_grads[::-1]": "u_grads"}),
        wrong(
            "rebuilds from the start", "start_grad.*30 steps in segments of 5", {"checkpoints.pop()": "start"}
        ),
        wrong("one segment", "steps at once", {"u.split(every)": "[u]"}),
        wrong(
            "drops the short segment",
            "short one at the end",
            {"u.split(every)": "u.split(every)[: len(u) // every]"},
        ),
        wrong("stops after many steps", "1,031 steps", {"u.split(every)": "u[:1024].split(every)"}),
        wrong(
            "is written for the two balls",
            r"of shape \(1031, 3\)",
            {"piece)[-1].clone()": "piece)[-1, :4].clone()"},
        ),
        right("by index", source=BY_INDEX),
        wrong(
            "keeps copies of whole paths",
            "Whole paths are kept",
            {
                "checkpoints = [start]": "checkpoints = [start[None]]",
                "forward(checkpoints[-1], piece)[-1].clone()": "forward(checkpoints[-1][-1], piece).clone()",
                "checkpoints.pop()": "checkpoints.pop()[-1]",
            },
        ),
        wrong(
            "overwrites the seed",
            "changed its input `end_grad`",
            {"state_grad, u_grad = ": "state_grad[:], u_grad = "},
        ),
    ],
}
