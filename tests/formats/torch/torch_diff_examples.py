"""A module with the kinds of state that a diff must read."""

import torch


class Net(torch.nn.Module):
    def __init__(self, last=0.0, literal=1, stride=1):
        super().__init__()
        weight = torch.arange(12.0).reshape(3, 4)
        weight[-1, -1] = last
        self.weight, self.literal = torch.nn.Parameter(weight.t()), literal  # its strides are not row-major
        self.pool = torch.nn.MaxPool1d(1, stride)
        self.register_buffer("shift", torch.ones(3, dtype=torch.bfloat16))

    def forward(self, x):
        return self.pool(x @ self.weight + self.shift), self.literal
