from course_lib.verify import right, wrong

LEAST = "max(flops / peak, bytes_moved / bandwidth)"
WARM_UP = "    step()  # The first call may compile.\n"
ENERGY = "y[i] = wp.where(r[i] < 2.5, 4.0 * sixth * (sixth - 1.0), 0.0)"
COUNT = "len({place * view.element_size() // 32 for place in places})"
BACKWARD_LAUNCH = "run(closeness_backward_kernel, x, centres, y, y_grad.contiguous(), x_grad, centres_grad)"

MEDIAN_OF_LAPS = """
def stopwatch(step, wait, calls=5, clock=time.perf_counter):
    for _ in range(3):
        step()
    laps = []
    for _ in range(calls):
        wait()
        began = clock()
        step()
        wait()
        laps.append(clock() - began)
    return sorted(laps)[calls // 2]
"""

TABLE_IN_BACKWARD = """d = x[:, None] - centres
        pulls = -2 * d * (-d * d - y[:, None]).exp() * y_grad[:, None]
        x_grad, centres_grad = pulls.sum(1), -pulls.sum(0)"""

ROW_BY_ROW = """for i in range(len(x)):
            d = x[i] - centres
            pulls = -2 * d * (-d * d - y[i]).exp() * y_grad[i]
            x_grad[i] = pulls.sum()
            centres_grad -= pulls"""

NO_ATOMICS = """
@wp.kernel(module="unique", enable_backward=False)
def gather_pulls(
    own: wp.array[float], others: wp.array[float], y: wp.array2d[float], y_grad: wp.array2d[float],
    own_grad: wp.array[float],
):
    i = wp.tid()
    total = float(0.0)
    for j in range(others.shape[0]):
        d = own[i] - others[j]
        total -= 2.0 * d * wp.exp(-d * d - y[i, j]) * y_grad[i, j]
    own_grad[i] = total

class Closeness(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, centres):
        y = x.new_empty(len(x))
        run(closeness_kernel, x, centres, y)
        ctx.save_for_backward(x, centres, y)
        return y

    @staticmethod
    def backward(ctx, y_grad):
        x, centres, y = ctx.saved_tensors
        x_grad, centres_grad = x.new_empty(len(x)), x.new_empty(len(centres))
        y, y_grad = y.expand(len(centres), -1), y_grad.expand(len(centres), -1)
        run(gather_pulls, x, centres, y.T, y_grad.T, x_grad)
        run(gather_pulls, centres, x, y, y_grad, centres_grad)
        return x_grad, centres_grad
"""

