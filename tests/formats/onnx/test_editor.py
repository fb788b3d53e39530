"""The general edits of an ONNX model: in the main graph, in subgraphs and in functions."""

import numpy as np
import onnx
import pytest
from support import function, model, run

from pyanalyzer import InputError, RewriteError
from pyanalyzer.core.edits import (
    AddControlEdges,
    AddNode,
    NewNode,
    NewValue,
    RemoveNodes,
    ReplaceUses,
    SetInput,
    Tensor,
)
from pyanalyzer.formats.onnx.model import OnnxModel

X = np.array([1, -2], np.float32)
BRANCHES = """g (float[2] x, bool c) => (float[2] y) {
    same = Identity(x)
    y = If(c) <
        then_branch = t () => (float[2] r) { r = Neg(same) },
        else_branch = e () => (float[2] r) { r = Abs(same) }> }"""


def opened(text):
    source = OnnxModel.from_proto(model(text))
    return source, lambda name: source.id_of("Node", name), lambda name: source.id_of("Value", name)


def result(source, edits, **feeds):
    proto = source.edited(edits).proto
    onnx.checker.check_model(proto, full_check=True)
    return run(proto, x=X, **feeds)[0].tolist()


def test_uses_are_replaced_inside_subgraphs():
    source, node, value = opened(BRANCHES)
    edits = [ReplaceUses(value("same"), value("x")), RemoveNodes([node("same")])]
    assert result(source, edits, c=True) == [-1, 2]
    assert result(source, edits, c=False) == [1, 2]
    assert source.edited(edits).count("Node") == source.count("Node") - 1


def test_a_chain_of_replaced_uses_is_followed_to_its_end():
    source, node, value = opened("g (float[2] x) => (float[2] y) { a = Abs(x) b = Exp(a) y = Neg(b) }")
    edits = [ReplaceUses(value("b"), value("a")), ReplaceUses(value("a"), value("x"))]
    assert result(source, [*edits, RemoveNodes([node("a"), node("b")])]) == [-1, 2]


def test_a_new_node_can_stand_between_a_value_and_its_readers():
    source, node, value = opened(BRANCHES)
    clipped = NewValue("clipped")
    added = AddNode(NewNode("Relu", [value("same")], [clipped]), anchor=node("same"))
    assert result(source, [added, ReplaceUses(value("same"), clipped)], c=True) == [-1, 0]


def test_a_slot_in_a_function_gets_a_new_constant_in_every_call():
    source, node, _ = opened(
        "g (float[2] x) => (float[2] y) { a = local.F(x) y = local.F(a) }"
        + function("F (p) => (q) { q = Mul(p, p) }")
    )
    three = NewValue("q")  # the name is taken
    tensor = Tensor("float32", (), np.float32(3).tobytes)
    added = AddNode(NewNode("Constant", [], [three], {"value": tensor}), node("y/q"), is_before=True)
    assert result(source, [added, SetInput(node("y/q"), 1, three)]) == [9, -18]


def test_a_slot_beyond_the_last_can_be_set():
    source, node, value = opened("g (float[2] x) => (float[2] y) <float top = {0}> { y = Clip(x) }")
    assert result(source, [SetInput(node("y"), 2, value("top"))]) == [0, -2]


def test_a_new_node_in_a_subgraph_inherits_a_result():
    source, node, value = opened(BRANCHES)
    old = "y/then_branch/r"
    new = NewNode("LeakyRelu", [value("x")], [value(old)], {"alpha": 0.5})
    assert result(source, [RemoveNodes([node(old)]), AddNode(new, node(old))], c=True) == [1, -1]


def test_a_result_cannot_lose_its_producer():
    source, node, value = opened("g (float[2] x) => (float[2] y) { y = Identity(x) }")
    with pytest.raises(RewriteError, match="y is a result of its graph"):
        source.edited([ReplaceUses(value("y"), value("x")), RemoveNodes([node("y")])])


def test_a_name_that_a_subgraph_hides_is_not_captured():
    source, _, value = opened(BRANCHES.replace("{ r = Neg(same) }", "{ x = Exp(same) r = Neg(x) }"))
    with pytest.raises(RewriteError, match="cannot read x"):
        source.edited([ReplaceUses(value("same"), value("x"))])


def test_an_unsupported_edit_is_refused_unless_it_is_empty():
    source, _, _ = opened(BRANCHES)
    assert source.edited([AddControlEdges([])]).proto == source.proto
    with pytest.raises(InputError, match="cannot add a control edge in an ONNX model"):
        source.edited([AddControlEdges([(0, 1)])])
