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
    ],
}
