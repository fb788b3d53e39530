"""Pruning an ONNX model from the nodes that the user names."""

import numpy as np
import pytest
from support import EXAMPLE, cli, function, model, run

import pyanalyzer
from pyanalyzer import RewriteError


def test_pruning_from_a_node_of_an_onnx_model():
    graph = pyanalyzer.load(EXAMPLE)
    pruned = graph.prune(start="aux_softmax")
    assert (pruned.changes.nodes, pruned.changes.weight_bytes) == (
        ["aux_head", "aux_softmax"],
        24,
    ) and pruned.verify()
    with pytest.raises(RewriteError, match="gives an output of the model"):
        graph.prune(start="softmax", must_delete=True)
    assert cli("prune", EXAMPLE, "--from", "head", "--must-delete", "--dry-run").returncode == 1


def test_deleting_one_call_leaves_the_function_whole():
    original = model(
        "g (float[2] x) => (float[2] y) { waste = local.F(x) y = local.F(x) }"
        + function("F (p) => (q) { q = Neg(p) }")
    )
    pruned = pyanalyzer.load(original).prune(start="waste", must_delete=True).to_onnx()
    assert len(pruned.graph.node) == 1 and list(run(pruned, x=np.float32([1, 2]))[0]) == [-1, -2]