ANSWERS = {
    "least-seconds": [
        wrong("adds the times", "are added", {LEAST: "flops / peak + bytes_moved / bandwidth"}),
        wrong("takes the shorter", "the shorter of the two", {"max(": "min("}),
        wrong("only the bytes", "bytes alone", {LEAST: "bytes_moved / bandwidth"}),
        wrong("swaps the rates", "changed places", {LEAST: "max(flops / bandwidth, bytes_moved / peak)"}),
        wrong("milliseconds", "in milliseconds", {LEAST: f"1000 * {LEAST}"}),
        right(
            "by the ridge",
            {LEAST: "flops / peak if flops / bytes_moved > peak / bandwidth else bytes_moved / bandwidth"},
        ),
    ],
    "linear-cost": [
        wrong("one flop a term", "one flop for each term", {"2 * batch": "batch"}),
        wrong("counts numbers", "takes 4 bytes", {"4 * (": "("}),
        wrong("forgets the result", "Writing the result", {" + batch * n_out": ""}),
        wrong("forgets the weights", "Reading the weights", {" + n_in * n_out": ""}),
        wrong("returns one number", "Return 2 values", {"return flops, bytes_moved": "return flops"}),
        right(
            "asks tensors",
            {
                "4 * (batch * n_in + n_in * n_out + batch * n_out)": "sum(torch.empty(shape, device='meta').nbytes "
                "for shape in [(batch, n_in), (n_in, n_out), (batch, n_out)])"
            },
        ),
    ],
    "honest-stopwatch": [
        wrong(
            "no last wait",
            r"measured 0\.\s+Work was still queued[^.]*\.$",
            {"    wait()\n    return": "    return"},
        ),
        wrong("no warm-up", r"\d\.\s+The first call", {WARM_UP: ""}),
        wrong(
            "warms up after the wait",
            r"\d\.\s+Work was already queued[^.]*\.$",
            {WARM_UP + "    wait()\n": "    wait()\n    step()\n"},
        ),
        wrong("no average", "Divide by", {" / calls": ""}),
        wrong("one call", "Too few calls", {"range(calls)": "range(1)", " / calls": ""}),
        wrong("its own clock", "only through `clock", {"clock()": "time.perf_counter()"}),
        right("the median of single laps", source=MEDIAN_OF_LAPS),
        wrong("rounds down", "time is rounded", {"/ calls": "// calls"}),
    ],
    "fused-energy": [
        wrong("no cutoff", "Nothing is cut off", {ENERGY: "y[i] = 4.0 * sixth * (sixth - 1.0)"}),
        wrong(
            "no else",
            "keeps what it held",
            {ENERGY: "if r[i] < 2.5:\n        y[i] = 4.0 * sixth * (sixth - 1.0)"},
        ),
        wrong("includes the cutoff", "At exactly 2.5", {"< 2.5": "<= 2.5"}),
        wrong("a fourth power", "16 of 31 elements are wrong", {"s * s * s": "s * s"}),
        right(
            "powers and a branch",
            {
                ENERGY: "if r[i] >= 2.5:\n        y[i] = 0.0\n"
                "    else:\n        y[i] = 4.0 * (wp.pow(s, 12.0) - wp.pow(s, 6.0))"
            },
        ),
        wrong(
            "an epsilon",
            "tolerance for that value was [-e.\\d]+\\.( The values are right\\.)?$",
            {"sigma[i] / r[i]": "sigma[i] / (r[i] + 1e-3)"},
        ),
    ],
    "count-sectors": [
        wrong("ignores the start", "start is ignored", {"view.storage_offset() + ": ""}),
        wrong("elements for bytes", "32 elements to a sector", {" * view.element_size()": ""}),
        wrong("assumes float32", "taken to have 4 bytes", {"view.element_size()": "4"}),
        wrong("assumes a full warp", "view is shorter", {"len(view)": "32"}),
        wrong("a list for a set", "one for each thread", {"{": "[", "}": "]"}),
        wrong(
            "the whole span",
            "which nobody reads",
            {COUNT: "places[-1] * view.element_size() // 32 - places[0] * view.element_size() // 32 + 1"},
        ),
        right("real addresses", {COUNT: "len({element.data_ptr() // 32 for element in view})"}),
    ],
    "keep-no-table": [
        wrong("one sign for both", "centres_grad.*sign is reversed", {"j, -pull": "j, pull"}),
        wrong("terms for shares", "not been turned into shares", {"-d * d - y[i]": "-d * d"}),
        wrong(
            "divides two exponentials",
            "Nearer points were right",
            {"wp.exp(-d * d - y[i])": "wp.exp(-d * d) / wp.exp(y[i])"},
        ),
        wrong("adds into empty", "full of NaN", {"zeros_like": "empty_like"}),
        wrong("a table in backward", "made room for", {BACKWARD_LAUNCH: TABLE_IN_BACKWARD}),
        wrong("a table, row by row", "gradient does not come from a kernel", {BACKWARD_LAUNCH: ROW_BY_ROW}),
        wrong(
            "a Warp array of pairs on ctx",
            "made room for",
            {
                "        return y\n": "        ctx.table = wp.zeros((len(x), len(centres)))\n        return y\n"
            },
        ),
        wrong(
            "inputs on ctx",
            "unsaved-input",
            {
                "ctx.save_for_backward(x, centres, y)": "ctx.kept = x.detach(), centres.detach(), y.clone()",
                "ctx.saved_tensors": "ctx.kept",
            },
        ),
        right("a gather for each gradient, with no atomics", source=NO_ATOMICS),
        wrong(
            "no atomic",
            "threads 0 and 1 both use `centres_grad\\[0\\]`.*a race",
            {"wp.atomic_add(centres_grad, j, -pull)": "centres_grad[j] = centres_grad[j] - pull"},
        ),
        wrong(
            "a table in NumPy",
            "too much memory",
            {
                "        return x_grad,": (
                    "        table = x.detach().cpu().numpy()[:, None] - centres.detach().cpu().numpy()\n"
                    "        return x_grad + 0 * float(table.sum()),"
                )
            },
        ),
        wrong(
            "expands the square",
            "near 4,096|Nearer points",
            {"-d * d": ("-x[i] * x[i] + 2.0 * x[i] * centres[j] - centres[j] * centres[j]")},
        ),
    ],
}

