"""The facts of TensorFlow Lite models, pruning, and the edits that rewrite one."""

import numpy as np
import pytest
import tflite_models as models
from support import cli, rows
from tflite_runs import inputs_for, litert, load, micro

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.core import edits
from pyanalyzer.core.edits import AddNode, NewNode, NewValue
from pyanalyzer.formats.tflite.model import TfliteModel


def test_quantisation_options_and_signatures_are_facts(tmp_path):
    graph = load(models.detector().save(tmp_path / "model.tflite"))
    assert rows(graph, 'node_attribute("stem", Name, Text)') >= {
        ("padding", "SAME"),
        ("stride_h", "2"),
        ("dilation_w_factor", "1"),
    }
    ((scales, axis),) = rows(graph, 'value_quantization("filtered/weights", Scales, _, Axis)')
    assert (len(scales.split(",")), axis) == (16, 3)
    assert rows(graph, "signature_value") == {
        ("detect", "inputs", "the_image", "image"),
        ("detect", "outputs", "the_scores", "scores"),
    }
    assert graph.can_reuse("wide", "image") and not graph.can_reuse("stem", "image")


@pytest.mark.slow
def test_every_command_takes_the_format(tmp_path):
    (tmp_path / "zoo").mkdir()
    path = models.control_flow().with_plan().save(tmp_path / "zoo" / "model.tflite")
    (tmp_path / "edit.dl").write_text('op_has_effect("COS").')
    for command in (
        ["analyze", path, "--html", "page.html"],
        ["check", path, "--html", "check.html"],
        ["why", path, 'dead_node("body/idle")'],
        ["facts", path, "-o", "folder"],
        ["check", "folder"],
        ["batch", "zoo", "-o", "run"],
    ):
        assert cli(*command, cwd=tmp_path).returncode == 0, command
    assert "body/idle" in cli("query", "run", "dead_node", cwd=tmp_path).stdout
    assert cli("audit", "default", "edit.dl", "zoo", cwd=tmp_path).returncode == 1
    assert cli("simplify", path, "-o", tmp_path / "simple.tflite").returncode == 2


def test_pruning_removes_operators_tensors_buffers_and_codes(tmp_path):
    source, target = models.chain().save(tmp_path / "in.tflite"), tmp_path / "out.tflite"
    load(source).prune().save(target)
    table = models.unpacked(target)
    assert [tensor.name for tensor in table.subgraphs[0].tensors] == [
        b"x",
        b"grown",
        b"negated",
        b"product",
        b"weight",
        b"y",
    ]
    assert (len(table.buffers), len(table.operatorCodes)) == (2, 4)
    assert target.stat().st_size < source.stat().st_size
    assert micro(target)[0] == micro(source)[0] and litert(target) == litert(source)


def test_pruning_removes_subgraphs_and_keeps_those_of_signatures(tmp_path):
    model = models.control_flow()
    for name in ("uncalled", "offered"):
        graph = models.Graph(model, name)
        graph.returns(graph.apply("y", "NEG", graph.input("x", (3,))))
    source, target = (
        model.with_signature("second", graph).save(tmp_path / "in.tflite"),
        tmp_path / "out.tflite",
    )
    load(source).prune().save(target)
    table = models.unpacked(target)
    assert [each.name for each in table.subgraphs] == [
        b"main",
        b"chosen_then",
        b"chosen_else",
        b"condition",
        b"body",
        b"offered",
    ]
    assert len(table.subgraphs[4].operators) == 3 and table.signatureDefs[0].subgraphIndex == 5
    assert micro(target)[0] == micro(source)[0]


@pytest.mark.slow
def test_state_and_unknown_operators_stay(tmp_path):
    model = models.accumulators()
    model.main.add("Logger", [0], [])
    graph = load(model.save(tmp_path / "in.tflite"))
    assert graph.prune(drop="total_b").changes.nodes == ["total_b"]
    assert graph.plan().runtime.unknown_kernels == ["Logger"]


@pytest.mark.slow
def test_keeping_a_value_leaves_no_stale_plan(tmp_path):
    planned, target = tmp_path / "planned.tflite", tmp_path / "out.tflite"
    model = models.chain()
    for tensor in model.main.table.tensors:
        tensor.name = None
    load(model.save(tmp_path / "in.tflite")).plan().save(planned)
    assert (
        cli("prune", planned, "--keep", "tensor_3", "--keep", "tensor_4", "-o", target, "--verify").returncode
        == 0
    )
    assert load(target).check() and micro(target)[1] == 128
    outputs = {name: np.frombuffer(data, np.float32) for name, data in litert(target).items()}
    assert np.array_equal(outputs["tensor_3"], -outputs["tensor_4"])


