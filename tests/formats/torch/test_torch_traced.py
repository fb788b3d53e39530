"""torch.fx graphs, as tracing, dynamo and a program's module give them."""

import pytest

import pyanalyzer
from pyanalyzer import InputError

pytestmark = [pytest.mark.xdist_group("torch"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True, scope="module")
def late_imports(needs_torch):
    global torch, F, make_fx, ShapeProp, Function, X, branches, exported, scribble, assert_alike
    import torch
    import torch.nn.functional as F  # noqa: N812
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.fx.passes.shape_prop import ShapeProp
    from torch_examples import Function, X, branches, exported, scribble
    from torch_random_programs import assert_alike


def test_traced_modules():
    def function(m, x):
        m.spare(x).relu().t().add_(torch.tanh(x))
        y = m.used(x)
        y.view(-1)[:2].zero_()
        F.relu(y, inplace=True)
        m.state.add_(1)
        torch.rand_like(x)
        return {"y": y, "shape": x.shape[0]}

    module = torch.fx.symbolic_trace(Function(function))
    pruned = pyanalyzer.load(module).prune()
    assert pruned.changes.nodes == ["spare", "relu", "t", "tanh", "add_"]
    assert_alike(module, pruned.to_torch(), (X,))
    assert [name for name, _ in pruned.to_torch().named_parameters()] == ["used.weight", "used.bias"]
    with pytest.raises(InputError, match="to_torch"):
        pruned.save("never.pt2")


def compiled(function):
    """The graph that dynamo hands to a backend."""
    graphs = []
    torch._dynamo.reset()
    torch.compile(function, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)(X.clone())
    return graphs[0]


@pytest.mark.parametrize("write", [lambda y: F.relu(y, True), lambda y: torch.relu_(input=y)])
def test_a_traced_write_stays_however_it_is_spelled(write):
    module = compiled(lambda x: [y := x * 2, write(y)][0])
    assert_alike(module, pyanalyzer.load(module).prune().to_torch(), (X,))


def test_a_constant_does_not_become_a_buffer():
    module = exported(lambda m, x: [x.cos(), x + torch.tensor([1.0, 2, 3, 4])][1]).module()
    assert_alike(module, pyanalyzer.load(module).prune().to_torch(), (X,))


def test_nothing_moves_across_a_change_of_mode():
    def function(x):
        wide = [x.repeat(50, 1) + i for i in range(3)]
        with torch.no_grad():
            return [each.sum() for each in wide]

    module = make_fx(function, pre_dispatch=True)(X)
    found = pyanalyzer.load(module).reordered().to_torch()(X.clone().requires_grad_())
    assert not any(each.requires_grad for each in found)


def test_plans_of_traced_graphs():
    def function(x):
        wide = [x.repeat(50, 1) + i for i in range(3)]
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            tops = [(each @ x).max(0).values for each in wide]
        x[0] = 1
        return tops

    module = compiled(function)
    assert_alike(module, pyanalyzer.load(module).reordered().to_torch(), (X,))
    module = torch.fx.symbolic_trace(lambda x: x.sin().view(x.shape[0] * x.size(1)))
    ShapeProp(module).propagate(X)
    assert pyanalyzer.load(module).plan().arena_bytes


def test_reading_an_attribute_is_pure_and_may_give_a_view():
    module = torch.fx.symbolic_trace(lambda x: [y := x * 2, y.T.zero_(), x.cos().shape[0]][0])
    assert pyanalyzer.load(module).prune().changes.nodes == ["cos", "getattr_2", "getitem"]


def test_a_called_module_is_shared_as_it_is():
    net = Function(lambda m, x: m.used(x) + m.used.shift + m.used.scale)
    net.used.shift = torch.ones(4)
    net.used.register_buffer("scale", torch.ones(4), persistent=False)
    module = torch.fx.symbolic_trace(net)
    assert_alike(module, pyanalyzer.load(module).prune().to_torch(), (X,))
    assert list(net.used.state_dict()) == ["weight", "bias"]


def test_a_traced_write_through_joined_tuples():
    module = torch.fx.symbolic_trace(
        lambda x: [y := x * 2, (y.split(2) + y.split(1) + y.split(4))[0].zero_()][0]
    )
    assert not pyanalyzer.load(module).prune().changes.nodes


def test_the_module_of_a_program():
    module = exported(lambda m, x: {"a": scribble(m, x), "b": branches(m, x)}).module()
    graph = pyanalyzer.load(module)
    assert_alike(module, graph.prune().to_torch(), (X,))
    assert len(graph.prune().changes.nodes) == 6 and graph.plan().arena_bytes
    assert "spread" not in graph.prune().to_torch().state_dict()
    torch.testing.assert_close(graph.prune(keep="cos").to_torch()(X), (X.cos(),))


def test_editing_the_source_later_changes_nothing():
    module = torch.fx.symbolic_trace(lambda x: (x.cos(), x.sin())[1])
    graph = pyanalyzer.load(module)
    list(module.graph.nodes)[2].target = "exp"
    torch.testing.assert_close(graph.prune().to_torch()(X), X.sin())


@pytest.mark.parametrize(
    ("wanted", "other"), [(["a", "b"], ["a,b"]), ([[1, 2], [3]], [[1], [2, 3]]), ([[1, 2]], [1, 2])]
)
def test_a_pattern_tells_lists_apart(wanted, other):
    def tagged(argument):
        graph = torch.fx.Graph()
        graph.output(graph.call_method("view", (graph.placeholder("x"), argument)))
        return torch.fx.GraphModule({}, graph)

    assert [len(pyanalyzer.load(tagged(each)).match(tagged(wanted))) for each in (wanted, other)] == [1, 0]