# A model wrote these from the lesson's text alone, without sight of the solutions.
WRITTEN_BLIND = {
    "fused-energy": [
        """
@wp.func
def lennard_jones(distance: float, size: float):
    if distance >= 2.5:
        return 0.0
    s = size / distance
    s3 = s * s * s
    s6 = s3 * s3
    return 4.0 * s6 * (s6 - 1.0)


@wp.kernel(module="unique")
def energy_kernel(r: wp.array[float], sigma: wp.array[float], y: wp.array[float]):
    pair = wp.tid()
    y[pair] = lennard_jones(r[pair], sigma[pair])
""",
        """
@wp.kernel(module="unique")
def energy_kernel(r: wp.array[float], sigma: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    distance = r[i]
    attraction = (sigma[i] / distance) ** 6.0
    y[i] = wp.where(distance < 2.5, 4.0 * (attraction * attraction - attraction), 0.0)
""",
    ],
    "honest-stopwatch": [
        """
def stopwatch(step, wait, calls=5, clock=time.perf_counter):
    def timed(count):
        began = clock()
        for _ in range(count):
            step()
        wait()
        return clock() - began

    timed(1)  # Warms up, and empties the queue.
    return timed(calls) / calls
""",
        """
def stopwatch(step, wait, calls=5, clock=time.perf_counter):
    for _ in range(3):
        step()
    laps = []
    while len(laps) < calls:
        wait()
        began = clock()
        step()
        wait()
        laps.append(clock() - began)
    return sum(laps) / len(laps)
""",
    ],
    "keep-no-table": [
        """
@wp.func
def pair_slope(point: float, centre: float, y: float):
    d = point - centre
    return 2.0 * d * wp.exp(-d * d - y)


@wp.kernel(module="unique", enable_backward=False)
def points_grad_kernel(
    x: wp.array[float],
    centres: wp.array[float],
    y: wp.array[float],
    y_grad: wp.array[float],
    x_grad: wp.array[float],
):
    i = wp.tid()
    total = float(0.0)
    for j in range(centres.shape[0]):
        total -= pair_slope(x[i], centres[j], y[i])
    x_grad[i] = total * y_grad[i]


@wp.kernel(module="unique", enable_backward=False)
def centres_grad_kernel(
    centres: wp.array[float],
    x: wp.array[float],
    y: wp.array[float],
    y_grad: wp.array[float],
    centres_grad: wp.array[float],
):
    j = wp.tid()
    total = float(0.0)
    for i in range(x.shape[0]):
        total += pair_slope(x[i], centres[j], y[i]) * y_grad[i]
    centres_grad[j] = total


class Closeness(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, centres):
        y = x.new_empty(x.shape)
        run(closeness_kernel, x.contiguous(), centres.contiguous(), y)
        ctx.save_for_backward(x, centres, y)
        return y

    @staticmethod
    def backward(ctx, y_grad):
        first_order_only()
        x, centres, y, y_grad = (each.contiguous() for each in (*ctx.saved_tensors, y_grad))
        x_grad = centres_grad = None
        if ctx.needs_input_grad[0]:
            x_grad = torch.empty_like(x)
            run(points_grad_kernel, x, centres, y, y_grad, x_grad)
        if ctx.needs_input_grad[1]:
            centres_grad = torch.empty_like(centres)
            run(centres_grad_kernel, centres, x, y, y_grad, centres_grad)
        return x_grad, centres_grad
""",
        """
@wp.kernel(module="unique", enable_backward=False)
def pair_backward_kernel(
    x: wp.array[float],
    centres: wp.array[float],
    y: wp.array[float],
    y_grad: wp.array[float],
    x_grad: wp.array[float],
    centres_grad: wp.array[float],
):
    i, j = wp.tid()
    d = x[i] - centres[j]
    pull = 2.0 * d * wp.exp(-(d * d + y[i])) * y_grad[i]
    wp.atomic_sub(x_grad, i, pull)
    wp.atomic_add(centres_grad, j, pull)


class Closeness(torch.autograd.Function):
    @staticmethod
    def forward(x, centres):
        y = x.new_empty(len(x))
        run(closeness_kernel, x.contiguous(), centres.contiguous(), y)
        return y

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs, output)

    @staticmethod
    def backward(ctx, y_grad):
        first_order_only()
        x, centres, y = ctx.saved_tensors
        grads = x.new_zeros(len(x)), centres.new_zeros(len(centres))
        tensors = [each.detach().contiguous() for each in (x, centres, y, y_grad, *grads)]
        place = {"stream": wp.stream_from_torch(x.device)} if x.is_cuda else {"device": "cpu"}
        arrays = [wp.from_torch(each) for each in tensors]
        wp.launch(pair_backward_kernel, dim=(len(x), len(centres)), inputs=arrays, **place)
        return grads
""",
    ],
}
for exercise, cells in WRITTEN_BLIND.items():
    ANSWERS[exercise] += [right(f"written blind, {n}", source=cell) for n, cell in enumerate(cells, 1)]
