"""What a lesson's checks.py and wrong_answers.py are written with. docs/verify.md describes each name."""

from ..frameworks.memory import peak_bytes
from ..frameworks.padding import Overrun
from ..frameworks.watching import launches
from .attempts import Attempt, right, wrong
from .buffers import expect_unchanged, try_on_garbage
from .comparing import (
    audit_steps,
    expect,
    expect_gradients,
    expect_sound,
    reference_vjp,
    require_function,
    unpack,
)
from .exercise import Exercise
from .inputs import far_from_zero, random_seed, uniform
from .mistakes import Mistake, WrongKind
from .slang_kernels import (
    expect_no_race,
    expect_slang_kernel,
    expect_stored_bytes,
    require_slang_module,
    slang_kernel_steps,
    slang_pow,
)
from .steps import GRADIENT, SOUND, VALUES, Step, Steps, explained, staged
from .taichi_kernels import once_per_taichi, require_taichi_field
from .warp_kernels import (
    require_warp_kernel,
    warp_array,
    warp_forward,
    warp_loop_fault,
    warp_options,
    warp_tensor,
    warp_vjp,
)
from .warp_programs import WarpProgram, one_launch, warp_tape_fault

__all__ = [
    "GRADIENT",
    "SOUND",
    "VALUES",
    "Attempt",
    "Exercise",
    "Mistake",
    "Overrun",
    "Step",
    "Steps",
    "WarpProgram",
    "WrongKind",
    "audit_steps",
    "expect",
    "expect_gradients",
    "expect_no_race",
    "expect_slang_kernel",
    "expect_sound",
    "expect_stored_bytes",
    "explained",
    "launches",
    "once_per_taichi",
    "one_launch",
    "reference_vjp",
    "require_function",
    "require_slang_module",
    "require_taichi_field",
    "require_warp_kernel",
    "right",
    "slang_kernel_steps",
    "slang_pow",
    "staged",
    "uniform",
    "unpack",
    "warp_array",
    "warp_forward",
    "warp_options",
    "warp_tensor",
    "warp_vjp",
    "wrong",
    "warp_tape_fault",
    "peak_bytes",
    "expect_unchanged",
    "try_on_garbage",
    "far_from_zero",
    "random_seed",
    "warp_loop_fault",
]