def test_inner_values_and_weights_can_become_inputs(tmp_path):
    graph = models.Model().main
    x, axis = graph.input("x", (2, 4)), graph.constant("axis", 0, "int32")
    halves = [graph.tensor(name, (1, 4)) for name in ("top", "bottom")]
    graph.add("SPLIT", [axis, x], halves, kind="SplitOptions", numSplits=2)
    total = graph.apply("y", "ADD_N", *halves, graph.random("weight", (1, 4)))
    source, target = graph.returns(total).save(tmp_path / "in.tflite"), tmp_path / "out.tflite"
    assert cli("prune", source, "--input", "top", "--input", "weight", "-o", target).returncode == 0
    x, top, weight = inputs_for(TfliteModel.from_file(target), seed=0)
    assert np.allclose(np.frombuffer(micro(target, [0])[0][0], np.float32), top + x[1] + weight)


def test_a_convolution_can_be_rewritten_as_stripes(tmp_path):
    source, target = models.detector().save(tmp_path / "in.tflite"), tmp_path / "out.tflite"
    model = TfliteModel.from_file(source)
    node, x, y = (
        model.id_of("Node", "filtered"),
        model.id_of("Value", "wide"),
        model.id_of("Value", "filtered"),
    )
    weights = [value for reader, slot, value in model.rows("node_input") if reader == node and slot]
    changes, stripes = [edits.RemoveNodes([node])], []

    def constant(numbers):
        value, array = NewValue("numbers"), np.array(numbers, np.int32)
        changes.append(edits.StoreConstant(value, edits.Tensor("int32", array.shape, array.tobytes), node))
        return value

    def add(op, inputs, typed_like, shape, **options):
        output = NewValue(op.lower(), y, like=typed_like, shape=shape)
        changes.append(AddNode(NewNode(op, inputs, [output], **options), node))
        return output

    for start, count in ((0, 25), (24, 24)):
        shape = (1, count, 48, 16)
        part = add("SLICE", [x, constant([0, start, 0, 0]), constant(shape)], x, shape)
        padded = add("PAD", [part, constant([[0, 0], [0, 25 - count], [0, 1], [0, 0]])], x, (1, 25, 49, 16))
        stripes.append(
            add(
                "DEPTHWISE_CONV_2D",
                [padded, *weights],
                y,
                (1, 12, 24, 16),
                like=node,
                attributes={"padding": "VALID"},
            )
        )
    joined = add("CONCATENATION", stripes, y, None, attributes={"axis": 1})
    narrow = model.id_of("Value", "narrow")
    for redirection in (
        edits.ReplaceUses(y, joined),
        edits.SetInput(model.id_of("Node", "narrow"), 0, joined),
    ):
        striped = model.edited([*changes, redirection, edits.SetOutputs([narrow])])
        striped.save(target)
        model.edited([edits.SetOutputs([narrow])]).save(source)
        assert micro(target)[0] == micro(source)[0] and litert(target) == litert(source)
    assert striped.runtime_arena({}).persistent_bytes == pytest.approx(micro(target)[2], rel=0.01)
    versions = {code.builtinCode: code.version for code in models.unpacked(target).operatorCodes}
    assert [
        versions[getattr(models.schema.BuiltinOperator, op)] for op in ("SLICE", "PAD", "CONCATENATION")
    ] == [2, 2, 2]
    assert pyanalyzer.load(striped).plan().arena_bytes


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (AddNode(NewNode("TANH", [0], [NewValue("y", like=0)]), 0), "must be a copy"),
        (AddNode(NewNode("PAD", [0], [NewValue("y")]), 0), "type from"),
        (edits.SetAttribute(0, "stride", 2), "no option"),
        (edits.SetAttribute(0, "fused_activation_function", "GELU"), "must be one of"),
        (edits.SetOrder([4, 3, 2, 1, 0]), "after it is read"),
        (edits.RemoveNodes([1]), "without a producer"),
    ],
)
def test_an_edit_that_would_break_the_model_is_refused(edit, message, tmp_path):
    with pytest.raises(InputError, match=message):
        TfliteModel.from_file(models.chain().save(tmp_path / "in.tflite")).edited([edit])
