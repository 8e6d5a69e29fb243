"""Every use of Taichi passes through here. It waits for its turn, and what it may change is noted."""

import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import taichi as ti
from taichi._lib import core
from taichi.graph import Graph
from taichi.lang import impl
from taichi.lang.kernel_impl import Kernel

from .footprint import Footprint, listening
from .nodes import ids_of, node_of
from .patching import wrap

# One lock for all layers: they may share fields, and Taichi's compiler keeps its state in globals.
TAICHI_LOCK = threading.RLock()
_PATIENCE_SECONDS = 30.0

# Is told of a launch just before it happens. The kernel is None for a use of one element from Python.
Observer = Callable[[Any, tuple[Any, ...], Footprint], None]


class Traffic:
    """What has happened to the fields of one `ti.init()`."""

    def __init__(self) -> None:
        # While this stays the same, nothing has written to any field.
        self.uses = 0
        self.observer: Observer | None = None
        self.footprints: dict[Any, Footprint] = {}
        # Writes are counted only for the members and arrays that `stamp` has been asked about.
        self.writes: dict[Hashable, int] = {}
        self.unknown_writes = 0

    def stamp(self, keys: Iterable[Hashable]) -> tuple[int, ...]:
        """While this stays the same, nothing has written to these members or arrays."""
        return self.unknown_writes, *(self.writes.setdefault(key, 0) for key in keys)

    def note_writes(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            if key in self.writes:
                self.writes[key] += 1

    def tell_observer(self, kernel: Any, args: tuple[Any, ...], footprint: Footprint) -> None:
        observer = self.observer
        if observer is not None:
            self.observer = None  # It may use Taichi itself.
            try:
                observer(kernel, args, footprint)
            finally:
                self.observer = observer


def traffic() -> Traffic:
    runtime = impl.get_runtime()
    try:
        return runtime.traffic
    except AttributeError:
        return vars(runtime).setdefault("traffic", Traffic())


def guard_launches() -> None:
    wrap(Kernel, "__call__", _in_turn)
    wrap(Kernel, "ensure_compiled", _before_launch)
    wrap(Graph, "run", _run_graph)
    wrap(ti.Field, "_initialize_host_accessors", _before_element_use)
    for kind in ("float", "int", "uint"):
        wrap(core.SNode, f"write_{kind}", lambda write, node, *args: _write(node.id, write, node, *args))
        wrap(core.Program, f"fill_{kind}", lambda fill, *args: _write(args[1], fill, *args))
    for name in ("write_float", "write_int"):
        wrap(core.Ndarray, name, lambda write, array, *args: _write(array, write, array, *args))


def _in_turn(use: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not TAICHI_LOCK.acquire(blocking=False):
        _wait_for_lock()
    try:
        traffic().uses += 1
        return use(*args, **kwargs)
    finally:
        TAICHI_LOCK.release()


def _wait_for_lock() -> None:
    uses = traffic().uses
    while not TAICHI_LOCK.acquire(timeout=_PATIENCE_SECONDS):
        if uses == traffic().uses:
            raise RuntimeError(
                f"This thread must wait for a Tin layer on another thread, which has not used Taichi for "
                f"{_PATIENCE_SECONDS:g} seconds. If a step of that layer waits for this thread, do the work "
                "in the step itself."
            )
        uses = traffic().uses


def _before_launch(ensure_compiled: Callable[..., Any], kernel: Any, *args: Any) -> Any:
    seen = traffic()
    if seen.observer is None and not seen.writes:
        return ensure_compiled(kernel, *args)
    instance, features = kernel.mapper.lookup(args)
    key = kernel.func, instance, kernel.autodiff_mode
    builds = kernel.compiled_kernels
    if key in builds:
        kernel.materialize(key, args, features)
    else:
        with listening() as new_footprint:
            kernel.materialize(key, args, features)
        seen.footprints[builds[key]] = new_footprint
    footprint = seen.footprints.get(builds[key])
    if footprint is None:
        if seen.observer is None:
            seen.unknown_writes += 1
            return key
        footprint = seen.footprints[builds[key]] = _translated_again(kernel, key, args, features)
    seen.tell_observer(kernel, args, footprint)
    if seen.writes:
        seen.note_writes(footprint.writes)
        if footprint.writes_arrays:
            seen.note_writes(array.arr for array in args if isinstance(array, ti.Ndarray))
    return key


def _translated_again(kernel: Any, *build: Any) -> Footprint:
    builds = kernel.compiled_kernels
    kernel.compiled_kernels = {}
    try:
        with listening() as footprint:
            kernel.materialize(*build)
    finally:
        kernel.compiled_kernels = builds
    return footprint


def _run_graph(run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    def noted() -> Any:
        traffic().unknown_writes += 1
        return run(*args, **kwargs)

    return _in_turn(noted)


def _before_element_use(initialize: Callable[[Any], None], field: Any) -> None:
    def prepare() -> None:
        if not vars(field).get("_has_guarded_accessors"):
            field.host_accessors = None  # One from before the guards would write past them.
        initialize(field)
        field._has_guarded_accessors = True
        if traffic().observer is not None and node_of(field).is_primal():
            ids = ids_of(field)
            footprint = Footprint({ids: field}, reads=set(ids), writes=set(ids))
            traffic().tell_observer(None, (), traffic().footprints.setdefault(ids, footprint))

    _in_turn(prepare)


def _write(key: Hashable, write: Callable[..., Any], *args: Any) -> Any:
    def noted() -> Any:
        traffic().note_writes([key])
        return write(*args)

    return _in_turn(noted)
