"""The attributes that decide where GE puts a tensor, and plans that must outlive an edit."""

import random

import pytest
from ge_graphs import op
from support import rows

import pyanalyzer
from pyanalyzer import InputError, RewriteError
from pyanalyzer.formats.ge.codec import read_proto
from pyanalyzer.formats.ge.schema import attributes


def listed(name, *numbers):
    return f'attr {{ key: "{name}" value {{ list {{ i: {list(numbers)} }} }} }} '


def flags(*names):
    return "".join(f'attr {{ key: "{name}" value {{ b: true }} }} ' for name in names)


def at(offset, name, type, *inputs, shape=(8,), more="", **numbers):
    """A node with one float output at `offset`."""
    size = 4 * shape[0] * (shape[1] if shape[1:] else 1)
    tensor = f"dtype: DT_FLOAT shape {{ dim: {list(shape)} }} size: {size + 32}"
    return op(name, type, *inputs, outputs=[tensor], more=f"output_i: {offset} {more}", **numbers)


def out(*inputs, more=""):
    return op("out", "NetOutput", *inputs, outputs=(), more=more)


def written(result, folder):
    """The model and its nodes, once the file of a plan or a graph has passed the check."""
    result.save(folder / "new.txt")
    verdict = pyanalyzer.load(folder / "new.txt").check()
    assert verdict, verdict.reason
    model = read_proto(folder / "new.txt")
    return model, {each.name: each for graph in model.graph for each in graph.op}


@pytest.mark.parametrize(
    ("producer", "reader", "is_valid"),
    [(0, 2, False), (2, 0, False), (17, 17, True), (0, 17, True), (65536, 65536, True)],
)
def test_only_another_memory_may_repeat_an_offset(load, producer, reader, is_valid):
    graph = load(
        at(0, "x", "Data"),
        at(0, "a", "Neg", "x:0", more=listed("_output_memory_type", producer)),
        at(512, "b", "Neg", "a:0", more=listed("_input_memory_type", reader)),
        out("b:0"),
    )
    assert bool(graph.check()) == is_valid


def test_host_memory_keeps_its_first_offset(load, tmp_path):
    host = listed("_output_memory_type", 0x81)
    chain = at(64 << 30, "a", "Neg", "x:0", more=host), at(64 << 30, "b", "Neg", "a:0", more=host)
    graph = load(at(0, "x", "Data"), *chain, out("b:0"))
    assert "b:0 overwrites a:0" in graph.check().reason
    _, ops = written(graph.plan(), tmp_path)
    assert {ops[name].output_i[0] - (64 << 30) for name in "ab"} == {0, 512}


def test_workspaces_on_the_chip_stay_and_those_of_the_session_are_never_shared(load, tmp_path):
    kinds = listed("tvm_workspace_type", 32768, 2) + listed("_workspace_memory_no_reuse_scope", 0, 1)
    scratch = f"workspace: [96, 0] workspace_bytes: [64, 64] {kinds}"
    chain = at(512, "a", "Neg", "x:0", more=scratch), at(1024, "b", "Neg", "a:0", more=scratch)
    graph = load(at(0, "x", "Data"), *chain, out("b:0"))
    assert [(each["earlier"], each["later"]) for each in graph.check().details["clashes"]] == [
        ("a:workspace1", "b:workspace1")
    ]
    _, ops = written(graph.plan(), tmp_path)
    assert sorted(list(ops[name].workspace) for name in "ab") == [[96, 0], [96, 512]]


CONCAT = flags("_no_task", "_no_padding_continuous_input", "_output_reuse_input")
FUSED, STARTS = "_output_offset_for_buffer_fusion", "_output_offset_list_for_continuous"


def concat(load, starts, more=("", ""), axis=0, whole=1024, after=4096):
    return load(
        at(0, "x", "Data"),
        *(
            at(1024 + start, name, "Tile", "x:0", shape=(4, 16), more=extra)
            for name, start, extra in zip("ab", starts, more, strict=True)
        ),
        at(after, "other", "Neg", "x:0"),
        at(whole, "all", "Concat", "a:0", "b:0", shape=(4, 32) if axis else (8, 16), more=CONCAT,
           _reuse_input_on_dim_index=axis),
        at(2048, "y", "MatMul", "all:0", "other:0"),
        out("y:0"),
    )  # fmt: skip


