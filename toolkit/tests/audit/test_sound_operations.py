"""PyTorch's own operations must never be accused, and rarely be left undecided."""

import pytest
import torch
import torch.nn.functional as F

from kernelgrad import audit

pytestmark = pytest.mark.slow

SEEDS = range(10)
INDEX = torch.tensor([2, 0, 2, 1])


def unary(fn, shape=(3, 4), scale=1.0, offset=0.0):
    return fn, lambda: [torch.randn(shape) * scale + offset]


def positive(fn, low=0.05, high=3.0):
    return fn, lambda: [torch.empty(3, 4).uniform_(low, high)]


def several(fn, *shapes):
    return fn, lambda: [torch.randn(shape) for shape in shapes]


def tied(fn):
    return fn, lambda: [torch.randint(-1, 2, (8,)).float()]


def definite(x):
    return x @ x.T + torch.eye(len(x), dtype=x.dtype)


def named(make, namespace, names):
    return {name: make(getattr(namespace, name)) for name in names.split()}


OPERATIONS = {
    **named(unary, torch, "sin cos tan tanh sinh atan exp expm1 erf sigmoid square abs relu floor sign"),
    **named(unary, torch, "sum mean prod std var max median norm t flatten"),
    **named(unary, F, "gelu silu elu softplus hardtanh leaky_relu normalize"),
    **named(positive, torch, "log sqrt rsqrt reciprocal lgamma"),
    **named(lambda fn: several(fn, (6,), (6,)), torch, "mul div atan2 maximum hypot dot"),
    "acos": positive(torch.acos, -0.99, 0.99),
    "softmax": unary(lambda x: x.softmax(1), scale=3),
    "logsumexp": unary(lambda x: x.logsumexp(0)),
    "cumsum": unary(lambda x: x.cumsum(1)),
    "cumprod": unary(lambda x: x.cumprod(1)),
    "sort": unary(torch.sort),
    "topk": unary(lambda x: x.topk(2)),
    "clamp": unary(lambda x: x.clamp(-0.5, 0.5)),
    "where": unary(lambda x: torch.where(x > 0, x * x, 1 - x)),
    "index": unary(lambda x: x[INDEX]),
    "masked_select": unary(lambda x: x[x > -0.5]),
    "slice": unary(lambda x: x[1:, ::2]),
    "expand": unary(lambda x: x.expand(2, 3, 4)),
    "var_mean": unary(torch.var_mean),
    "rfft": unary(torch.fft.rfft),
    "layer_norm": unary(lambda x: F.layer_norm(x, (4,))),
    "dropout": unary(F.dropout),
    "cross_entropy": unary(lambda x: F.cross_entropy(x, INDEX[:3])),
    "max_pool": unary(lambda x: F.max_pool2d(x, 2), (1, 4, 4)),
    "interpolate": unary(lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), (1, 1, 3, 3)),
    "det": unary(torch.det, (3, 3)),
    "inverse": unary(lambda x: definite(x).inverse(), (3, 3)),
    "cholesky": unary(lambda x: torch.linalg.cholesky(definite(x)), (3, 3)),
    "svdvals": unary(torch.linalg.svdvals),
    "matmul": several(torch.matmul, (3, 4), (4, 2)),
    "conv1d": several(F.conv1d, (1, 2, 6), (2, 2, 3)),
    "cdist": several(torch.cdist, (3, 2), (4, 2)),
    "mse_loss": several(F.mse_loss, (6,), (6,)),
    "unused input": several(lambda x, unused: x * 2, (4,), (4,)),
    "scalar": unary(torch.sin, ()),
    "huge values": unary(torch.square, scale=1e15),
    "tiny values": unary(torch.square, scale=1e-15),
    "tiny values into exp": unary(torch.exp, scale=1e-9),
    "values of every size": (torch.log, lambda: [10 ** torch.empty(12).uniform_(-12, 12)]),
    "offset input": unary(torch.sin, offset=1e4),
    "offset output": unary(lambda x: x * x + 1e3),
    "offset that cancels": unary(lambda x: 0.3 * ((x + 1e3) - 1e3)),
    "flat at zero": unary(lambda x: x**3, scale=0),
    "saturated": unary(torch.tanh, scale=10),
    "stairs": unary(torch.round, scale=100),
    "long sum": unary(lambda x: x.square().sum(), (20_000,)),
    "long sort": unary(lambda x: x.sort().values, (300,)),
    "relu on the kink": tied(torch.relu),
    "max of ties": tied(torch.amax),
    "sort of ties": tied(torch.sort),
    "median of ties": tied(torch.median),
}


def reports(name, **options):
    fn, draw = OPERATIONS[name]
    for seed in SEEDS:
        torch.manual_seed(seed)
        yield audit(fn, *(x.requires_grad_() for x in draw()), **options)


@pytest.mark.parametrize("name", OPERATIONS)
def test_sound_operation_is_not_accused_and_rarely_undecided(name):
    found = list(reports(name))
    assert [report for report in found if not report.ok] == []
    assert len([report for report in found if report.undecided]) <= 1


@pytest.mark.parametrize("name", OPERATIONS)
def test_sound_operation_agrees_with_itself_in_float64(name):
    found = reports(name, reference=OPERATIONS[name][0])
    assert [report for report in found if not report.ok or report.undecided] == []


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "fn",
    [lambda x: (1 + 0.01 * x).sort().values, lambda x: 1 - (1e-3 * x).cos()],
    ids=["near ties", "cancellation"],
)
def test_what_float32_cannot_resolve_is_not_accused(fn, seed):
    torch.manual_seed(seed)
    assert audit(fn, torch.randn(200, requires_grad=True)).ok
