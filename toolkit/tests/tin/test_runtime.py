"""The guards on making fields. Without them, each of these ends the process or spoils the rest of it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

ti = pytest.importorskip("taichi")
from kernelgrad.tin import EmptyTin  # noqa: E402
from kernelgrad.tin.runtime import guard_fields  # noqa: E402


@pytest.fixture(autouse=True)
def taichi():
    guard_fields()
    ti.init(arch=ti.cpu)
    yield
    ti.reset()


def squares(x):
    y = ti.field(ti.f32, 3, needs_grad=True)

    @ti.kernel
    def run():
        for i in y:
            y[i] = x[i].norm_sqr()

    return EmptyTin("cpu").register_kernel(run).register_input_field(x).register_output_field(y).finish()


def vectors(**options):
    return ti.Vector.field(2, ti.f32, needs_grad=True, **options)


def assert_works(layer):
    x = torch.arange(6.0).reshape(3, 2).requires_grad_()
    layer(x).sum().backward()
    torch.testing.assert_close(x.grad, 2 * x)


@ti.kernel
def loop_over(field: ti.template()):
    for _ in field:
        pass


@ti.kernel
def index(field: ti.template()):
    field[0] *= 2


def test_a_field_with_no_shape_fails_only_where_it_is_used():
    for field in (ti.field(ti.f32, needs_grad=True), vectors()):
        for use in (squares, loop_over, index, lambda f: f.fill(0), lambda f: f[0], lambda f: f.to_torch()):
            with pytest.raises(Exception, match="has no shape|has not been placed"):
                use(field)
    assert_works(squares(vectors(shape=3)))
    ti.root.dense(ti.i, 3).place(field, field.grad)
    assert_works(squares(field))


@pytest.mark.parametrize("kind", ["grad", "dual"])
def test_a_derivative_with_no_place_still_raises_and_says_to_restart(kind):
    ti.root.dense(ti.i, 3).place(ti.field(ti.f32, **{f"needs_{kind}": True}))
    with pytest.raises(RuntimeError, match=rf"(?s){kind} field\(s\) are not placed.*restart"):
        ti.sync()


def test_fields_are_not_allocated_on_another_thread():
    with ThreadPoolExecutor(1) as pool:
        layer = pool.submit(lambda: squares(vectors(shape=3))).result()
        with pytest.raises(RuntimeError, match=r"only the thread that called `ti.init\(\)`"):
            pool.submit(assert_works, layer).result()
        ti.sync()
        pool.submit(assert_works, layer).result()


def test_a_destroyed_tree_is_noticed():
    def in_own_tree():
        builder, x = ti.FieldsBuilder(), vectors()
        builder.dense(ti.i, 3).place(x, x.grad)
        return x, builder.finalize()

    x, tree = in_own_tree()
    layer = squares(x)
    y = layer(torch.ones(3, 2, requires_grad=True))
    tree.destroy()
    for use in (lambda: assert_works(layer), y.sum().backward, lambda: squares(x)):
        with pytest.raises(RuntimeError, match=r"freed by its tree's `destroy\(\)`"):
            use()
    assert_works(squares(in_own_tree()[0]))


TOO_MANY_FIELDS = """
import taichi as ti
from kernelgrad.tin import EmptyTin, runtime

assert runtime.running_taichi().prog is None
ti.init(arch=ti.cpu)
EmptyTin("cpu")
for _ in range(600):
    ti.field(ti.f32, 1)
    ti.sync()
"""


@pytest.mark.integration
def test_a_layer_guards_its_program_against_too_many_fields():
    done = subprocess.run([sys.executable, "-c", TOO_MANY_FIELDS], capture_output=True, text=True)
    assert done.returncode == 1
    assert "512 batches of fields" in done.stderr
