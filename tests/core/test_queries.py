"""Queries take and give names, in every output format."""

import json
import subprocess

import pandas as pd
import pytest
from support import COMMAND, EXAMPLE, chain, cli, function, model, rows

import pyanalyzer
from pyanalyzer import InputError


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ('node_op(N, "Cast"), live_node(N)', {"to_half", "to_float"}),
        ('node_input("bias", Slot, V).', {(0, "projected"), (1, "encoder_b")}),
        ('node_op(N, "MatMul"), N != "head", !match("aux.*", N)', {"encoder"}),
        ('node_op(N, "Relu") ; node_op(N, _Other), N = "bias"', {"activation", "bias"}),
        ("Total = sum B : { initializer(V), stored_bytes(V, B) }", {112}),
        ('live_node("head")', {True}),
        ('live_node("aux_head")', set()),
        ('depends_on("scores", V), model_input(V)', {"features", "sharpen"}),
    ],
)
def test_goals(engine, goal, expected):
    assert rows(pyanalyzer.load(EXAMPLE, engine=engine), goal) == expected


@pytest.mark.parametrize(
    ("goal", "cause"),
    [
        ("dead_nodes", "did you mean 'dead_node'"),
        ('live_node("haed")', "no node called 'haed' .did you mean 'head'"),
        ("live_node(3)", "write its name in quotes"),
        ("live_node(N), live_value(N)", "N is a Node"),
        ("node(N), M = N + 1", "takes numbers, not a Node"),
        ("!live_node(N)", "N is unbound"),
        (" ", "empty"),
    ],
)
def test_bad_goals(goal, cause):
    with pytest.raises(InputError, match=cause):
        pyanalyzer.load(EXAMPLE).query(goal)


def test_calls_of_one_function_do_not_reach_each_other(engine):
    proto = model(
        "g (float[2] x, float[2] z) => (float[2] a, float[2] b) { p = Neg(x) a = local.F(p) b = local.F(z) }"
        + function("F (u) => (v) { v = Abs(u) }")
    )
    graph = pyanalyzer.load(proto, engine=engine)
    assert rows(graph, 'reaches("p", N)') == {"a", "a/v"}
    assert rows(graph, 'depends_on("b", V)') == {"z", "b/u", "b/v"}


def test_users_rules_add_replace_and_read_their_own_inputs(tmp_path):
    (tmp_path / "slow.facts").write_text("head\n")
    (tmp_path / "my.dl").write_text(
        ".decl slow(node: Node) .input slow\n.override dead_node\ndead_node(N) :- slow(S), reaches(S, N)."
    )
    assert rows(pyanalyzer.load(EXAMPLE, rules=tmp_path), "dead_node") == {"to_half", "to_float", "softmax"}
    (tmp_path / "my.dl").write_text(".decl dead_node(name: symbol) .override dead_node")
    with pytest.raises(InputError, match="needs the same columns"):
        pyanalyzer.load(EXAMPLE, rules=tmp_path)


def test_formats_keep_names_as_text(in_tmp):
    proto = chain(2)
    proto.graph.node[0].name = "=cmd()\x1b[2J"
    (in_tmp / "m.onnx").write_bytes(proto.SerializeToString())
    expected = [{"N": "=cmd()\x1b[2J", "P": 0}, {"N": "n1", "P": 0}]
    ask = ("query", "m.onnx", "node_output(N, P, _)")
    assert cli(*ask).stdout == "N              P\n=cmd()\\x1b[2J  0\nn1             0\n"
    assert cli(*ask, "--format", "csv").stdout == "N,P\n'=cmd()\x1b[2J,0\nn1,0\n"
    assert json.loads(cli(*ask, "--json").stdout) == expected
    assert cli(*ask, "-o", "rows.parquet").returncode == 0
    assert pd.read_parquet("rows.parquet").to_dict("records") == expected


@pytest.mark.slow
def test_a_closed_pipe_is_no_traceback(tmp_path):
    (tmp_path / "m.onnx").write_bytes(chain(20_000).SerializeToString())
    process = subprocess.Popen(
        [*COMMAND, "query", tmp_path / "m.onnx", "node_input"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == b""
    process.wait()
