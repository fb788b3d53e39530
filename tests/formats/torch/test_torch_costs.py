"""The arithmetic, modules and source lines of torch programs."""

import inspect

import pytest
from support import rows

import pyanalyzer

pytestmark = [pytest.mark.xdist_group("torch"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def net(needs_torch):
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(4, 6, 3, groups=2), nn.ReLU(inplace=True), nn.MaxPool2d(2))
            self.up, self.head = nn.ConvTranspose2d(6, 2, 2, stride=2), nn.Linear(6, 5)

        def forward(self, x):
            y = self.head(self.up(self.stem(x)))
            y = nn.functional.scaled_dot_product_attention(y, y, y)
            return torch.einsum("bhij,bhkj->bhik", y, y)

    return Net().eval(), (torch.zeros(1, 4, 8, 8),)


EXPECTED = {"stem.0": 216 * 2 * 9, "stem.1": 216, "stem.2": 54 * 4, "up": 54 * 2 * 4, "head": 60 * 6}


@pytest.mark.parametrize("is_saved", [False, True], ids=["memory", "file"])
def test_each_node_has_its_module_its_line_and_its_arithmetic(net, tmp_path, is_saved):
    import torch

    source = torch.export.export(*net)
    if is_saved:
        torch.export.save(source, tmp_path / "net.pt2")
        source = tmp_path / "net.pt2"
    graph = pyanalyzer.load(source)
    assert dict(rows(graph, "node_module(_N, M), node_arithmetic(_N, A)")) == EXPECTED
    assert rows(graph, "node_arithmetic(_N, A), !node_module(_N, _), A > 0") == {
        2 * 2 * 6 * 6 * 5,
        2 * 6 * 6 * 5,
    }
    _, line = inspect.getsourcelines(type(net[0]).forward)
    assert rows(graph, 'node_module(_N, "head"), node_source(_N, F, L)') == {(__file__, line + 1)}
    assert rows(graph, "model_opset(D, _)") == ({"aten"} if is_saved else set())


@pytest.mark.slow
def test_a_decomposed_program_has_the_same_counts_in_its_modules(net):
    import torch

    graph = pyanalyzer.load(torch.export.export(*net).run_decompositions())
    assert dict(rows(graph, "node_module(_N, M), node_arithmetic(_N, A), A > 0")) == EXPECTED
    assert not rows(graph, "node(N), !node_arithmetic(N, _)")


def test_the_modules_of_a_traced_graph_are_counted(net):
    from torch.fx import symbolic_trace
    from torch.fx.passes.shape_prop import ShapeProp

    module, inputs = net
    traced = symbolic_trace(module)
    ShapeProp(traced).propagate(*inputs)
    counts = dict(rows(pyanalyzer.load(traced), "node_module(_N, M), node_arithmetic(_N, A)"))
    # The window of a pooling module is not in the graph.
    assert counts == {name: count for name, count in EXPECTED.items() if name != "stem.2"}
