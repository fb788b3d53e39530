"""GE graphs: files, pruning and inference."""

import pytest
from ge_graphs import op
from support import GE_EXAMPLE, cli, rows

import pyanalyzer
from pyanalyzer import InputError, RewriteError, infers
from pyanalyzer.formats.ge.schema import ModelDef


def test_text_and_binary_hold_the_same_graph(tmp_path):
    graph = pyanalyzer.load(GE_EXAMPLE)
    graph.save(tmp_path / "g.air")
    pyanalyzer.load(tmp_path / "g.air").save(tmp_path / "g.txt")
    (tmp_path / "saved.txt").write_bytes(
        b"\xef\xbb\xbf" + GE_EXAMPLE.read_bytes().replace(b"\n", b"\r\n\r\n")
    )
    graph.save_facts(tmp_path / "facts")
    for name in ("g.air", "g.txt", "saved.txt", "facts"):
        again = pyanalyzer.load(tmp_path / name)
        assert again.check().reason == graph.check().reason and again.shapes().equals(graph.shapes())


def test_unknown_fields_and_attributes_survive_a_rewrite(load, tmp_path):
    later = 'attr_groups { group { name: "a } \\" b" kind: NEW } } flags: [1, 2] attr { key: "raw" value { s: "\\377" } }'
    pruned = load(op("x", "Data", more=later), op("waste", "Neg", "x:0")).prune()
    pruned.save(tmp_path / "out.txt")
    text = (tmp_path / "out.txt").read_text()
    assert all(part in text for part in (later[:51], "flags: [1, 2]", "\\377")) and "waste" not in text
    with pytest.raises(InputError, match="only its text form"):
        pruned.save(tmp_path / "out.air")
    pyanalyzer.load(GE_EXAMPLE).save(tmp_path / "in.air")
    (tmp_path / "in.air").write_bytes((tmp_path / "in.air").read_bytes() + b"\x62\x03new")
    pyanalyzer.load(tmp_path / "in.air").prune(keep="early:0").save(tmp_path / "out.air")
    assert (tmp_path / "out.air").read_bytes().endswith(b"\x62\x03new")
    kept = ModelDef.FromString((tmp_path / "out.air").read_bytes()).graph[0].op
    assert [(each.id, each.name) for each in kept] == list(enumerate(["input", "hidden", "early", "output"]))
    assert kept[-1].input == ["early:0"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("g.txt", GE_EXAMPLE.read_text()[:700], "g.txt:17: cut short"),
        ("g.txt", GE_EXAMPLE.read_text().replace("id: 4", "id: four"), "g.txt:26: "),
        (
            "g.txt",
            GE_EXAMPLE.read_text().replace('"early:0"', '"erly:0"'),
            "'late' of the graph 'two_streams' reads 'erly:0'",
        ),
        ("g.txt", GE_EXAMPLE.read_text().replace('"early:0"', '"early:3"'), "has no producer"),
        ("g.txt", GE_EXAMPLE.read_text().replace('"input:0"', '"late:0"'), "cycle"),
        ("g.txt", GE_EXAMPLE.read_text().replace('"side" type', '"late" type'), "defined twice"),
        ("g.txt", GE_EXAMPLE.read_text().replace("id: 4", 'subgraph_name: "gone"'), "owns 'gone'"),
        ("g.txt", GE_EXAMPLE.read_text().replace('input: "early', 'inptu: "early'), 'no field named "inptu"'),
        ("g.air", "not a graph", "not a GE graph"),
        ("ge_onnx_01_Build.pbtxt", 'graph { node { op_type: "ge:Add" } }', "use ge_proto_01_Build.txt"),
        ("g.txt", GE_EXAMPLE.read_text().replace("output_i:", "input_i:"), "has no memory plan"),
    ],
    ids=lambda each: each[:20],
)
def test_bad_files(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    done = cli("check", tmp_path / name)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and cause in done.stderr


def test_plain_pruning_respects_effects_and_control_edges(load):
    graph = load(
        op("x", "Data"), op("wait", "Neg", "x:0"), op("waste", "Neg", "x:0"), op("v", "Variable"),
        op("store", "Assign", "v:0", "x:0", "wait:-1"), op("out", "NetOutput", "x:0", outputs=()),
    )  # fmt: skip
    assert graph.prune().changes.nodes == ["waste"]


def test_pruning_from_a_node_takes_guarders_and_keeps_control_order(load, engine):
    graph = load(
        op("x", "Data"), op("size", "Const"), op("pool", "Const"), op("memory", "AllocMemory", "size:0", "x:-1"),
        op("free", "FreeMemory", "memory:0", "pool:0", outputs=(), ReleaseResourceIndex=0),
        op("launch", "LaunchKernelWithFlag", "x:0", "free:-1"), engine=engine,
    )  # fmt: skip
    pruned = graph.prune(start="memory", must_delete=True)
    assert rows(pruned, "node") == {"x", "launch"} and rows(pruned, "control_edge") == {("x", "launch")}
    with pytest.raises(RewriteError, match="cannot delete size, since it is read by memory"):
        graph.prune(start="size", must_delete=True)
    assert list(graph.prune(start=["launch", "size"]).changes.held_starts) == ["size", "launch"]


@pytest.mark.parametrize("readers", [1, 2])
def test_across_init_the_producer_becomes_a_no_op_once_nothing_uses_it(load, readers):
    main = [op("in", "InnerData", index=0), *(op(f"use{i}", "InferShape", "in:0") for i in range(readers))]
    graph = load(
        op("init", "Init", more='subgraph_name: "Init"'), op("run", "Main", "init:0", outputs=(), more='subgraph_name: "Main"'),
        inner={"Init": [op("find", "FindInferShapeFunc"), op("end", "InnerNetOutput", "find:0", outputs=())], "Main": main},
    )  # fmt: skip
    producer = rows(
        graph.prune(start="use0"), 'node_input("end", 0, _V), node_output(N, _, _V), node_op(N, Op)'
    )
    assert producer == {("find_Replaced_NoOp", "NoOp") if readers == 1 else ("find", "FindInferShapeFunc")}


def test_events_order_streams(load):
    def graph(event):
        return load(
            op("a", "Abs"), op("read", "Abs", "a:0"), op("send", "Send", outputs=(), event_id=1),
            op("recv", "Recv", outputs=(), event_id=event, more="stream_id: 1"), op("b", "Abs", more="stream_id: 1"),
        )  # fmt: skip

    assert graph(1).can_reuse("b:0", "a:0") and not graph(2).can_reuse("b:0", "a:0")


def test_workspaces_are_checked_but_not_by_upstream(load):
    ops = (
        op("a", "Abs", more="output_i: 0"),
        op("b", "Abs", "a:0", more="output_i: 512 workspace: 32 workspace_bytes: 100"),
    )
    assert "b:workspace0 overwrites a:0 in bytes 32 to 64" in load(*ops).check().reason
    assert load(*ops, profile="ge").check()


def tiled(shape=""):
    origin = 'attr { key: "origin_format" value { s: "NCHW" } }'
    return f'layout: "NC1HWC0" {origin} ' + (
        shape and 'attr { key: "origin_shape" value { list { i: [2, 20, 3, 3] } } } ' + shape
    )


def test_functions_see_origin_shapes_and_results_are_stored_ones(load):
    seen = []
    spy = infers("Spy")(lambda node: seen.append(node.inputs[0].shape) or ("float16", (2, 40, 3, 3)))
    graph = load(
        op("x", "Data", outputs=[tiled("dtype: DT_FLOAT16 shape { dim: [2, 2, 3, 3, 16] }")]),
        op("relu", "Relu", "x:0", outputs=[tiled()]), op("spy", "Spy", "x:0", outputs=[tiled()]), functions=spy,
    )  # fmt: skip
    assert rows(graph, "value_shape") == {
        ("x:0", "2,2,3,3,16"),
        ("relu:0", "2,2,3,3,16"),
        ("spy:0", "2,3,3,3,16"),
    }
    assert seen == [(2, 20, 3, 3)] and rows(graph, "value_origin") == {("x:0", "2,20,3,3", "NCHW")}
    assert rows(graph.infer().infer(), 'value_dtype("relu:0", T)') == {"float16"}


def preset(*dims):
    return f'attr {{ key: "_preset_output_shapes" value {{ list_list_int {{ list_list_i {{ list_i: {list(dims)} }} }} }} }}'


def test_presets_the_fallback_and_the_default_format(load):
    data = op("x", "Data", outputs=['dtype: DT_FLOAT shape { dim: [4, 8] } layout: "NHWC"'])
    origin = 'dtype: DT_INT32 attr { key: "origin_shape" value { list { i: 5 } } }'
    graph = load(
        data, op("loose", "Relu", "x:0", outputs=[""], more=preset(-1, 8)),
        op("filled", "Custom", "x:0", outputs=["shape { dim: -2 }"], more=preset(4, 2)),
        op("origin", "Custom", outputs=[origin, 'layout: "NCHW"', ""]),
    )  # fmt: skip
    assert rows(graph, "value_shape") == {
        ("x:0", "4,8"),
        ("loose:0", "4,8"),
        ("filled:0", "4,2"),
        ("origin:0", "5"),
    }
    assert rows(graph, 'value_format("origin:2", F)') == {"NCHW"}
    with pytest.raises(InputError, match=r"declared as \?\[5,8\] but inferred as float32\[4,8\]"):
        load(data, op("y", "Relu", "x:0", outputs=[""], more=preset(5, 8))).shapes()


def test_pruning_keeps_the_unread_node_that_a_plan_relies_on(engine, tmp_path):
    gate = op("gate", "Relu", "side:0", more="output_i: 2048")
    text = GE_EXAMPLE.read_text().replace('  op {\n    name: "late"', gate + '\n  op {\n    name: "late"')
    (tmp_path / "g.txt").write_text(text)
    graph = pyanalyzer.load(tmp_path / "g.txt", engine=engine)
    assert "gate" in text and graph.prune().can_reuse("late:0", "hidden:0")
    assert "gate" in graph.prune(keep="sum:0").changes.nodes


@pytest.mark.parametrize("other", ["[4, 8]", "[3, 3]"], ids=["contradicted", "no broadcast"])
def test_descriptors_stand_against_what_a_function_infers(load, other):
    def described(dims, dtype="DT_FLOAT"):
        return [f"dtype: {dtype} shape {{ dim: {dims} }}"]

    graph = load(
        op("x", "Data", outputs=described("[4, 8]")),
        op("z", "Data", outputs=described(other)),
        op("sum", "Add", "x:0", "z:0", outputs=described("[16, 16, 2]", "DT_FLOAT16")),
    )
    assert rows(graph, 'value_bytes("sum:0", Bytes)') == {16 * 16 * 2 * 2}
    assert [each["node"] for each in graph.inference_report()["findings"]] == ["sum"]
