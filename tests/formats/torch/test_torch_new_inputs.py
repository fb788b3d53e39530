"""Cutting a torch program at inner values, in each of its forms."""

import pytest
from support import cli, rows

import pyanalyzer
from pyanalyzer import InputError

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("needs_torch", "in_tmp"),
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.xdist_group("torch"),
]


def two_layers(m, x):
    hidden = m.spare(x.double().float()).relu_()  # export checks the type before each conversion
    left, right = hidden.chunk(2, dim=1)
    return m.used(hidden.tanh()) + (left * right).sum()


def cut_module(program, form, **request):
    """Prune a program in one of its forms, and return something to call."""
    import torch

    if form == "module":
        return pyanalyzer.load(program.module(check_guards=False)).prune(**request).to_torch()
    if form == "program":
        pyanalyzer.load(program).prune(**request).save("cut.pt2")
    else:
        torch.export.save(program, "whole.pt2")
        pyanalyzer.load("whole.pt2").prune(**request).save("cut.pt2")
    return torch.export.load("cut.pt2").module()


@pytest.mark.parametrize("form", ["file", "program", "module"])
def test_the_rest_of_a_program_runs_from_the_cut(form):
    import torch
    from torch_examples import X, exported

    program = exported(two_layers, dims={0: torch.export.Dim("rows")})
    module, x = program.module(), torch.cat([X, X * 2])
    hidden = torch.nn.functional.linear(x, module.spare.weight, module.spare.bias).relu()
    assert torch.equal(cut_module(program, form, inputs="relu_")(hidden), module(x))
    # The chunk stays for its second result, and with it the first layer.
    (product,) = cut_module(program, form, inputs="getitem", keep="mul")(x, torch.ones(8, 2))
    assert torch.equal(product, hidden[:, 2:])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("linear", "a later node writes over it"),
        ("p_used_weight", "is a weight"),
        ("b_state", "it is read or set from outside a run"),
    ],
)
def test_what_torch_cannot_take_as_an_input_is_refused(value, message):
    from torch_examples import exported

    with pytest.raises(InputError, match=message):
        pyanalyzer.load(exported(two_layers)).prune(inputs=value)


def test_a_symbol_is_known_by_its_input_and_axis():
    import torch
    from torch_examples import exported

    torch.export.save(exported(two_layers, dims={0: torch.export.Dim("rows", max=100)}), "m.pt2")
    assert " is axis 0 of x" in cli("infer", "m.pt2").stdout
    assert rows(pyanalyzer.load("m.pt2", dims={"x[0]": 9}), 'value_shape("tanh", S)') == {"9,4"}
    found = pyanalyzer.load("m.pt2").largest("x[0]", "1MB")
    assert found.size == 100 and "of 0 to 100, and not 101" in found.reason
