"""The modules of a TensorFlow Lite model, and plans in which an output shares an input."""

import pytest
import tflite_models as models
from support import rows
from tflite_runs import load, micro

from pyanalyzer import InputError


def stateful():
    """The new state is listed before the last reader of the old one."""
    model = models.Model()
    graph = model.main
    x, old = graph.input("x", (1, 16)), graph.input("old", (1, 16))
    new = graph.apply("net/cell/Neg;net/other/Abs", "NEG", x)
    y = graph.apply("y", "MUL", old, x, kind="MulOptions")
    joined = graph.apply("joined", "CONCATENATION", y, x, shape=(2, 16), kind="ConcatenationOptions")
    graph.table.outputs += [new, joined]
    return model


def test_a_module_comes_from_the_first_name_of_an_output(tmp_path):
    graph = load(stateful().save(tmp_path / "in.tflite"))
    assert rows(graph, "node_module") == {("net/cell/Neg;net/other/Abs", "net.cell")}
    assert rows(graph, "model_ir_version") == {3}


@pytest.mark.slow
def test_the_stock_runtime_follows_a_shared_pair(tmp_path):
    source, target = stateful().save(tmp_path / "in.tflite"), tmp_path / "out.tflite"
    plan = load(source).plan(share={"net/cell/Neg;net/other/Abs": "old"})
    offsets = {tensor.name: tensor.offset for tensor in plan.tensors}
    assert plan.is_reordered and offsets["net/cell/Neg;net/other/Abs"] == offsets["old"]
    plan.save(target)
    assert micro(target, (0, 1))[0] == micro(source, (0, 1))[0] and load(target).check()
    with pytest.raises(InputError, match="cannot update it in place"):
        load(source).plan(share="joined=x")
