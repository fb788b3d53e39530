"""Our offsets in ExecuTorch: its verifier accepts them, and its runtime computes the right outputs on them."""

import lzma

import pytest
from support import ROOT

import pyanalyzer

# Importing ExecuTorch alone takes several seconds.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
SHARED = ROOT.parent / "shared" / "data" / "models"


@pytest.fixture(autouse=True, scope="module")
def late_imports():
    """Import these only when a test runs. Every test process collects this module."""
    global torch, programs, Planner
    pytest.importorskip("executorch")
    import executorch_programs as programs
    import torch

    from pyanalyzer.executorch import Planner


@pytest.mark.parametrize("in_place", [False, True])
def test_branches_state_and_dynamic_sizes(in_place):
    torch.manual_seed(0)
    net, calls = programs.Net(), [(torch.rand(4, 8),), (-torch.rand(9, 8),), (torch.rand(2, 8),)]
    program = torch.export.export(net, calls[0], dynamic_shapes=({0: torch.export.Dim("n", max=16)},))
    passes = [programs.initial_contents_pass("total")]
    manager = programs.lowered(program, planner := Planner(), run_reinplace_pass=in_place, passes=passes)
    assert programs.verify(manager) and len(planner.plans) == 3
    with torch.no_grad():
        torch.testing.assert_close(programs.outputs(manager, *calls), [net(*each) for each in calls])


@pytest.mark.parametrize(
    "name",
    [
        "in_a_row",
        "nested",
        "between_maps",
        "between_scans",
        "viewed_result",
        "viewed_operand",
        "returned_operand",
        "one_result_twice",
    ],
)
def test_control_flow_gives_the_right_results(name):
    function = getattr(programs, name)
    x = torch.linspace(-1, 2, 12).reshape(3, 4)
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()
    program = torch.export.export(module, (x,))
    calls = [(x,), (-x,), (x / 12,), (x,)]
    expected = [[program.module()(*each)] for each in calls]
    torch.testing.assert_close(
        programs.outputs(programs.lowered(program, Planner(), passes=[programs.drop_slices]), *calls),
        expected,
    )


def test_an_output_whose_view_would_read_unwritten_memory_is_refused():
    def forward(self, x):
        same = torch.cond(x.sum() > 0, lambda v: torch.slice_copy(v, 0, 0, 3), lambda v: v + 1, (x,))
        return same, same.view(-1).exp()

    program = torch.export.export(
        type("Module", (torch.nn.Module,), {"forward": forward})(), (torch.ones(3, 4),)
    )
    with pytest.raises(pyanalyzer.InputError, match="both returned and viewed"):
        programs.lowered(program, Planner(), passes=[programs.drop_slices])


def test_a_lowered_program_is_not_edited():
    program = programs.lowered(
        torch.export.export(programs.Net(), (torch.rand(4, 8),)), Planner()
    ).exported_program()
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
    assert torch.allclose(programs.outputs(programs.lowered(program, Planner()), (x,))[0][0], Residual()(x))
    assert not torch.allclose(
        programs.outputs(programs.lowered(program, careless), (x.clone(),))[0][0], Residual()(x)
    )


@pytest.mark.skipif(not SHARED.is_dir(), reason="no reference models beside the checkout")
@pytest.mark.parametrize("name", ["resnet50", "gpt2_dynamic"])
def test_reference_models(name, tmp_path):
    (tmp_path / "m.pt2").write_bytes(lzma.decompress((SHARED / f"{name}.pt2.xz").read_bytes()))
    stored = torch.export.load(tmp_path / "m.pt2")
    inputs, module = stored.example_inputs[0], stored.module(check_guards=False)
    manager = programs.lowered(torch.export.export(module, inputs), planner := Planner())
    assert programs.verify(manager) and planner.plans[0].gap <= 0.01
    torch.testing.assert_close(
        programs.outputs(manager, inputs)[0],
        torch.utils._pytree.tree_leaves(module(*inputs)),
        rtol=1e-3,
        atol=1e-4,
    )
