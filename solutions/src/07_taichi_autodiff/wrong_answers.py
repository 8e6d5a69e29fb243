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
        wrong(
            "a backward pass in PyTorch",
            "gradient does not come from a kernel",
            {
                "    length_adjoint(v, y)": (
                    "    slopes = (v.to_torch() / y.to_torch()[:, None]).nan_to_num(0)\n"
                    "    v.grad.from_torch(v.grad.to_torch() + y.grad.to_torch()[:, None] * slopes)"
                )
            },
        ),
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

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "crowding-kernel": [
        """
@ti.kernel
def crowding(p: ti.template(), loss: ti.template()):
    for i, j in ti.ndrange(p.shape[0], p.shape[0]):
        if i == j:
            loss[None] += 1.0
        elif i < j:
            gap = p[i] - p[j]
            loss[None] += 2.0 / (1.0 + gap.dot(gap))
""",
        """
@ti.func
def closeness(a, b):
    return 1 / (1 + ((a - b) * (a - b)).sum())


@ti.kernel
def crowding(p: ti.template(), loss: ti.template()):
    for i in p:
        for j in range(p.shape[0]):
            ti.atomic_add(loss[None], closeness(p[i], p[j]))
""",
    ],
    "pendulum-simulation": [
        """
@ti.data_oriented
class Pendulums:
    def __init__(self, count, steps):
        self.steps = steps
        self.start, self.gravity, self.loss = field(count), field(), field()
        self.state = ti.Vector.field(2, ti.f32, shape=(steps + 1, count), needs_grad=True)

    @ti.kernel
    def release(self):
        for i in self.start:
            self.state[0, i] = ti.Vector([self.start[i], 0.0])

    @ti.kernel
    def advance(self, t: int):
        for i in self.start:
            angle, speed = self.state[t, i]
            new_speed = speed - 0.1 * self.gravity[None] * ti.sin(angle)
            self.state[t + 1, i] = ti.Vector([angle + 0.1 * new_speed, new_speed])

    @ti.kernel
    def score(self):
        for i in self.start:
            self.loss[None] += self.state[self.steps, i][0] ** 2

    def run(self):
        self.release()
        for t in range(self.steps):
            self.advance(t)
        self.score()


pendulums = Pendulums(count=7, steps=24)
""",
        """
@ti.data_oriented
class Swings:
    def __init__(self):
        self.start, self.gravity, self.loss = field(7), field(), field()
        self.theta, self.omega = field((7, 25)), field((7, 25))

    @ti.kernel
    def run(self):
        for i in range(7):
            self.theta[i, 0] = self.start[i]
            self.omega[i, 0] = 0.0
            for t in range(24):
                kick = 0.1 * self.gravity[None] * ti.sin(self.theta[i, t])
                self.omega[i, t + 1] = self.omega[i, t] - kick
                self.theta[i, t + 1] = self.theta[i, t] + 0.1 * self.omega[i, t + 1]
            self.loss[None] += self.theta[i, 24] * self.theta[i, 24]


pendulums = Swings()
""",
    ],
    "repair-time-loop": [
        """
@ti.data_oriented
class Growth:
    def __init__(self):
        self.start, self.rate, self.loss = field(), field(), field()
        self.x = field(13)

    @ti.kernel
    def begin(self):
        self.x[0] = self.start[None]

    @ti.kernel
    def step(self, t: ti.i32):
        now = self.x[t]
        self.x[t + 1] = now * (1 + self.rate[None] * (1 - now))

    @ti.kernel
    def finish(self):
        self.loss[None] = self.x[12]

    def run(self):
        self.begin()
        for t in range(12):
            self.step(t)
        self.finish()


growth = Growth()
""",
        """
@ti.data_oriented
class Growth:
    def __init__(self):
        self.start, self.rate, self.loss = field(), field(), field()

    @ti.kernel
    def run(self):
        x = self.start[None]
        for _ in ti.static(range(12)):  # Unrolled, so the kernel has no loop.
            x = x + self.rate[None] * x * (1 - x)
        self.loss[None] = x


growth = Growth()
""",
    ],
    "replace-gradient": [
        """
@ti.kernel
def length_kernel(v: ti.template(), y: ti.template()):
    for i in v:
        y[i] = v[i].norm()


@ti.kernel
def length_adjoint(v: ti.template(), y: ti.template()):
    for i in v:
        largest = ti.abs(v[i]).max()
        if largest > 0:
            v.grad[i] += y.grad[i] * (v[i] / largest).normalized()
        y.grad[i] = 0


@ti.ad.grad_replaced
def length(v, y):
    length_kernel(v, y)


@ti.ad.grad_for(length)
def length_backward(v, y):
    length_adjoint(v, y)
""",
        """
@ti.kernel
def length_kernel(v: ti.template(), y: ti.template()):
    for i in v:
        y[i] = ti.sqrt(v[i].dot(v[i]))


@ti.kernel
def pull_back(v: ti.template(), y: ti.template(), v_bar: ti.template(), y_bar: ti.template()):
    for i in y:
        divisor = ti.select(y[i] == 0, 1.0, y[i])
        for k in ti.static(range(v.n)):
            v_bar[i][k] += v[i][k] / divisor * y_bar[i]


length = ti.ad.grad_replaced(lambda v, y: length_kernel(v, y))


@ti.ad.grad_for(length)
def length_grad(v, y):
    pull_back(v, y, v.grad, y.grad)
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
