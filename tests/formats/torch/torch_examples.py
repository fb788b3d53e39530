"""Small torch programs that several tests share."""

import torch

X = torch.linspace(-1, 2, 16).reshape(4, 4)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.used, self.spare = function, torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
        self.register_buffer("state", torch.zeros(4))
        self.register_buffer("spread", torch.ones(4), persistent=False)

    def forward(self, x):
        return self.function(self, x)


def exported(function, x=X, dims=None):
    return torch.export.export(Function(function), (x.clone(),), dynamic_shapes=dims and (dims,))


def scribble(m, x):
    x.clone().add_(1)
    m.spare(x)
    return m.used(x)


def branches(m, x):
    wanted, _ = torch.cond(
        x.sum() > 0, lambda a, b: (a + 1, b.exp()), lambda a, b: (a - 1, b * 2), (x, x.cos())
    )
    return wanted
