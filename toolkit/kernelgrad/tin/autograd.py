"""A call and its gradients as autograd Functions, in the form that `torch.func` can transform."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .call import Call


def run(call: Call, sources: Sequence[Tensor]) -> tuple[Tensor, ...]:
    # A buffer wants no gradient, but its field may. This empty tensor makes backward run for that field's sake.
    wanted = torch.is_grad_enabled() and any(slot.needs_grad for slot in call.program.residents.values())
    return TinOutputs.apply(call, torch.empty(0, requires_grad=wanted), *sources)


class TinOutputs(torch.autograd.Function):
    @staticmethod
    def forward(call: Call, _anchor: Tensor, *sources: Tensor) -> tuple[Tensor, ...]:
        return call.outputs(sources)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        call, anchor, *sources = inputs
        # The residents are private copies. Kept on `ctx`, they also outlast a checkpoint's second forward.
        ctx.call = call
        ctx.residents = call.resident_part(sources)
        ctx.save_for_backward(anchor, *sources[: len(sources) - len(ctx.residents)])
        results = zip(call.program.outputs, output, strict=True)
        ctx.mark_non_differentiable(*(result for slot, result in results if not slot.needs_grad))

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor) -> tuple[Tensor | None, ...]:
        tensors = *ctx.saved_tensors, *ctx.residents, *seeds
        return None, None, *TinGradients.apply(ctx.call, ctx.needs_input_grad[2:], *tensors)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise NotImplementedError(
            "A Tin layer has no forward-mode derivative. Use backward, `vjp` or `jacrev`."
        )

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], call: Call, anchor: Tensor, *sources: Tensor) -> Any:
        return TinOutputs.apply(call, anchor, *_mapped_first(sources, dims[2:], 1)), 0


class TinGradients(torch.autograd.Function):
    """A Function of all that a gradient depends on, so that no derivative of it can pass for zero."""

    @staticmethod
    def forward(call: Call, wanted: Sequence[bool], _anchor: Tensor, *tensors: Tensor) -> Any:
        return call.gradients(tensors[: len(wanted)], tensors[len(wanted) :], wanted)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """There is no backward to save for."""

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> Any:
        raise RuntimeError(
            "A Tin layer has no second derivative, since Taichi cannot differentiate a gradient kernel. "
            "Detach the layer's gradient, or write the operation in PyTorch."
        )

    jvp = backward

    @staticmethod
    def vmap(
        info: Any, dims: Sequence[Any], call: Call, wanted: Any, anchor: Tensor, *tensors: Tensor
    ) -> Any:
        # Each mapped row wants a gradient of its own, even for a tensor that all of them share.
        grads = TinGradients.apply(call, wanted, anchor, *_mapped_first(tensors, dims[3:], info.batch_size))
        return grads, tuple(None if grad is None else 0 for grad in grads)


# PyTorch asks for these signatures at every call, and working them out costs more than copying a small field.
for _forward in (TinOutputs.forward, TinGradients.forward):
    vars(_forward)["__signature__"] = inspect.signature(_forward)


def _mapped_first(tensors: Sequence[Tensor], dims: Sequence[int | None], rows: int) -> list[Tensor]:
    """Make the mapped dimension the batch's first. A tensor that lacks it is repeated `rows` times."""
    return [
        tensor.expand(rows, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        for tensor, dim in zip(tensors, dims, strict=True)
    ]
