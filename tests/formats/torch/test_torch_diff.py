"""Diffs of torch programs, in memory and in files."""

import pytest

import pyanalyzer

pytestmark = [pytest.mark.xdist_group("torch"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True, scope="module")
def late_imports(needs_torch):
    global torch, Net
    import torch
    from torch_diff_examples import Net


def exported(**options):
    return torch.export.export(Net(**options), (torch.ones(2, 4),))


def whats(old, new):
    return [each.what for change in pyanalyzer.load(old).diff(new).changes for each in change.differences]


def test_a_program_is_the_same_as_its_file_until_a_weight_changes(tmp_path):
    program = exported()
    torch.export.save(program, tmp_path / "a.pt2")
    assert pyanalyzer.load(tmp_path / "a.pt2").diff(program).is_changed is False
    assert whats(tmp_path / "a.pt2", exported(last=1.0)) == ["content"]


@pytest.mark.slow
def test_a_returned_literal_is_compared(tmp_path):
    torch.export.save(exported(), tmp_path / "a.pt2")
    assert whats(tmp_path / "a.pt2", exported(literal=2)) == ["result 1"]


@pytest.mark.slow
def test_fake_weights_are_not_compared():
    with torch.device("meta"):
        program = exported()
    assert pyanalyzer.load(program).diff(program).is_changed is None


@pytest.mark.slow
def test_the_range_of_a_dim_is_compared():
    def with_most(most):
        return torch.export.export(
            Net(), (torch.ones(2, 4),), dynamic_shapes=({0: torch.export.Dim("n", max=most)},)
        )

    assert whats(with_most(8), with_most(8)) == []
    assert set(whats(with_most(8), with_most(16))) == {"range of axis 0"}


@pytest.mark.slow
def test_new_contents_that_go_to_other_buffers_are_a_change():
    class State(torch.nn.Module):
        def __init__(self, first, second):
            super().__init__()
            self.register_buffer("a", torch.zeros(2))
            self.register_buffer("b", torch.ones(2))
            self.targets = first, second

        def forward(self, x):
            getattr(self, self.targets[0]).copy_(x.sin())
            getattr(self, self.targets[1]).copy_(x.cos())
            return -x

    old, new = (
        torch.export.export(State(*each), (torch.ones(2),)).run_decompositions() for each in ("ab", "ba")
    )
    assert pyanalyzer.load(old).diff(old).is_changed is False
    assert pyanalyzer.load(old).diff(new).is_changed


def test_a_traced_graph_has_its_weights_and_the_settings_of_its_modules_compared():
    trace = torch.fx.symbolic_trace
    assert pyanalyzer.load(trace(Net())).diff(trace(Net())).is_changed is False
    assert whats(trace(Net()), trace(Net(stride=2))) == ["stride"]
    assert whats(trace(Net()), trace(Net(last=1.0))) == ["content"]
