"""New offsets for GE graphs."""

import pytest
from ge_graphs import op
from support import GE_EXAMPLE

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.formats.ge.codec import read_proto


def flags(*names):
    return "".join(f'attr {{ key: "{name}" value {{ b: true }} }} ' for name in names)


def replanned(graph, folder):
    """The nodes of the dump with new offsets, once both profiles have passed it."""
    plan = graph.plan()
    plan.save(folder / "new.txt")
    plan.save(folder / "new.json")
    assert graph.check(folder / "new.json")
    for profile in ("default", "ge"):
        assert pyanalyzer.load(folder / "new.txt", profile=profile).check()
    return {each.name: each for graph in read_proto(folder / "new.txt").graph for each in graph.op}


def test_an_unsafe_plan_on_two_streams_is_replaced_under_either_profile(tmp_path):
    for profile in ("default", "ge"):
        ops = replanned(pyanalyzer.load(GE_EXAMPLE, profile=profile), tmp_path)
        assert ops["view"].output_i == ops["side"].input_i == ops["hidden"].output_i != ops["late"].output_i
        assert all(each.output_i[0] % 512 == 0 for each in ops.values() if each.output_i)


@pytest.mark.parametrize(
    ("attributes", "distance"),
    [(["continuous_input"], 512), (["_no_padding_continuous_input", "_output_reuse_input"], 32)],
)
def test_continuous_inputs_lie_end_to_end(load, tmp_path, attributes, distance):
    parts = [op(name, "Neg", "x:0") for name in "abc"]
    whole = op("all", "Join", "c:0", "a:0", "b:0", more=flags(*attributes))
    ops = replanned(
        load(op("x", "Data"), *parts, whole, op("out", "NetOutput", "all:0", outputs=())), tmp_path
    )
    start = ops["c"].output_i[0]
    assert ops["all"].input_i == [start, start + distance, start + 2 * distance]
    assert (ops["all"].output_i == [start]) == (distance == 32)


def test_memory_types_workspaces_and_missing_sizes(load, tmp_path):
    remote = 'attr { key: "_output_memory_type" value { list { i: 17 } } } workspace_bytes: [600, 0, 10]'
    graph = load(
        op("x", "Data", outputs=["dtype: DT_FLOAT shape { dim: 8 }"]),
        op("a", "Neg", "x:0", more=remote),
        op("b", "Neg", "a:0"),
        op("out", "NetOutput", "b:0", outputs=()),
    )
    plan, ops = graph.plan(), replanned(graph, tmp_path)
    assert (plan.arena_bytes, plan.spaces) == (512 + 1024 + 512, {"type 17": 512})
    assert ops["x"].output_desc[0].size == 64 and len(ops["a"].workspace) == 3
    with pytest.raises(InputError, match="holds one memory"):
        plan.save(tmp_path / "p.csv")


def inner_graph(name, *middle):
    return [
        op(f"{name}_in", "Data", _parent_node_index=0),
        *middle,
        op(f"{name}_out", "NetOutput", f"{name}:0", outputs=()),
    ]


def with_owner(load, type, **inner):
    owner = op("loop", type, "a:0", more=f"subgraph_name: {list(inner)}")
    main = op("x", "Data"), op("a", "Neg", "x:0"), owner, op("out", "NetOutput", "loop:0", outputs=())
    return load(*main, inner=inner)


def with_while(load):
    return with_owner(
        load,
        "While",
        cond=inner_graph("c", op("u", "Neg", "c_in:0"), op("c", "Neg", "u:0")),
        body=inner_graph("b", op("t", "Neg", "b_in:0"), op("b", "Neg", "t:0")),
    )


def test_a_while_keeps_its_state_in_one_place(load, tmp_path):
    ops = replanned(with_while(load), tmp_path)
    assert len({ops[name].output_i[0] for name in ("a", "c_in", "b_in", "b", "loop")}) == 1


@pytest.mark.parametrize(("scratch", "is_valid"), [(6, True), (4, False)])
def test_the_result_of_a_while_outlives_its_last_condition(load, tmp_path, scratch, is_valid):
    blocks = {"x:0": 0, "a:0": 1, "b_in:in": 2, "t:0": 3, "b:0": 4, "loop:0": 4, "c:0": 5, "u:0": scratch}
    (tmp_path / "p.csv").write_text("".join(f"{name},{512 * at},512\n" for name, at in blocks.items()))
    verdict = with_while(load).check(tmp_path / "p.csv")
    assert bool(verdict) == is_valid, verdict.reason


@pytest.mark.parametrize(("type", "takes_turns"), [("While", True), ("Case", True), ("Odd", False)])
def test_the_graphs_of_an_unknown_owner_may_run_at_once(load, type, takes_turns):
    first = inner_graph("c", op("u", "Neg", "c_in:0", more="stream_id: 1"), op("c", "Neg", "u:0"))
    second = inner_graph("b", op("t", "Neg", "b_in:0", more="stream_id: 2"), op("b", "Neg", "t:0"))
    graph = with_owner(load, type, first=first, second=second)
    assert bool(graph.can_reuse("t:0", "u:0")) == takes_turns
    assert len(graph.query("may_repeat")) == 2 * (type != "Case")


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (op("n", "MemSet", "x:0"), "n holds the addresses of other tensors"),
        (op("n", "Odd", "x:0", more=flags("_no_task")), "n has no task"),
        (op("n", "Odd", "x:0", "x:0", more=flags("continuous_input")), "x:0 must lie in two places"),
        (op("n", "Odd", "x:0", outputs=["dtype: DT_FLOAT shape { dim: -1 }"]), "the size of n:0 is unknown"),
    ],
)
def test_what_cannot_be_planned_is_refused(load, node, cause):
    with pytest.raises(InputError, match=cause):
        load(op("x", "Data"), node, op("out", "NetOutput", "n:0", outputs=())).plan()
