"""Small tensor tools that the probes share. A complex element counts as two real numbers."""

from collections.abc import Sequence

import torch
from torch import Tensor

FLOAT32_EPS = torch.finfo(torch.float32).eps
# As long as the largest thread block, so that a kernel with no guard overruns into memory that we own.
_MARGIN = 1024


def is_continuous(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def parts_per_element(tensor: Tensor) -> int:
    return 2 if tensor.is_complex() else 1


def real_count(tensor: Tensor) -> int:
    return tensor.numel() * parts_per_element(tensor)


def reals(tensor: Tensor) -> Tensor:
    """The values as a real vector on the CPU, where all comparisons are made."""
    tensor = tensor.detach().cpu()
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).reshape(-1)


def flat(*tensors: Tensor) -> Tensor:
    """The `reals` of the tensors, end to end in float64."""
    vectors = [reals(tensor).double() for tensor in tensors]
    return vectors[0] if len(vectors) == 1 else torch.cat(vectors)


def shaped(values: Tensor, like: Tensor) -> Tensor:
    """The inverse of `flat`, for one tensor."""
    if like.is_complex():
        values = torch.complex(values[0::2], values[1::2])
    return values.to(like.device, like.dtype).reshape(like.shape)


def parted(values: Tensor, likes: Sequence[Tensor]) -> list[Tensor]:
    """The inverse of `flat`, for several."""
    parts = values.split([real_count(like) for like in likes])
    return [shaped(part, like) for part, like in zip(parts, likes, strict=False)]


def snapshot(tensor: Tensor) -> Tensor:
    return tensor.detach().to_dense().clone(memory_format=torch.contiguous_format)


def precision(*tensors: Tensor) -> float:
    """The coarsest epsilon among the tensors. Never finer than float32, which a kernel may use inside."""
    return max([FLOAT32_EPS, *(torch.finfo(t.dtype).eps for t in tensors if is_continuous(t))])


def typical(values: Tensor) -> float:
    """The median magnitude of the values that are finite and not zero, or 0 if there are none."""
    sizes = values.abs()
    sizes = sizes[(sizes > 0) & (sizes < torch.inf)]
    if not len(sizes):
        return 0.0
    step = len(sizes) // 20_000 * 2 + 1  # odd, so that a sample has both real and imaginary parts
    return float(sizes[::step].median())


def magnitudes(value: Tensor) -> Tensor:
    """The size of each of the flat values, or of its neighbours if it is zero or not finite."""
    sizes = flat(value).abs().nan_to_num(0, 0, 0)
    return torch.where(sizes == 0, typical(sizes) or 1.0, sizes)


def unequal(first: Tensor, second: Tensor) -> Tensor:
    """Where two tensors differ at all, counting NaN as equal to itself."""
    return (first != second) & ~(first.isnan() & second.isnan())


def blank(like: Tensor, count: int) -> Tensor:
    """Memory that shows when it is read: NaN, or zero for tensors that may hold indices."""
    return like.new_full((count,), torch.nan if is_continuous(like) else 0)


def with_margin(value: Tensor, in_front: bool = False) -> Tensor:
    """A contiguous copy with a blank margin behind it, and one in front if asked."""
    start = _MARGIN if in_front else 0
    memory = blank(value, start + value.numel() + _MARGIN)
    return memory[start : start + value.numel()].view(value.shape).copy_(value).detach()


def overrun(copy: Tensor) -> bool:
    """Whether the margins of a copy made by `with_margin` were written to."""
    start = int(copy.storage_offset())
    memory = copy.detach().as_strided((start + copy.numel() + _MARGIN,), (1,), 0)
    margins = torch.cat([memory[:start], memory[-_MARGIN:]])
    return bool(unequal(margins, blank(copy, 1)).any())


class SeededRandom:
    """Random numbers that leave torch's own generator alone."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)

    def uniform(self, count: int, low: float, high: float) -> Tensor:
        return torch.empty(count, dtype=torch.float64, device="cpu").uniform_(
            low, high, generator=self._generator
        )

    def signed(self, count: int) -> Tensor:
        """Of either sign, and between 0.5 and 1.5 in size so that no element goes unseen."""
        drawn = self.uniform(count, -1, 1)
        return drawn + 0.5 * drawn.sign()

    def shaken(self, value: Tensor, amount: float) -> Tensor:
        """Each element moved by about `amount` of its magnitude."""
        if not is_continuous(value):
            return value
        return shaped(flat(value) + amount * magnitudes(value) * self.signed(real_count(value)), value)