@pytest.mark.parametrize(
    ("starts", "more", "axis"),
    [
        ((0, 256), ("", ""), 0),
        ((0, 64), ("", ""), 1),
        ((0, 32), (listed(FUSED, 32) + listed(STARTS, 128), listed(FUSED, 0)), 1),
        ((256, 0), (listed(STARTS, 256), listed(STARTS, 0)), 0),
        ((64, 0), (listed(STARTS, 64), listed(STARTS, 0)), 1),
    ],
)
def test_the_parts_of_a_concat_lie_where_ge_puts_them(load, tmp_path, starts, more, axis):
    assert not concat(load, (starts[0], starts[1] + 32), more, axis).check()
    assert not concat(load, starts, more, axis, whole=1056).check()
    assert "other:0 overwrites" in concat(load, starts, more, axis, after=1024 + 480).check().reason
    graph = concat(load, starts, more, axis)
    assert graph.check()
    _, ops = written(graph.plan(), tmp_path)
    assert tuple(ops[name].output_i[0] - ops["all"].output_i[0] for name in "ab") == starts


def test_listed_parts_may_not_overlap_within_a_row(load):
    assert (
        "b:0 overwrites a:0" in concat(load, (0, 64), (listed(STARTS, 0), listed(STARTS, 64))).check().reason
    )


def test_a_concat_in_a_concat_interleaves_with_the_outer_parts(load, tmp_path):
    inner_axis = {"more": CONCAT, "_reuse_input_on_dim_index": 1}
    graph = load(
        at(0, "x", "Data"),
        *(at(1024 + 64 * i, name, "Tile", "x:0", shape=(4, 16)) for i, name in enumerate("cab")),
        at(1088, "inner", "Concat", "a:0", "b:0", shape=(4, 32), **inner_axis),
        at(1024, "outer", "Concat", "c:0", "inner:0", shape=(4, 48), **inner_axis),
        out("outer:0"),
    )
    assert graph.check()
    _, ops = written(graph.plan(), tmp_path)
    assert [ops[name].output_i[0] - ops["outer"].output_i[0] for name in "cab"] == [0, 64, 128]


@pytest.mark.parametrize(("asked", "starts"), [((), [0, 64]), ((64, 0), [64, 0])])
def test_the_parts_of_a_split_lie_where_ge_puts_them(load, tmp_path, asked, starts):
    tight = flags("_no_task", "_no_padding_continuous_output", "_output_reuse_input")
    part = "dtype: DT_FLOAT shape { dim: [4, 16] }"
    graph = load(
        at(0, "x", "Data", shape=(4, 32)),
        op("split", "Split", "x:0", outputs=[part] * 2, more=tight, _reuse_input_on_dim_index=1),
        at(0, "y", "MatMul", "split:0", "split:1", more=listed("_input_offset_list_for_continuous", *asked)),
        out("y:0"),
    )
    _, ops = written(graph.plan(), tmp_path)
    assert [offset - ops["x"].output_i[0] for offset in ops["split"].output_i] == starts


def with_regions(tmp_path, whole=2560, middle=512):
    regions = "".join(
        f"list_list_i {{ list_i: {row} }}" for row in ([2, 0, 512, 1], [2, 512, 512, 0], [2, 1024, 1536, 0])
    )
    marked = 'dtype: DT_FLOAT shape { dim: 8 } size: 64 attr { key: "_is_zero_copy_block" value { b: true } }'
    nodes = (
        at(1536, "x", "Data", more=listed("_zero_copy_basic_offset", 1536)),
        at(0, "a", "Neg", "x:0"),
        at(middle, "b", "Neg", "a:0"),
        op("c", "Neg", "b:0", outputs=[marked], more="output_i: 1024"),
        at(1024, "view", "Reshape", "c:0"),
        out("view:0"),
    )
    (tmp_path / "g.txt").write_text(
        f'attr {{ key: "memory_size" value {{ i: {whole} }} }} '
        'attr { key: "zero_copy_memory_size" value { i: 1536 } } '
        f'attr {{ key: "sub_memory_info" value {{ list_list_int {{ {regions} }} }} }} '
        f'graph {{ name: "g" {"".join(nodes)} }}'
    )
    return pyanalyzer.load(tmp_path / "g.txt")


def test_a_new_plan_keeps_inputs_and_outputs_in_the_zero_copy_region(tmp_path):
    graph = with_regions(tmp_path)
    assert graph.check() and graph.check(graph.plan())
    model, ops = written(graph.plan(), tmp_path)
    assert attributes(model) == {
        "memory_size": 2048,
        "zero_copy_memory_size": 1024,
        "sub_memory_info": [[2, 0, 1024, 1], [2, 1024, 1024, 0]],
    }
    assert {name for name in ops if name != "out" and ops[name].output_i[0] >= 1024} == {"x", "c", "view"}
    assert attributes(ops["x"])["_zero_copy_basic_offset"] == ops["x"].output_i


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"whole": 4096}, "the size of the memory is not that of its regions"),
        ({"middle": 480}, "does not lie within one region"),
        ({"middle": 2048}, "lies in the zero-copy region"),
    ],
)
def test_a_plan_must_fit_the_stated_regions(tmp_path, change, fault):
    assert fault in with_regions(tmp_path, **change).check().reason


