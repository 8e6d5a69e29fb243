from course_lib.verify import right, wrong

CLEAR_Y, CLEAR_GRAD = "        op.y.fill(0)\n", "        op.x.grad.fill(0)\n"
REPLAY = "Repaired.replay(ctx.op, *ctx.saved_tensors)"
ADD, SHARE = '    .register_kernel("add_up")\n', '    .register_kernel("share_out")\n'

FREE_STANDING = """
points = ti.field(ti.f32, shape=(9, 2), needs_grad=True)
stiffness, energy = (ti.field(ti.f32, shape=8, needs_grad=True) for _ in range(2))

@ti.kernel
def add_energy(half: float):
    for i, axis in ti.ndrange(8, 2):
        energy[i] += half * stiffness[i] * (points[i, axis] - points[i + 1, axis]) ** 2

spring_layer = EmptyTin("cpu").register_kernel(add_energy, 0.5).register_input_field(points)
spring_layer.register_internal_field(stiffness, trainable=True).register_output_field(energy).finish()
"""

ANSWERS = {
    "clear-fields": [
        wrong("clears only the gradient", "What does the kernel add into", {CLEAR_Y: ""}),
        wrong("clears only the output", "What does `run.grad` add into", {CLEAR_GRAD: ""}),
        wrong("clears the seed", "gradient is all zero", {"op.x.grad.fill": "op.y.grad.fill"}),
        wrong("clears the input", "values are all zero", {"op.y.fill": "op.x.fill"}),
        wrong(
            "clears only the first block",
            "100,006 inputs",
            {"op.y.fill(0)": "op.y.from_torch(op.y.to_torch() * (torch.arange(op.y.shape[0]) >= 1024))"},
        ),
        right("copies zeros in", {"op.y.fill(0)": "op.y.from_torch(torch.zeros(op.y.shape))"}),
        wrong(
            "results on the CPU",
            "`to_torch` puts a tensor on the CPU",
            {"(x.device)": "()", "(y_grad.device)": "()"},
        ),
        wrong(
            "clears afterwards",
            "`y` is not cleared before the launch",
            {
                "        op.y.fill(0)\n": "",
                "        op.x.grad.fill(0)\n": "",
                "        return None, op.x.grad.to_torch(y_grad.device)": (
                    "        x_grad = op.x.grad.to_torch(y_grad.device)\n"
                    "        op.y.fill(0)\n"
                    "        op.x.grad.fill(0)\n"
                    "        return None, x_grad"
                ),
            },
        ),
    ],
    "restore-fields": [
        wrong("restores nothing", "shared-state.*own call's input", {REPLAY: "pass"}),
        wrong(
            "restores only x",
            "reads `op.y` too",
            {REPLAY: "ctx.op.x.from_torch(ctx.saved_tensors[0].detach())"},
        ),
        wrong(
            "keeps x on ctx",
            "unsaved-input",
            {"ctx.save_for_backward(x)": "ctx.x = x", "*ctx.saved_tensors": "ctx.x"},
        ),
        wrong("never clears the gradient", "stale-state", {"ctx.op.x.grad.fill(0)": "pass"}),
        wrong(
            "restores only the first block",
            "100,006 inputs",
            {"*ctx.saved_tensors": "torch.cat([ctx.saved_tensors[0][:1024], ctx.op.x.to_torch()[1024:]])"},
        ),
        right("does not refuse a second derivative", {"        first_order_only()\n": ""}),
        right(
            "saves the output",
            {
                "        return op.y.to_torch": "        ctx.y = op.y.to_torch()\n        return op.y.to_torch",
                REPLAY: "ctx.op.x.from_torch(ctx.saved_tensors[0].detach())\n        ctx.op.y.from_torch(ctx.y)",
            },
        ),
        wrong(
            "runs again without clearing y",
            "`op.y` is added into",
            {
                "Repaired.replay(ctx.op, *ctx.saved_tensors)": (
                    "ctx.op.x.from_torch(ctx.saved_tensors[0].detach())\n        ctx.op.run()"
                )
            },
        ),
    ],
    "register-fields": [
        wrong("leaves the order", "total of zero", {ADD + SHARE: SHARE + ADD}),
        wrong("leaves w fixed", "trainable=True", {", trainable=True": ""}),
        wrong(
            "leaves total internal",
            "something from earlier calls",
            {"register_scratch_field": "register_internal_field"},
        ),
        wrong(
            "makes total an output", "one output field", {"register_scratch_field": "register_output_field"}
        ),
        wrong("forgets finish", r"finish\(\)", {"    .finish()\n": ""}),
        right(
            "EmptyTin",
            {"Tin(softmax, ": "EmptyTin(", '"add_up"': "softmax.add_up", '"share_out"': "softmax.share_out"},
        ),
    ],
    "spring-layer": [
        wrong(
            "a thread for each point", r"used index \[\d\] of a field", {"for i in self.e": "for i in self.p"}
        ),
        wrong("squares the norm", "points coincide", {".norm_sqr()": ".norm() ** 2"}),
        wrong(
            "takes the root of the stiffness",
            "not finite.*stiffness is zero",
            {"self.k[i] * (self.p[i + 1] - self.p[i])": "(ti.sqrt(self.k[i]) * (self.p[i + 1] - self.p[i]))"},
        ),
        wrong("forgets the half", "wrong-value.*(2 times|twice)", {"0.5 * ": ""}),
        wrong("points with no gradient", "zero-gradient", {"shape=9, needs_grad=True": "shape=9"}),
        wrong(
            "plain torch",
            "ran no Taichi kernel",
            source="""
            class Springs(torch.nn.Module):
                def __init__(self):
                    super().__init__()
                    self.k = torch.nn.Parameter(torch.ones(8))

                def forward(self, p):
                    return 0.5 * self.k * p.diff(dim=0).square().sum(dim=1)

            spring_layer = Springs()
            """,
        ),
        # The second shows that the first has not spoilt Taichi for later cells.
        wrong("a field with no shape", "has no shape.*`shape=`", {"shape=8, ": ""}),
        right("the same cell, mended", {"shape=8, ": "shape=(8,), "}),
        right("free-standing scalar fields", source=FREE_STANDING),
        wrong(
            "expands the square",
            "far from 0",
            {
                "(self.p[i + 1] - self.p[i]).norm_sqr()": (
                    "(\n"
                    "                self.p[i + 1].norm_sqr() - 2 * self.p[i + 1].dot(self.p[i]) + "
                    "self.p[i].norm_sqr()\n"
                    "            )"
                )
            },
        ),
    ],
}

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "clear-fields": [
        """
@ti.kernel
def wipe(values: ti.template()):
    for index in ti.grouped(values):
        values[index] = 0


class Forgetful(torch.autograd.Function):
    @staticmethod
    def forward(ctx, op, x):
        ctx.op = op
        wipe(op.y)
        op.x.from_torch(x.detach())
        op.run()
        return op.y.to_torch(x.device)

    @staticmethod
    def backward(ctx, y_grad):
        first_order_only()
        op = ctx.op
        wipe(op.x.grad)
        op.y.grad.from_torch(y_grad)
        op.run.grad()
        return None, op.x.grad.to_torch(y_grad.device)
""",
        """
def pass_through(kernel, source, target, tensor):
    source.from_torch(tensor.detach())
    target.from_torch(tensor.new_zeros(target.shape))
    kernel()
    return target.to_torch(tensor.device)


class Forgetful(torch.autograd.Function):
    @staticmethod
    def forward(ctx, op, x):
        ctx.op = op
        return pass_through(op.run, op.x, op.y, x)

    @staticmethod
    def backward(ctx, y_grad):
        first_order_only()
        op = ctx.op
        return None, pass_through(op.run.grad, op.y.grad, op.x.grad, y_grad)
""",
    ],
    "register-fields": [
        """
softmax = Softmax(5)
softmax.w.fill(1)

softmax_layer = Tin(softmax, lesson.device)
softmax_layer.register_output_field(softmax.y)
softmax_layer.register_scratch_field(softmax.total)
softmax_layer.register_internal_field(softmax.w, name="w", trainable=True)
softmax_layer.register_input_field(softmax.x)
for kernel_name in ("add_up", "share_out"):
    softmax_layer.register_kernel(kernel_name)
softmax_layer.finish()
""",
        """
def make_softmax_layer(n):
    op = Softmax(n)
    sharpness = torch.ones(n, device=lesson.device)
    return (
        EmptyTin(device=lesson.device)
        .register_input_field(op.x)
        .register_internal_field(op.w, name="w", value=sharpness, trainable=True)
        .register_kernel(op.add_up)
        .register_scratch_field(op.total)
        .register_kernel(op.share_out)
        .register_output_field(op.y)
        .finish()
    )


softmax_layer = make_softmax_layer(5)
""",
    ],
    "restore-fields": [
        """
def replay(op, x):
    op.x.from_torch(x.detach())
    op.y.fill(0)
    op.run()


class Repaired(torch.autograd.Function):
    @staticmethod
    def forward(op, x):
        replay(op, x)
        return op.y.to_torch(x.device)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.op, x = inputs
        ctx.save_for_backward(x)

    @staticmethod
    def backward(ctx, y_grad):
        first_order_only()
        op, (x,) = ctx.op, ctx.saved_tensors
        replay(op, x)
        op.x.grad.fill(0)
        op.y.grad.from_torch(y_grad)
        op.run.grad()
        return None, op.x.grad.to_torch(x.device)
""",
        """
class Repaired(torch.autograd.Function):
    @staticmethod
    def forward(ctx, op, x):
        op.y.fill(0)
        op.x.from_torch(x.detach())
        op.run()
        ctx.op = op
        ctx.snapshots = [(each, each.to_numpy()) for each in (op.x, op.y)]
        return op.y.to_torch(x.device)

    @staticmethod
    def backward(ctx, y_grad):
        first_order_only()
        for each, values in ctx.snapshots:
            each.from_numpy(values)
            each.grad.fill(0)
        ctx.op.y.grad.from_torch(y_grad)
        ctx.op.run.grad()
        return None, ctx.op.x.grad.to_torch(y_grad.device)
""",
    ],
    "spring-layer": [
        """
chain_points = ti.field(ti.f32, shape=(9, 2), needs_grad=True)
chain_stiffness, chain_energy = (ti.field(ti.f32, shape=8, needs_grad=True) for _ in range(2))


@ti.kernel
def add_energies():
    for i, axis in ti.ndrange(8, 2):
        gap = chain_points[i + 1, axis] - chain_points[i, axis]
        chain_energy[i] += chain_stiffness[i] * gap * gap / 2


spring_layer = (
    EmptyTin(device=lesson.device)
    .register_kernel(add_energies)
    .register_input_field(chain_points)
    .register_internal_field(chain_stiffness, name="stiffness", value=torch.ones(8), trainable=True)
    .register_output_field(chain_energy)
    .finish()
)
""",
        """
@ti.data_oriented
class Chain:
    def __init__(self, springs):
        self.p = ti.Vector.field(2, ti.f32, shape=springs + 1, needs_grad=True)
        self.gap = ti.Vector.field(2, ti.f32, shape=springs, needs_grad=True)
        self.k, self.e = (ti.field(ti.f32, shape=springs, needs_grad=True) for _ in range(2))
        self.k.fill(2.0)

    @ti.kernel
    def stretch(self):
        for i in self.gap:
            self.gap[i] = self.p[i + 1] - self.p[i]

    @ti.kernel
    def energy(self):
        for i in self.e:
            self.e[i] = 0.5 * self.k[i] * self.gap[i].dot(self.gap[i])


chain = Chain(8)
spring_layer = Tin(chain, lesson.device).register_kernel("stretch").register_kernel("energy")
spring_layer.register_input_field(chain.p).register_scratch_field(chain.gap)
spring_layer.register_internal_field(chain.k, name="k", trainable=True)
spring_layer.register_output_field(chain.e).finish()
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
