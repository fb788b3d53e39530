"""Our offsets in ExecuTorch: its verifier accepts them, and its runtime computes the right outputs on them."""

import lzma

import pytest
from support import ROOT

pytest.importorskip("executorch")
import torch
from executorch import exir
from executorch.exir.memory_planning import Verifier
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.runtime import Runtime
from functorch.experimental import control_flow
from torch._higher_order_ops import scan
from torch.fx.passes.infra.pass_base import PassResult

import pyanalyzer
from pyanalyzer.executorch import Planner

pytestmark = pytest.mark.filterwarnings("ignore")
SHARED = ROOT.parent / "shared" / "data" / "models"


def lowered(program, algorithm, **options):
    config = exir.ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(algorithm), **options)
    return exir.to_edge(
        program, compile_config=exir.EdgeCompileConfig(_check_ir_validity=False)
    ).to_executorch(config)


def outputs(manager, *calls):
    method = Runtime.get().load_program(manager.buffer).load_method("forward")
    return [[each.clone() for each in method.execute(inputs)] for inputs in calls]


def verify(manager):
    """The number of pairs of tensors that share memory."""
    program = manager.exported_program()
    return Verifier(program.graph_module, True, True, True, program.graph_signature).verify_storage_reuse()


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.narrow = torch.nn.Linear(8, 64), torch.nn.Linear(64, 8)
        self.register_buffer("total", torch.zeros(8))

    def forward(self, x):
        early = x.sin()
        y = self.narrow(self.wide(x).relu().view(-1, 64))
        y = torch.cond(x.sum() > 0, lambda a: (a.exp() + 1).log(), lambda a: a.cos() * a, (y,))
        self.total.add_(x.sum(0))
        return [y + early + self.total]


@pytest.mark.parametrize("in_place", [False, True])
def test_branches_state_and_dynamic_sizes(in_place):
    torch.manual_seed(0)
    net, calls = Net(), [(torch.rand(4, 8),), (-torch.rand(9, 8),), (torch.rand(2, 8),)]
    program = torch.export.export(net, calls[0], dynamic_shapes=({0: torch.export.Dim("n", max=16)},))
    passes = [InitializedMutableBufferPass(["total"])]
    manager = lowered(program, planner := Planner(), run_reinplace_pass=in_place, passes=passes)
    assert verify(manager) and len(planner.plans) == 3
    with torch.no_grad():
        torch.testing.assert_close(outputs(manager, *calls), [net(*each) for each in calls])


def branch(x, limit, operand):
    return torch.cond(x.sum() > limit, lambda v: (v + 1).sin() * v, lambda v: (v * 3).cos() - v, (operand,))


def in_a_row(x):
    first, second = branch(x, 0, x), branch(x, 1, x * 2)
    return first + second + branch(x, -1, first)


def nested(x):
    def outer(v):
        return branch(v, 1, v) - branch(v, 2, v.exp())

    return torch.cond(x.sum() > 0, outer, lambda v: branch(v, -1, v), (x,)) + branch(x, 0, x.tanh())


def between_maps(x):
    first = branch(x, 0, x)
    rows = control_flow.map(lambda row, other: branch(row, 0, row) * branch(row, 1, other[0]), x, first)
    return first + rows + control_flow.map(lambda row: row.exp() + row, rows)


def between_scans(x):
    def step(state, row):
        return branch(row, 0, state) + row, (state.view(2, 2) * 2).sum(0)

    first = branch(x, 0, x)
    state, rows = scan(step, x[0].cos(), first)
    return first + state + rows.sum() + scan(step, state, x)[0]


def viewed_result(x):
    return branch(x, 0, x).view(-1).exp() + branch(x, 1, x * 2).view(-1)


def viewed_operand(x):
    return control_flow.map(lambda row, other: other.view(4, 3).sum(1) + row, x, x.exp())


def drop_slices(module):
    """A pass that drops slices of everything, so that a branch can return a tensor which it did not make."""
    for graph in (each.graph for each in module.modules()):
        for node in [each for each in graph.nodes if "slice_copy" in each.name]:
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
    return PassResult(module, True)


def returned_operand(x):
    same = torch.cond(x.sum() > 0, lambda v: torch.slice_copy(v, 0, 0, 3), lambda v: v + 1, (x.exp(),))
    return (x.sin() + x.cos() * x.tanh()).view(-1) + same.view(-1)


def one_result_twice(x):
    def twice(v):
        made = v.exp()
        return made, torch.slice_copy(made, 0, 0, 3)

    one, other = torch.cond(x.sum() > 0, twice, lambda v: (v + 1, v * 2), (x,))
    return branch(x, 1, x).view(-1) + one.view(-1) - other.view(-1) * 3


@pytest.mark.parametrize(
    "function",
    [
        in_a_row,
        nested,
        between_maps,
        between_scans,
        viewed_result,
        viewed_operand,
        returned_operand,
        one_result_twice,
    ],
)
def test_control_flow_gives_the_right_results(function):
    x = torch.linspace(-1, 2, 12).reshape(3, 4)
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()
    program = torch.export.export(module, (x,))
    calls = [(x,), (-x,), (x / 12,), (x,)]
    expected = [[program.module()(*each)] for each in calls]
    torch.testing.assert_close(outputs(lowered(program, Planner(), passes=[drop_slices]), *calls), expected)


def test_an_output_whose_view_would_read_unwritten_memory_is_refused():
    def forward(self, x):
        same = torch.cond(x.sum() > 0, lambda v: torch.slice_copy(v, 0, 0, 3), lambda v: v + 1, (x,))
        return same, same.view(-1).exp()

    program = torch.export.export(
        type("Module", (torch.nn.Module,), {"forward": forward})(), (torch.ones(3, 4),)
    )
    with pytest.raises(pyanalyzer.InputError, match="both returned and viewed"):
        lowered(program, Planner(), passes=[drop_slices])


def test_a_lowered_program_is_not_edited():
    program = lowered(torch.export.export(Net(), (torch.rand(4, 8),)), Planner()).exported_program()
    with pytest.raises(pyanalyzer.InputError, match="edited before"):
        pyanalyzer.load(program).prune()


def test_the_runtime_does_use_the_offsets():
    def careless(alignment, specs, *rest):
        sizes = Planner()(alignment, specs, *rest)
        for spec in specs:
            spec.mem_offset = 0
        return sizes

    class Residual(torch.nn.Module):
        def forward(self, x):
            return x.sin().exp() + x

    x = torch.rand(8)
    program = torch.export.export(Residual(), (x,))
    assert torch.allclose(outputs(lowered(program, Planner()), (x,))[0][0], Residual()(x))
    assert not torch.allclose(outputs(lowered(program, careless), (x.clone(),))[0][0], Residual()(x))


@pytest.mark.skipif(not SHARED.is_dir(), reason="no reference models beside the checkout")
@pytest.mark.parametrize("name", ["resnet50", "gpt2_dynamic"])
def test_reference_models(name, tmp_path):
    (tmp_path / "m.pt2").write_bytes(lzma.decompress((SHARED / f"{name}.pt2.xz").read_bytes()))
    stored = torch.export.load(tmp_path / "m.pt2")
    inputs, module = stored.example_inputs[0], stored.module(check_guards=False)
    manager = lowered(torch.export.export(module, inputs), planner := Planner())
    assert verify(manager) and planner.plans[0].gap <= 0.01
    torch.testing.assert_close(
        outputs(manager, inputs)[0], torch.utils._pytree.tree_leaves(module(*inputs)), rtol=1e-3, atol=1e-4
    )