def branches(load, reused, gate=(), **options):
    """Only the side that is on stream 1 waits for `slow`."""
    return load(
        at(0, "x", "Data"),
        at(512, "common", "Neg", "x:0"),
        at(1024, "read", "Neg", "common:0", more="stream_id: 3"),
        at(1536, "slow", "Neg", "x:0", more="stream_id: 4"),
        op("switch", "Switch", "read:0", outputs=["size: 64"] * 2, more="output_i: [2048, 2560]"),
        at(3072, "inner", "Add", "switch:0", "slow:0", more="stream_id: 1"),
        at(3584, "no", "Neg", "inner:0", more="stream_id: 1"),
        op("start", "StreamActive", "no:-1", outputs=(), more="stream_id: 1"),
        at(3584, "yes", "Neg", "switch:1", more="stream_id: 2"),
        at(3584, "merge", "Merge", "no:0", "yes:0", "start:-1", *gate),
        at(reused, "late", "Neg", "merge:0"),
        out("late:0"),
        **options,
    )


def test_a_merge_waits_for_what_is_ahead_of_it_on_every_path(load, engine, tmp_path):
    assert branches(load, 512, engine=engine).check()
    assert branches(load, 3072, engine=engine).check()
    assert branches(load, 1536, gate=["slow:-1"], engine=engine).check()
    graph = branches(load, 1536, engine=engine)
    assert "late:0 overwrites slow:0" in graph.check().reason and not graph.can_reuse("late:0", "slow:0")
    written(graph.plan(), tmp_path)


def test_a_plan_for_any_order_takes_no_path_through_a_merge(load):
    graph = branches(load, 1536, schedule="any")
    offsets = {each.name: each.offset for each in graph.plan().tensors}
    assert offsets["late:0"] != offsets["slow:0"]


def test_a_dead_node_needs_an_offset_even_if_the_order_leaves_it_out(load):
    unsized = op("dead", "Neg", "x:0", outputs=["dtype: DT_FLOAT shape { dim: 8 }"])
    graph = load(at(0, "x", "Data"), unsized, out("x:0"))
    plan = {"format": 1, "order": [0, 2], "tensors": [{"name": "x:0", "offset": 0}]}
    assert "dead:0 has no offset" in graph.check().reason
    assert "dead:0 has no offset" in graph.check(plan).reason


def test_a_reader_must_read_where_its_input_is(load):
    graph = load(at(0, "x", "Data"), at(512, "a", "Neg", "x:0", more="input_i: 1024"), out("a:0"))
    assert "x:0 (offset 0, 64 bytes) is read at an offset that lies outside it" in graph.check().reason


def chain(load, *more, **options):
    """As GE builds it, with the offsets and the names of each node's neighbours."""

    def linked(offset, source, reader):
        return f'input_i: {offset} src_name: "{source}" src_index: 0 dst_name: "{reader}" dst_index: 0'

    return load(
        at(0, "x", "Data", more='dst_name: "a" dst_index: 0'),
        at(512, "a", "Exp", "x:0", more=linked(0, "x", "b")),
        at(1024, "b", "Abs", "a:0", more=linked(512, "a", "view")),
        at(1024, "view", "Reshape", "b:0", more=linked(1024, "b", "c")),
        at(512, "c", "Neg", "view:0", more=linked(1024, "view", "out")),
        *more,
        out("c:0", more='input_i: 512 src_name: "c" src_index: 0'),
        **options,
    )


@pytest.mark.parametrize("options", [{}, {"profile": "ge"}, {"schedule": "any"}])
def test_keeping_an_overwritten_value_plans_anew(load, tmp_path, options):
    pruned = chain(load, **options).prune(keep=["a:0", "c:0"])
    _, ops = written(pruned, tmp_path)
    assert pruned.save(tmp_path / "again.txt") == [pruned.plan_note] and "anew" in pruned.plan_note
    assert ops["out"].input_i == [ops["a"].output_i[0], ops["c"].output_i[0]]
    assert (ops["out"].src_name, ops["a"].dst_name) == (["a", "c"], ["b:out"])


def test_offsets_that_still_hold_stay(load, tmp_path):
    pruned = chain(load).prune(keep="b:0")
    _, ops = written(pruned, tmp_path)
    assert pruned.plan_note.startswith("kept") and ops["b"].output_i == ops["out"].input_i == [1024]
    assert load(op("x", "Data"), out("x:0")).prune().plan_note is None


