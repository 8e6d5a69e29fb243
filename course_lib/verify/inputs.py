"""Random inputs, and the unfriendly ones that real work has."""

import torch
from torch import Tensor

_FEWEST_FOR_ZEROS = 32


def uniform(*shape: int, low: float = -1.5, high: float = 1.5) -> Tensor:
    """Draw random values. `check` seeds the generator, so every run sees the same ones.

    Args:
        shape: The tensor's sizes.
        low: The smallest value.
        high: The largest value.

    Returns:
        A float32 tensor.

    Example:
        >>> x = uniform(7, 2, low=0, high=1)
    """
    return torch.empty(shape, dtype=torch.float32).uniform_(low, high)


def random_seed(*shape: int) -> Tensor:
    """Draw an upstream gradient. From 32 elements up, about a tenth are zero, as when a loss ignores some outputs.

    Args:
        shape: The tensor's sizes.

    Returns:
        A float32 tensor, with values between -1.5 and 1.5.

    Example:
        >>> y_grad = random_seed(130)
    """
    seed = uniform(*shape)
    # A small one has none, so that a suspect may divide by it.
    if seed.numel() >= _FEWEST_FOR_ZEROS:
        seed[seed.abs() < 0.15] = 0
    return seed


def far_from_zero(*shape: int, offset: float = 256.0) -> Tensor:
    """Draw values that are close together and far from zero, where a difference of large sums loses its digits.

    They are multiples of 1/16, so float32 adds a few hundred of them exactly, and a sound method loses nothing.

    Args:
        shape: The tensor's sizes.
        offset: A whole number. Every value is within 1.5 of it.

    Returns:
        A float32 tensor.

    Example:
        >>> x = far_from_zero(4, 8)
    """
    return offset + (16 * uniform(*shape)).round() / 16
