from course_lib.verify import right, wrong

PAIRS = "for i, j in ti.ndrange(p.shape[0], p.shape[0]):"
NEST = "for _ in range(1):\n            for t in range(12):"

ONE_KERNEL = """
@ti.data_oriented
class Growth:
    def __init__(self):
        self.start, self.rate, self.loss, self.x = field(), field(), field(), field(13)

    @ti.kernel
    def run(self):
        for _ in range(1):
            self.x[0] = self.start[None]
            for t in range(12):
                self.x[t + 1] = self.x[t] + self.rate[None] * self.x[t] * (1 - self.x[t])
            self.loss[None] = self.x[12]

growth = Growth()
"""

LOCAL_VARIABLES = """
@ti.data_oriented
class Pendulums:
    def __init__(self):
        self.start, self.gravity, self.loss = field(7), field(), field()

    @ti.kernel
    def run(self):
        for i in self.start:
            angle, speed = self.start[i], 0.0
            for t in range(24):
                speed -= 0.1 * self.gravity[None] * ti.sin(angle)
                angle += 0.1 * speed
            self.loss[None] += angle * angle

pendulums = Pendulums()
"""

ANSWERS = {
    "crowding-kernel": [
        wrong("overwrites the loss", "both use `loss\\[None\\]`.*a race", {"loss[None] +=": "loss[None] ="}),
        wrong("squares the norm", "slope is infinite", {"norm_sqr()": "norm() ** 2"}),
        wrong("forgets to square", "not squared", {"norm_sqr()": "norm()"}),
        wrong("skips the diagonal", "where i equals j", {"+= 1.0 /": "+= (i != j) /"}),
        wrong(
            "stops at one block",
            "1,100 points",
            {PAIRS: PAIRS.replace("(p.shape[0]", "(min(p.shape[0], 1024)")},
        ),
        right("an inner loop", {PAIRS: "for i in p:\n      for j in range(p.shape[0]):"}),
    ],
    "repair-time-loop": [
        wrong("leaves x without a gradient", "needs_grad", {"field(13)": "ti.field(ti.f32, shape=13)"}),
        wrong(
            "leaves the loop serialised",
            "not reversed",
            {NEST: "ti.loop_config(serialize=True)\n        for t in range(12):"},
        ),
        wrong(
            "leaves a statement beside the loop",
            "Mixed usage",
            {NEST: "self.x[0] = self.start[None]\n        " + NEST, "        self.begin()\n": ""},
        ),
        wrong(
            "steps in place",
            "gradient of start.*The loss is right",
            {"self.x[t + 1]": "self.x[0]", "self.x[t]": "self.x[0]", "self.x[12]": "self.x[0]"},
        ),
        wrong(
            "takes a root of the population",
            "not finite",
            {"self.loss[None] = self.x[12]": "self.loss[None] = ti.sqrt(self.x[12]) * ti.sqrt(self.x[12])"},
        ),
        wrong(
            "two inner loops",
            "never got back to `start`",
            {
                "self.loss[None] = self.x[12]": (
                    "for half in range(2):\n                self.loss[None] += self.x[12] / 2"
                ),
                "self.x[0] = self.start[None]": "for t in range(1):\n                self.x[t] = self.start[None]",
            },
            source=ONE_KERNEL,
        ),
        right("one kernel, all of it nested", source=ONE_KERNEL),
    ],
    "replace-gradient": [
        wrong("divides by zero", "What does it divide by", {"y[i] > 0": "y[i] >= 0"}),
        wrong("overwrites the adjoint", "An adjoint adds", {"v.grad[i] +=": "v.grad[i] ="}),
        wrong("ignores the seed", "has been left out", {"y.grad[i] * ": ""}),
        wrong("adds an epsilon", "very short vector", {"/ y[i]": "/ (y[i] + 1e-8)"}),
        wrong("attaches no backward", "no backward function", {"@ti.ad.grad_for(length)\n": ""}),
        wrong(
            "no decorators",
            "grad_replaced` there",
            {"@ti.ad.grad_for(length)\n": "", "@ti.ad.grad_replaced\n": ""},
        ),
        wrong("stops at one block", "1,100 vectors", {"y[i] > 0": "y[i] > 0 and i < 1024"}),
        right("a tiny floor", {"y[i] > 0": "True", "/ y[i]": "/ ti.max(v[i].norm(), 1e-30)"}),
    ],
    "pendulum-simulation": [
        wrong("uses the old speed", "new speed", {"0.1 * self.speed[t + 1, i]": "0.1 * self.speed[t, i]"}),
        wrong("stops a step short", "after 23 steps", {"self.angle[24, i]": "self.angle[23, i]"}),
        wrong(
            "keeps one row of angles",
            "gradient of start.*The loss is right",
            {"angle[t + 1, i]": "angle[0, i]", "angle[t, i]": "angle[0, i]", "angle[24, i]": "angle[0, i]"},
        ),
        wrong("no gradient on the states", "needs_grad", {"field((25, 7))": "ti.field(ti.f32, (25, 7))"}),
        wrong(
            "overwrites the loss",
            "both use `self.loss\\[None\\]`.*a race",
            {"self.loss[None] +=": "self.loss[None] ="},
        ),
        wrong(
            "squares a length",
            "not finite",
            {"self.angle[24, i] ** 2": "ti.Vector([self.angle[24, i], 0.0]).norm() ** 2"},
        ),
        wrong(
            "copies gravity to a local before the loop",
            "gradient of gravity.*The loss is right",
            {
                "            for t in": "            g = self.gravity[None]\n            for t in",
                "* self.gravity[None]": "* g",
            },
            source=LOCAL_VARIABLES,
        ),
        wrong(
            "keeps the angles within half a turn",
            "The loss is 9",
            {"= self.start[i]\n": "= self.start[i] - 6.2831853 * (self.start[i] > 3.1415927)\n"},
        ),
        right("local variables", source=LOCAL_VARIABLES),
    ],
}
