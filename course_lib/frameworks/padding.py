"""Runs a kernel on padded copies of its buffers, so that an overrun is seen and harms nothing."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

# Padding for floats is a signalling NaN whose payload numbers the buffer. Arithmetic keeps the payload and
# sets the quiet bit, so a result shows which buffer was overread, and even `+= 0` shows as a write.
_SIGNALLING_NAN = 0x7F8A_5A00
_SIGN_AND_QUIET_BITS = np.uint32(0x8040_0000)
_ALIGNMENT = 64
_MOST_PADDING = 1 << 24


class Overrun(Exception):
    """A kernel read or wrote outside one of its buffers. Catch it to give other advice.

    Args:
        seen: Which kernel left which buffer.
        repair: What to do about it.

    Example:
        >>> raise Overrun("The kernel `blur` read past the end of `x`.", "Clamp the neighbour's index.")
    """

    def __init__(self, seen: str, repair: str = "") -> None:
        super().__init__(f"{seen} {repair}".strip())
        self.seen, self.repair = seen, repair


@dataclass(frozen=True)
class Buffer:
    name: str
    address: int
    size: int
    shape: tuple[int, ...]
    holds_floats: bool


def bytes_at(address: int, size: int) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class _Region:
    """A padded copy of one stretch of memory. Buffers that overlap share one, and so still overlap."""

    def __init__(self, buffers: list[Buffer], number: int, padding: int) -> None:
        self.buffers = buffers
        self.start = buffers[0].address
        self.size = max(buffer.address + buffer.size for buffer in buffers) - self.start
        # An integer may be used as an index, and zero is a safe one.
        self.mark = _SIGNALLING_NAN + number % 256 if buffers[0].holds_floats else 0
        self.offset = padding + self.start % _ALIGNMENT
        self.words = np.full((self.offset + self.size + padding) // 4, self.mark, np.uint32)
        self.bytes = self.words.view(np.uint8)
        self.inside = self.bytes[self.offset : self.offset + self.size]
        if self.size:
            self.inside[:] = bytes_at(self.start, self.size)
        # Only the words that hold data are copied. The padding can be far larger, and is all marks.
        self.first = self.offset // 4
        self.stop = math.ceil((self.offset + self.size) / 4)
        self.core = self.words[self.first : self.stop]
        self.before = self.core.copy()

    def moved(self, buffer: Buffer) -> int:
        return self.bytes.ctypes.data + self.offset + buffer.address - self.start

    def written_before(self) -> bool:
        return self._was_written(self.words[: self.first], slice(self.offset % 4))

    def written_past(self) -> bool:
        return self._was_written(self.words[self.stop :], slice(self.offset % 4 + self.size, None))

    def _was_written(self, padding: np.ndarray, edge: slice) -> bool:
        """`edge` is the bytes of padding that share a word with the data."""
        if padding.min() != self.mark or padding.max() != self.mark:
            return True
        return not np.array_equal(self.core.view(np.uint8)[edge], self.before.view(np.uint8)[edge])

    def describe(self) -> str:
        last = max(self.buffers, key=lambda buffer: buffer.address + buffer.size)
        return f"`{last.name}`, which has shape {last.shape}"


def _overlapping(buffers: Sequence[Buffer]) -> list[list[Buffer]]:
    groups: list[list[Buffer]] = []
    end = 0
    for buffer in sorted(buffers, key=lambda buffer: buffer.address):
        if buffer.address >= end:
            groups.append([])
        groups[-1].append(buffer)
        end = max(end, buffer.address + buffer.size)
    return groups


def _overrun(regions: list[_Region]) -> str | None:
    for region in regions:
        if region.written_past():
            return f"wrote past the end of {region.describe()}"
        if region.written_before():
            return f"wrote before the start of {region.describe()}"
    for region in regions:
        written = region.core[region.core != region.before] & ~_SIGN_AND_QUIET_BITS
        if written.size == 0:
            continue
        for source in regions:
            if source.mark and (written == source.mark).any():
                return f"read past the end of {source.describe()}"
    return None


@contextmanager
def padded(
    kernel: str, buffers: Sequence[Buffer], reach: int, advice: str, circumstance: str = ""
) -> Iterator[dict[Buffer, int]]:
    """Yield the address of each buffer's copy. `reach` is how many bytes a wrong index might stray."""
    padding = min(reach + 4096, _MOST_PADDING) // _ALIGNMENT * _ALIGNMENT
    regions = [_Region(group, number, padding) for number, group in enumerate(_overlapping(buffers))]
    try:
        yield {buffer: region.moved(buffer) for region in regions for buffer in region.buffers}
        if overrun := _overrun(regions):
            raise Overrun(f"The kernel `{kernel}` {overrun}. {circumstance}".strip(), advice)
        for region in regions:
            if not np.array_equal(region.core, region.before):
                bytes_at(region.start, region.size)[:] = region.inside
    finally:
        for region in regions:
            # This memory is reused by `empty` tensors, where a mark would accuse an innocent buffer.
            region.words.fill(0)
            region.before.fill(0)
