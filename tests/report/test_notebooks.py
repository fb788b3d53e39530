"""What a notebook needs: objects that show themselves, rules as text, and models of onnx_ir."""

import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import EXAMPLE, chain, model, rows, run

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.engines.solver import Solver

NAME = "</pre><img src=x onerror='alert(1)'>$a$"
CASTS = '.decl cast(node: Node)\ncast(N) :- node_op(N, "Cast").'


class Html(HTMLParser):
    """The tags of some HTML with their attributes, and its text."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text = {}, ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] = dict(attributes)

    def handle_data(self, data):
        self.text += data


def with_odd_name():
    proto = chain(1)
    proto.graph.node[0].name = proto.graph.node[0].output[0] = proto.graph.output[0].name = NAME
    return pyanalyzer.load(proto)


@pytest.mark.parametrize(
    "make",
    [
        lambda graph: graph,
        lambda graph: graph.plan(),
        lambda graph: graph.why("live_node(_)"),
        lambda graph: graph.diff(chain(2)),
    ],
)
def test_a_display_shows_names_as_text_and_brings_no_script_or_style(make):
    html = Html(make(with_odd_name())._repr_html_())
    assert NAME in html.text
    assert html.tags.keys().isdisjoint(["img", "script", "style"])


def test_a_page_is_shown_in_a_frame_that_cannot_reach_the_notebook():
    page = with_odd_name().report(patterns=())
    assert Html(page._repr_html_()).tags.keys() == {"iframe"}
    frame = Html(page._repr_html_()).tags["iframe"]
    assert frame["srcdoc"].endswith(page.html.partition("<head>")[2]) and frame["sandbox"] == "allow-scripts"


def test_showing_a_graph_runs_no_rules_and_infers_nothing(monkeypatch):
    graph = pyanalyzer.load(EXAMPLE)
    monkeypatch.delattr(Solver, "solve")
    monkeypatch.delattr("pyanalyzer.analyses.shapes.provider.Inference.rows")
    assert "14 nodes" in graph._repr_html_()


def test_rules_can_be_text_beside_files(in_tmp):
    Path("casts (old).dl").write_text(CASTS)
    first = '.decl first(node: Node) first(N) :- cast(N), node_input(N, 0, V), value_name(V, "logits").'
    for rules in ([CASTS, first], ["casts (old).dl", first], f'.include "casts (old).dl"\n{first}'):
        assert rows(pyanalyzer.load(EXAMPLE, rules=rules), "first") == {"to_half"}
    assert "<rules>:2" in str(pyanalyzer.load(EXAMPLE, rules=CASTS + " " * 5000).why("cast(_)"))


def test_other_text_or_an_edited_include_gives_other_rows(in_tmp):
    for op, nodes in (("Cast", {"to_half", "to_float"}), ("Relu", {"activation"})):
        Path("inner.dl").write_text(CASTS.replace("Cast", op))
        for rules in (CASTS.replace("Cast", op), '.include "inner.dl"'):
            assert rows(pyanalyzer.load(EXAMPLE, rules=rules), "cast") == nodes


@pytest.mark.slow
def test_a_batch_run_is_redone_when_the_text_changes(in_tmp):
    for op, count in (("Cast", 2), ("Relu", 1)):
        result = pyanalyzer.run_batch(EXAMPLE, "run", rules=CASTS.replace("Cast", op), jobs=1)
        assert len(result["cast"]) == count


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("polcy.dl", "cannot read polcy.dl: No such file"),
        ("my rules (2)/policy(1).dl", "cannot read my rules"),
        ("../rules", "cannot read ../rules"),
        ('op_pure("X")', "<rules>:1:12: unexpected end"),
        (".decl a(n: Node)\na(N) :- node(N), nod(N).", "<rules>:2:18: unknown relation nod"),
        ([CASTS, "cast(N) :- node(N) node(N)."], "<rules2>:1:20: unexpected 'node'"),
        ('.include "absent.dl"', "<rules>:1:10: cannot find the included file absent.dl"),
    ],
)
def test_a_mistake_in_rules_is_named_with_its_place(rules, message, in_tmp):
    with pytest.raises(InputError) as error:
        pyanalyzer.load(EXAMPLE, rules=rules)
    assert message in str(error.value)


@pytest.fixture
def external_model(tmp_path):
    proto = model("g (float[300] x) => (float[300] y) { y = Add(x, w) dead = Neg(x) }")
    proto.graph.initializer.append(numpy_helper.from_array(np.arange(300, dtype=np.float32), "w"))
    (tmp_path / "source").mkdir()
    onnx.save(proto, tmp_path / "source" / "m.onnx", save_as_external_data=True, location="m.data")
    return tmp_path / "source" / "m.onnx"


@pytest.mark.parametrize("folder", ["source", "."])
def test_an_ir_model_keeps_its_external_weights(external_model, folder, tmp_path, monkeypatch):
    onnx_ir = pytest.importorskip("onnx_ir")
    monkeypatch.chdir(tmp_path / folder)
    graph = pyanalyzer.load(onnx_ir.load(external_model.relative_to(Path.cwd())))
    monkeypatch.chdir(tmp_path)
    assert graph.to_onnx().ByteSize() < 300 * 4
    assert graph.diff(external_model).is_changed is False
    graph.prune().save("pruned.onnx")
    assert run("pruned.onnx", x=np.zeros(300, np.float32))[0].tolist() == list(range(300))
    with pytest.raises(InputError, match="in use"):
        graph.save("source/m.data")


def test_an_ir_model_with_weights_in_two_folders_is_refused(external_model, tmp_path):
    onnx_ir = pytest.importorskip("onnx_ir")
    loaded = onnx_ir.load(external_model)
    tensor = onnx_ir.ExternalTensor(
        "m.data", 0, 4, onnx_ir.DataType.FLOAT, shape=onnx_ir.Shape([1]), name="k", base_dir=tmp_path
    )
    loaded.graph.register_initializer(onnx_ir.Value(name="k", const_value=tensor))
    with pytest.raises(InputError, match="several folders"):
        pyanalyzer.load(loaded)


@pytest.mark.slow
def test_onnx_ir_is_imported_only_for_its_models():
    program = f"import sys, pyanalyzer; pyanalyzer.load({str(EXAMPLE)!r}).analyze(); sys.exit('onnx_ir' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
