"""A second build of a Warp module, in which each load, store and atomic writes itself into a log."""

import ctypes
import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .races import Use
from .watching import wrap_until_closed

_MOST_ACCESSES = 1 << 15
# Its capacity, its count, and then an address, a thread and a use for each access. Loaded modules point to it.
_LOG = np.zeros(2 + 3 * _MOST_ACCESSES, np.int64)

_UPDATES = {
    "array_store": Use.WRITE,
    **{f"atomic_{name}": Use.ATOMIC for name in ("add", "sub", "min", "max", "and", "or", "xor", "exch")},
}
_PRELUDE = """
namespace watched {
static long long *entries, thread;
inline void note(const void* place, long long use) {
    if (entries[1] >= entries[0]) return;
    long long* row = entries + 2 + 3 * entries[1]++;
    row[0] = (long long)place, row[1] = thread, row[2] = use;
}
template <class A, class V> auto element(const A& a, int i, const V&) { return &wp::index(a, i); }
template <class A, class V> auto element(const A& a, int i, int j, const V&) { return &wp::index(a, i, j); }
template <class A, class V> auto element(const A& a, int i, int j, int k, const V&) { return &wp::index(a, i, j, k); }
template <class A, class V> auto element(const A& a, int i, int j, int k, int l, const V&) {
    return &wp::index(a, i, j, k, l);
}
template <class T, class... R> T load(T* place, const R&... r) { note(place, READ); return wp::load(place, r...); }
template <class T> void store(T* place, T value) { note(place, WRITE); wp::store(place, value); }
UPDATES
}
extern "C" WP_API void watched_log_to(long long* entries) { watched::entries = entries; }
"""
_UPDATE = (
    "template <class... A> auto {0}(const A&... a) {{ note(element(a...), {1}); return wp::{0}(a...); }}"
)
_ACCESS = re.compile(rf"\bwp::({'|'.join(['load', 'store', *_UPDATES])})\((?=var_|adj_|&)")
_THREAD_BEGINS = re.compile(r"static void \w+_cpu_kernel_(?:forward|backward)\([^{]*\{")
_OPTION = "logs_accesses"


def _logging(source: str) -> str:
    updates = "\n".join(_UPDATE.format(name, use.name) for name, use in _UPDATES.items())
    prelude = _PRELUDE.replace("UPDATES", updates)
    for use in Use:
        prelude = prelude.replace(use.name, str(use.value))
    source = _ACCESS.sub(r"watched::\1(", source)
    # The threads of a tile's block work together, so they count as one.
    source = _THREAD_BEGINS.sub(r"\g<0> watched::thread = task_index / WP_TILE_BLOCK_DIM;", source)
    return source.replace("#define builtin_tid1d", f"{prelude}#define builtin_tid1d", 1)


# As a module's option, this gives the build its own place in Warp's cache.
_VERSION = hashlib.sha256(
    repr((_PRELUDE, _UPDATE, _ACCESS.pattern, _THREAD_BEGINS.pattern)).encode()
).hexdigest()


def use_logging_builds(stack: ExitStack) -> None:
    """Until `stack` closes, every module that is loaded for the CPU is its logging build."""
    from warp._src import context

    def load(original: Callable[..., Any], module: Any, device: Any, *args: Any, **kwargs: Any) -> Any:
        if not context.runtime.get_device(device).is_cpu or module.name.startswith("warp."):
            return original(module, device, *args, **kwargs)
        if _OPTION not in module.options:
            stack.enter_context(_logging_build(module))
        loaded = original(module, device, *args, **kwargs)
        if loaded and (address := context.runtime.llvm.wp_lookup(loaded.handle.encode(), b"watched_log_to")):
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)(_LOG.ctypes.data)
        return loaded

    def generate(original: Callable[..., Any], module: Any, options: dict[str, Any], is_cpu: bool) -> Any:
        source, *rest = original(module, options, is_cpu)
        return _logging(source) if is_cpu and _OPTION in options else source, *rest

    wrap_until_closed(stack, context.Module, "load", load)
    wrap_until_closed(stack, context.Module, "_run_codegen", generate)


@contextmanager
def _logging_build(module: Any) -> Iterator[None]:
    plain = module.execs
    module.options[_OPTION] = _VERSION
    module.execs = vars(module).setdefault("logging_execs", {})
    module.mark_modified()
    try:
        yield
    finally:
        del module.options[_OPTION]
        module.execs = plain
        module.mark_modified()


def accesses_of(launch: Callable[[], object]) -> np.ndarray:
    """A row for each of the launch's first accesses: its address, its thread and its `Use`."""
    _LOG[:2] = _MOST_ACCESSES, 0
    try:
        launch()
    finally:
        _LOG[0] = 0
    return _LOG[2 : 2 + 3 * _LOG[1]].reshape(-1, 3)
