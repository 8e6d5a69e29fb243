"""Tensors are audited wherever they are kept, and the caller's containers are left alone."""

import collections
import dataclasses
import types

import pytest
import torch
from torch import nn

from kernelgrad import Audit, audit

from .support import assert_clean, kinds, leaf


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: object


class Plain:
    def __init__(self, value):
        self.value, self.itself = value, self


def value(box):
    return box.value


def first(box):
    return box[0]


BOXES = {
    "dataclass": (Frozen, value),
    "object": (Plain, value),
    "namespace": (lambda x: types.SimpleNamespace(value=x), value),
    "named tuple": (collections.namedtuple("Named", "value"), value),
    "deque": (lambda x: collections.deque([x]), first),
    "set": (lambda x: {x}, lambda box: next(iter(box))),
    "user dict": (lambda x: collections.UserDict({0: x}), first),
    "user list": (lambda x: collections.UserList([x]), first),
    "read-only mapping": (lambda x: types.MappingProxyType({0: x}), first),
    "nested": (lambda x: [Frozen({"a": (Plain(x),)})], lambda box: box[0].value["a"][0].value),
}


@pytest.mark.parametrize("name", BOXES)
def test_in_arguments_and_in_results(name):
    pack, unpack = BOXES[name]
    x, hidden = leaf(4), leaf(4, seed=1)
    box = pack(hidden)
    assert_clean(audit(lambda x, box: pack(x * unpack(box)), x, box))
    assert kinds(audit(lambda x, box: x * unpack(box).detach(), x, box)) == ["zero-gradient"]
    assert kinds(audit(lambda x: (x.sin(), pack(x * x.detach())), x)) == ["wrong-gradient"]
    assert unpack(box) is hidden and hidden.grad is None


def test_a_container_that_cannot_be_copied_is_refused():
    class Pair(tuple):
        def __new__(cls, first, second):
            return super().__new__(cls, (first, second))

    with pytest.raises(ValueError, match="cannot be copied"):
        audit(lambda pair: pair[0] * pair[1], Pair(leaf(2), leaf(2)))
    owner = type("Owner", (Plain,), {"__del__": lambda self: None})(leaf(2))
    with pytest.raises(ValueError, match="might free"):
        audit(value, owner)


def test_an_object_with_nothing_to_differentiate_is_passed_as_it_is():
    options, seen = Plain(torch.ones(3)), set()
    assert_clean(audit(lambda x, given: seen.add(id(given)) or x * given.value, leaf(3), options))
    assert seen == {id(options)}


def test_a_module_among_the_arguments():
    report = audit(lambda x, layer: x @ layer.weight.detach() + layer.bias, leaf(2, 3), nn.Linear(3, 3))
    assert "`layer.weight.grad[" in report.findings[0].seen


def test_state_that_only_the_state_dict_knows_is_restored():
    class Counting(nn.Module):
        steps = [1]

        def forward(self, x):
            self.steps.append(len(self.steps))
            return x * len(self.steps)

        def get_extra_state(self):
            return self.steps

        def set_extra_state(self, steps):
            self.steps = steps

    module = nn.Sequential(nn.Linear(3, 3), Counting())
    assert_clean(Audit(ignore=["stale-state"])(module, leaf(2, 3)))
    assert module[1].steps == [1]
