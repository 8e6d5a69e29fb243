"""Warp. While it is watched, each launch runs on padded copies of its arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from . import GPU_NEEDED, missing_wheel
from .padding import Buffer, padded
from .watching import Record, record_python_kernel, replace_until_closed


def problem(device: str) -> str | None:
    return missing_wheel("warp", "warp-lang", "Linux, x86-64 Windows and Apple-silicon macOS")


def start(device: str) -> None:
    import warp as wp

    wp.config.log_level = wp.LOG_WARNING
    wp.init()
    if device == "cuda" and not wp.is_cuda_available():
        raise RuntimeError(f"It finds no GPU that it can use. It needs {GPU_NEEDED}.")
    wp.set_device(device)


def parameter_types(kernel: Any) -> dict[str, Any]:
    return {argument.label: argument.type for argument in kernel.adj.args}


def compile_options(kernel: Any) -> dict[str, Any]:
    return kernel.module.options | kernel.options


def taped_launches(tape: Any) -> list[tuple[Any, list[Any], list[Any]]]:
    """The kernel, inputs and outputs of each launch. A tape also holds plain functions, for copies."""
    launches = []
    for entry in tape.launches:
        if isinstance(entry, list | tuple):
            kernel, _dim, _max_blocks, inputs, outputs, *_ = entry
            launches.append((kernel, inputs, outputs))
    return launches


def watch(stack: ExitStack, record: Record) -> None:
    import warp as wp
    from warp._src import context

    def guarded(invoke: Callable[..., None]) -> Callable[..., None]:
        def launch(kernel: Any, hooks: Any, params: list[Any], adjoint: bool) -> None:
            record_python_kernel(record, kernel.func, adjoint, "warp")
            with _padded_arrays(kernel, params, adjoint) as moved:
                invoke(kernel, hooks, moved, adjoint)

        return launch

    def replay(*args: Any, **kwargs: Any) -> None:
        record("a captured graph", False, "")
        capture_launch(*args, **kwargs)

    capture_launch = wp.capture_launch
    stack.enter_context(wp.ScopedDevice("cpu"))
    replace_until_closed(stack, wp, "capture_launch", replay)
    for name in ("invoke", "invoke_cpu_blocks"):
        replace_until_closed(stack, context, name, guarded(getattr(context, name)))


@contextmanager
def _padded_arrays(kernel: Any, params: list[Any], adjoint: bool) -> Iterator[list[Any]]:
    import warp as wp
    from warp._src.codegen import Struct
    from warp._src.types import array_t, type_scalar_type, type_size_in_bytes

    arguments = kernel.adj.args
    if adjoint and len(params) - 1 != 2 * len(arguments):
        raise ValueError(
            f"`{kernel.func.__name__}` has {len(arguments)} arguments, but `adj_inputs` and `adj_outputs` "
            f"have {len(params) - 1 - len(arguments)} entries between them. Each argument needs one."
        )
    if any(isinstance(argument.type, Struct) for argument in arguments):
        yield params  # A struct may hold pointers into the same buffers, which cannot be moved.
        return

    moved = [params[0]]
    pointers: list[tuple[Any, str, Buffer]] = []
    widest = 0
    for index, param in enumerate(params[1:]):
        moved.append(array_t.from_buffer_copy(param) if isinstance(param, array_t) else param)
        if not isinstance(param, array_t) or min(param.strides) < 0:
            continue
        argument = arguments[index % len(arguments)]
        is_adjoint = index >= len(arguments)
        shape = tuple(param.shape[: min(param.ndim, argument.type.ndim)])
        size = _bytes_spanned(shape, param.strides, type_size_in_bytes(argument.type.dtype))
        widest = max(widest, *param.strides)
        floats = type_scalar_type(argument.type.dtype) in (wp.float32, wp.float64)
        for part in ("data", "grad"):
            # A null gradient means "none wanted", but null data would be followed.
            if getattr(param, part) or (part == "data" and not is_adjoint):
                name = f"the gradient of {argument.label}" if is_adjoint or part == "grad" else argument.label
                pointers.append((moved[-1], part, Buffer(name, getattr(param, part), size, shape, floats)))

    threads = params[0].size
    advice = "Look at `dim`, and at each index that a thread uses."
    circumstance = f"It was launched with {threads} threads."
    buffers = [buffer for _, _, buffer in pointers]
    with padded(kernel.func.__name__, buffers, threads * widest, advice, circumstance) as addresses:
        for descriptor, part, buffer in pointers:
            setattr(descriptor, part, addresses[buffer])
        yield moved


def _bytes_spanned(shape: tuple[int, ...], strides: Sequence[int], element_size: int) -> int:
    if not shape or 0 in shape:
        return 0
    last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=False))
    return last + element_size
