"""A diff of TensorFlow Lite models sees every edit, and no index."""

import zipfile

import pytest
from support import rows
from tflite_models import chain, control_flow, detector, recurrent, schema

import pyanalyzer


@pytest.fixture
def diff(tmp_path):
    def compare(old, new):
        return pyanalyzer.load(old.save(tmp_path / "old.tflite")).diff(new.save(tmp_path / "new.tflite"))

    return compare


def differences(result):
    return [(change.old, each.what) for change in result.changes for each in change.differences]


def operators_of(model, kind):
    operators = [operator for graph in model.table.subgraphs for operator in graph.operators]
    return [each for each in operators if isinstance(each.builtinOptions, kind)]


def with_reversed_subgraphs(model):
    graphs = model.table.subgraphs
    graphs[1:] = graphs[:0:-1]
    for operator in operators_of(model, schema.IfOptionsT | schema.WhileOptionsT):
        options = vars(operator.builtinOptions)
        options.update({name: len(graphs) - index for name, index in options.items()})
    return model


@pytest.mark.parametrize("shares_loop", [pytest.param(False, marks=pytest.mark.slow), True])
def test_the_index_of_a_subgraph_is_no_change_but_its_role_is(diff, shares_loop):
    old, new = (control_flow(shares_loop=shares_loop) for _ in range(2))
    assert diff(old, with_reversed_subgraphs(new)).is_changed is False
    options = operators_of(new, schema.WhileOptionsT)[-1].builtinOptions
    options.condSubgraphIndex, options.bodySubgraphIndex = (
        options.bodySubgraphIndex,
        options.condSubgraphIndex,
    )
    assert diff(old, new).is_changed


def test_a_variable_has_no_content_to_miss(diff):
    assert diff(recurrent(), recurrent()).is_changed is False


def tensor(model, name):
    return next(each for each in model.main.table.tensors if each.name == name)


def rescale(model):
    tensor(model, "stem/weights").quantization.scale[-1] *= 2


def open_the_batch(model):
    tensor(model, "image").shapeSignature = [-1, 96, 96, 3]


def raise_a_version(model):
    model.table.operatorCodes[-1].version = 3


def rename_in_the_signature(model):
    model.table.signatureDefs[0].inputs[0].name = "pixels"


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (rescale, ("stem/weights", "value_quantization")),
        (
            lambda model: model.with_metadata("TFLITE_METADATA", b"mean"),
            ("model", "metadata TFLITE_METADATA"),
        ),
        pytest.param(open_the_batch, ("image", "shape_signature"), marks=pytest.mark.slow),
        pytest.param(raise_a_version, ("scores", "operator version"), marks=pytest.mark.slow),
        pytest.param(rename_in_the_signature, ("image", "signature_value"), marks=pytest.mark.slow),
    ],
)
def test_an_edit_shows_once(diff, edit, expected):
    edited = detector()
    edit(edited)
    assert differences(diff(detector(), edited)) == [expected]


@pytest.mark.slow
def test_metadata_about_the_converter_is_no_change_and_a_packed_file_is(diff, tmp_path):
    assert diff(chain(), chain().with_metadata("min_runtime_version", b"2.1")).is_changed is False
    with zipfile.ZipFile(tmp_path / "new.tflite", "a") as archive:
        archive.writestr("labels.txt", "cat")
    result = pyanalyzer.load(tmp_path / "old.tflite").diff(tmp_path / "new.tflite")
    assert differences(result) == [("model", "packed file labels.txt")]


@pytest.mark.slow
def test_a_plan_is_compared_with_its_offsets_and_its_order(diff):
    assert differences(diff(chain(), chain().with_plan(x=0))) == [("model", "offline plan")]
    assert diff(chain().with_plan(x=0), chain().with_plan(x=0)).is_changed is False
    assert diff(chain().with_plan(x=0), chain().with_plan(x=1024)).types
    reordered = chain()
    operators = reordered.main.table.operators
    operators[:2] = operators[1::-1]
    assert diff(chain(), reordered).is_changed is False
    assert diff(chain().with_plan(x=0), reordered.with_plan(x=0)).types


def test_the_arithmetic_of_convolutions(tmp_path):
    graph = pyanalyzer.load(detector().save(tmp_path / "detector.tflite"))
    counts = dict(rows(graph, "node_arithmetic"))
    assert counts["stem"] == 48 * 48 * 8 * (3 * 3 * 3)
    assert counts["filtered"] == 24 * 24 * 16 * (3 * 3)
    assert counts["scores"] == 24 * 24 * 8


@pytest.mark.parametrize("written", ["Conv2D", "CONV2D", "CONV_2DD"])
def test_a_misspelt_operator_gets_a_suggestion(tmp_path, written):
    graph = pyanalyzer.load(chain().save(tmp_path / "chain.tflite"))
    with pytest.warns(UserWarning, match="did you mean 'CONV_2D'"):
        graph.query(f'node_op(N, "{written}")')


def test_a_weight_in_another_file_has_a_size_and_is_not_compared(diff, tmp_path):
    model = chain()
    weight = tensor(model, "weight")
    weight.buffer, weight.externalBuffer = 0, 1
    assert diff(model, model).is_changed is None
    assert ("weight", 64) in rows(pyanalyzer.load(tmp_path / "old.tflite"), "weight_bytes")
