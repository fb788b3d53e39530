"""Random torch programs with views, writes and draws, and a way to tell whether two programs behave alike."""

import copy
import random

import torch
from torch.utils import _pytree as pytree

STEPS = {
    "new": [
        lambda a, b: a + b,
        lambda a, b: a * b.flip(0),
        lambda a, b: a.clone(),
        lambda a, b: a.tanh(),
        lambda a, b: torch.zeros(4, 4),
        lambda a, b: a.max(0, keepdim=True)[0] + b,
        lambda a, b: a + torch.rand(4, 4),
        lambda a, b: torch.nn.functional.dropout(a, 0.5, True),
    ],
    "view": [
        lambda a, b: a.t(),
        lambda a, b: a.reshape(2, 8).reshape(4, 4),
        lambda a, b: a.contiguous(),
        lambda a, b: a.to(torch.float32),
        lambda a, b: a.type_as(b),
        lambda a, b: a.detach(),
        lambda a, b: a[None].unbind(0)[0],
        lambda a, b: torch.nn.functional.dropout(a, 0.5, False),
        lambda a, b: torch.einsum("ij->ji", a),
    ],
    "write": [
        lambda a, b: a.add_(1),
        lambda a, b: a.mul_(b.clone()),
        lambda a, b: (a[1].copy_(b[2].clone()), a)[1],
        lambda a, b: (a.split(2)[1].neg_(), b)[1],
        lambda a, b: torch.sin(b.clone(), out=a),
        lambda a, b: (torch._foreach_add_([a], 2.0), b)[1],
        lambda a, b: a.normal_(),
    ],
}


class RandomProgram(torch.nn.Module):
    def __init__(self, seed, length=14):
        super().__init__()
        draw = random.Random(seed)
        self.register_buffer("state", torch.full((4, 4), 0.5))
        self.steps = [
            (
                draw.choice(STEPS[draw.choice(["new", "new", "view", "write"])]),
                *(draw.choice([draw.randrange(known), known - 1]) for _ in "ab"),
            )
            for known in range(3, 3 + length)
        ]
        self.results = draw.sample(range(3, 3 + length), 2)

    def forward(self, x, y):
        values = [x, self.state, y.clone()]
        for step, a, b in self.steps:
            values.append(step(values[a], values[b]))
        return tuple(values[each] for each in self.results)


def behaviour(program, inputs, keywords=None):
    """The outputs, then the inputs and buffers after two runs, and the state of the generator."""
    module = copy.deepcopy(program.module() if isinstance(program, torch.export.ExportedProgram) else program)
    inputs, keywords = copy.deepcopy((inputs, keywords or {}))
    torch.manual_seed(0)
    with torch.no_grad():
        outputs = [copy.deepcopy(pytree.tree_leaves(module(*inputs, **keywords))) for _ in range(2)]
    return outputs, inputs, dict(module.named_buffers()), torch.get_rng_state()


def assert_alike(one, other, inputs, keywords=None):
    torch.testing.assert_close(
        behaviour(other, inputs, keywords), behaviour(one, inputs, keywords), rtol=0, atol=0, equal_nan=True
    )
