"""The relations that describe the default plan."""

import pytest
from support import EXAMPLE, GE_EXAMPLE, model, rows

import pyanalyzer


@pytest.mark.parametrize(("source", "dims"), [(EXAMPLE, {"batch": 64}), (GE_EXAMPLE, {})], ids=["onnx", "ge"])
def test_the_rows_are_those_of_the_default_plan(source, dims):
    graph = pyanalyzer.load(source, dims=dims)
    plan = graph.plan()
    assert rows(graph, "plan_arena") == {plan.arena_bytes}
    assert not rows(graph, "plan_unknown")
    placed = rows(graph, "plan_offset(V, O), plan_lifetime(V, L, U), plan_space(V, S)")
    assert placed == {(each.name, each.offset, each.lower, each.upper, each.space) for each in plan.tensors}
    peak = rows(graph, "plan_peak(_S, B), plan_step(N, _S), B = max L : plan_live_bytes(_, L)")
    assert peak == {(plan.peak["bytes"], plan.peak["node"])}


def test_live_bytes_rise_and_fall():
    text = "g (float[16,16] x) => (float[1,1] y) { a = MatMul(x, x)  b = MatMul(a, a)  y = ReduceSum(b) }"
    assert rows(pyanalyzer.load(model(text)), "plan_live_bytes") == {(0, 1024), (1, 2048), (2, 1024 + 64)}


def test_an_unknown_size_gives_a_reason_and_no_arena():
    graph = pyanalyzer.load(EXAMPLE)
    (reason,) = rows(graph, "plan_unknown")
    assert "--dim batch=N" in reason
    assert not rows(graph, "plan_arena") | rows(graph, "plan_peak")


def test_a_fact_folder_is_planned_like_its_model(tmp_path):
    graph = pyanalyzer.load(EXAMPLE, dims={"batch": 64})
    graph.save_facts(tmp_path / "facts")
    assert rows(pyanalyzer.load(tmp_path / "facts"), "plan_arena") == {graph.plan().arena_bytes}


def test_a_list_of_buffers_has_its_own_times_as_steps(tmp_path):
    (tmp_path / "b.csv").write_text(f"id,lower,upper,size\na,10,30,4\nb,20,{2**40},8\n")
    graph = pyanalyzer.load(tmp_path / "b.csv", engine="clingo")
    assert rows(graph, "plan_live_bytes(S, B)") == {(10, 4), (20, 12), (30, 8), (2**40, 0)}
    assert rows(graph, "plan_peak") == {(20, 12)}


@pytest.mark.parametrize("relation", ["plan_arena(_)", "node_arithmetic(_, _)"])
def test_a_rule_that_feeds_a_result_back_is_refused(tmp_path, relation):
    (tmp_path / "my.dl").write_text(f'op_view("Relu") :- {relation}.')
    with pytest.raises(pyanalyzer.InputError, match="a rule that it rests on reads it"):
        pyanalyzer.load(EXAMPLE, dims={"batch": 1}, rules=tmp_path).query(relation)


def test_a_model_that_allocates_only_at_run_time_has_no_arena():
    facts = {
        "node_op": [("neg", "Neg")],
        "node_input": [("neg", 0, "x")],
        "node_output": [("neg", 0, "y")],
        "model_input": [("x",)],
        "model_output": [("y",)],
        "outside_plan": [("x",), ("y",)],
    }
    (reason,) = rows(pyanalyzer.load(facts), "plan_unknown")
    assert "no plan covers" in reason