def test_an_edit_that_cannot_be_planned_is_refused(load, tmp_path):
    with pytest.raises(RewriteError, match=r"c:0 overwrites a:0.*holds the addresses"):
        chain(load, op("clean", "MemSet", outputs=())).prune(keep=["a:0", "c:0"])
    with pytest.raises(InputError, match="the model's memory plan is unsafe"):
        chain(load, at(0, "clean", "MemSet"), at(0, "late", "Odd", "c:0")).prune()
    chain(load).save_facts(tmp_path / "facts")
    with pytest.raises(RewriteError, match="unsafe memory plan"):
        pyanalyzer.load(tmp_path / "facts").prune(keep=["a:0", "c:0"])


def replacing_abs(path, *nodes, result):
    old = op("x", "Data") + op("a", "Abs", "x:0") + out("a:0")
    new = op("x", "Data") + "".join(nodes) + out(result)
    path.write_text(f'graph {{ name: "p" {old} }} graph {{ name: "replacement" {new} }}')
    return path


def test_a_rewrite_places_its_new_nodes_and_names_them(load, tmp_path):
    nodes = op("square", "Square", "x:0", outputs=[""], more="output_i: 0"), op("root", "Sqrt", "square:0")
    _, ops = written(
        chain(load).rewrite(replacing_abs(tmp_path / "p.txt", *nodes, result="root:0")), tmp_path
    )
    assert ops["a"].dst_name == ops["b"].src_name == ["b/square"]
    assert ops["b"].input_i == ops["b/square"].output_i and ops["b/square"].output_desc[0].size == 64
    assert ops["b"].output_i == ops["view"].input_i == ops["view"].output_i == ops["c"].input_i


def test_a_view_follows_its_new_input(load, tmp_path):
    _, ops = written(chain(load).rewrite(replacing_abs(tmp_path / "p.txt", result="x:0")), tmp_path)
    assert ops["a"].output_i == ops["view"].output_i == ops["c"].input_i != ops["c"].output_i


def test_a_node_with_a_fixed_layout_is_not_replaced(load, tmp_path):
    graph = load(op("x", "Data"), op("a", "Abs", "x:0", more=listed(FUSED, 32)), out("a:0"))
    with pytest.raises(RewriteError, match=f"a cannot be replaced, since {FUSED}"):
        graph.rewrite(replacing_abs(tmp_path / "p.txt", op("n", "Neg", "x:0"), result="n:0"))


def test_a_while_keeps_a_slot_that_only_its_condition_reads(load):
    condition = op("in", "InnerData", index=1), op("test", "InferShape", "in:0")
    graph = load(
        op("x", "Data"), op("limit", "Const"),
        op("loop", "While", "x:0", "limit:0", more='subgraph_name: ["cond", "body"]'), out("loop:0"),
        inner={"cond": condition, "body": [op("state", "InnerData", index=0), op("end", "InnerNetOutput", "state:0")]},
    )  # fmt: skip
    assert rows(graph.prune(start="test"), 'node_op("limit", Op)') == {"Const"}
    assert list(graph.prune(start=["test", "limit"]).changes.held_starts) == ["limit"]


@pytest.mark.parametrize("type", ["Const", "Constant", "FileConstant"])
def test_a_side_file_is_neither_left_behind_nor_replaced(load, tmp_path, type):
    (tmp_path / "w.txt").write_bytes(b"weights")
    (tmp_path / "far").mkdir()
    graph = load(op("w", type, more='attr { key: "location" value { s: "w.txt" } }', length=7), out("w:0"))
    for result in (graph.prune(), graph.plan()):
        with pytest.raises(InputError, match="write the graph to that folder"):
            result.save(tmp_path / "far" / "g.txt")
        with pytest.raises(InputError, match="choose another name"):
            result.save(tmp_path / "w.txt")
        result.save(tmp_path / "near.air")
    assert (tmp_path / "w.txt").read_bytes() == b"weights" and not list((tmp_path / "far").iterdir())


@pytest.mark.parametrize("seed", range(4))
def test_the_clocks_agree_with_sets_of_earlier_nodes_around_merges(load, seed):
    choices = random.Random(seed)
    nodes, done, last_on = [op("n0", "Data")], {"n0": {"n0"}}, {0: "n0"}
    for name in (f"n{number}" for number in range(1, 40)):
        sources, stream = choices.choices(list(done), k=choices.randint(1, 3)), choices.randrange(8)
        type = choices.choice(["Merge", "AddN"])
        combine = set.intersection if type == "Merge" else set.union
        done[name] = (
            combine(*(done[each] for each in sources)) | done.get(last_on.get(stream), set()) | {name}
        )
        last_on[stream] = name
        nodes.append(op(name, type, *(f"{each}:0" for each in sources), more=f"stream_id: {stream}"))
    expected = {(before, name) for name in done for before in done[name] - {name}}
    assert rows(load(*nodes), "finishes_before") == expected
