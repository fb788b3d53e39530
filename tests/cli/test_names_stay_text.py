"""Hostile names from a model do nothing where they are shown. Pages and C headers have their own tests."""

import csv
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import onnx
import pytest
from support import cli, model

import pyanalyzer
from pyanalyzer.core.csv_files import read_sheet, write_sheet
from pyanalyzer.datalog.strings import quote

HOSTILE = '=1+1 \x1b[31m\x9b31m\x07\u202e [bold]x[/] ``` <b>&amp;\\N"). evil(1). //\\'
ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")
GRAPH = """g (float[64] x) => (float[64] y) {
    first = Exp(x)  same = Identity(first)  gate = Sigmoid(same)  act = Mul(same, gate)
    y = Add(act, first)  spare = Neg(x) }"""


def named(name):
    return HOSTILE + name


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, proto = tmp_path_factory.mktemp("names"), model(GRAPH)
    for node in proto.graph.node:
        for names in (node.input, node.output):
            names[:] = [name if name in "xy" else named(name) for name in names]
    onnx.save(proto, folder / "m.onnx")
    graph = pyanalyzer.load(proto)
    plan = graph.plan().data
    plan["tensors"] = [each | {"offset": 0} for each in plan["tensors"]]
    (folder / "bad.json").write_text(json.dumps(plan))
    proto.graph.node[0].op_type, proto.graph.node[0].domain = HOSTILE, "vendor"
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    onnx.save(proto, folder / "odd.onnx")
    (folder / f"{HOSTILE.replace('/', '')}.onnx").write_text("no model")
    (folder / "my.dl").write_text('live_node(N) :- node_op(N, "Neg").')
    (folder / "names.txt").write_text(HOSTILE + "\n")
    (folder / "show.dl").write_text('.decl a(x: symbol) .input a(filename="names.txt") .output a')
    return folder


DEAD = f"dead_node({quote(named('spare'))})"
AUDIT = ["audit", "my.dl", "default", "m.onnx", "-j", "1"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["analyze", "odd.onnx"],
        ["analyze", "odd.onnx", "--json"],
        ["infer", "odd.onnx"],
        ["plan", "odd.onnx"],
        ["plan", "m.onnx"],
        ["plan", "m.onnx", "-o", "p.json", "--json"],
        ["check", "m.onnx", "--plan", "bad.json"],
        ["reuse", "m.onnx", named("gate"), named("first")],
        ["query", "m.onnx", "node"],
        ["query", "m.onnx", "node", "--json"],
        ["query", "m.onnx", "node", "--format", "csv"],
        ["why", "m.onnx", DEAD],
        ["prune", "m.onnx", "--dry-run"],
        ["match", "m.onnx", "all"],
        ["match", "m.onnx", "silu", "--why-not", named("first")],
        ["rewrite", "m.onnx", "all", "--dry-run", "--full"],
        pytest.param(["batch", "=*.onnx", "-o", "run", "-j", "1"], marks=pytest.mark.slow),
        ["rules", "run", "show.dl", "-D", "-"],
        pytest.param(AUDIT, marks=pytest.mark.slow),
    ],
    ids=lambda arguments: " ".join(each for each in arguments if len(each) < 20),
)
def test_on_a_terminal(folder, arguments):
    done = cli(*arguments, cwd=folder, on_terminal=True)
    output = done.stdout + done.stderr
    assert "[bold]x[" in output and not ACTIVE.search(output) and "Traceback" not in output


def test_json_and_csv_keep_the_name_and_hold_no_formula(folder):
    assert json.loads(cli("query", "m.onnx", "dead_node", "--json", cwd=folder).stdout) == [
        {"node": named("spare")}
    ]
    sheet = cli("query", "m.onnx", "dead_node", "--format", "csv", cwd=folder).stdout
    assert list(csv.reader(sheet.splitlines())) == [["node"], ["'" + named("spare")]]


@pytest.mark.parametrize("name", ["a;=1", "a\t@b;-c", "'=1", 'a;"=1', "a-b;c", "x\n+y"])
def test_no_delimiter_starts_a_formula_and_the_name_reads_back(tmp_path, name):
    with (tmp_path / "names.csv").open("w", newline="") as file:
        write_sheet(["name", "size"], [[name, 1]], file)
    assert not re.search(r'[,;\t\n]"*[-=+@]', (tmp_path / "names.csv").read_text())
    assert [row["name"] for _, row in read_sheet(tmp_path / "names.csv", ["name", "size"], 2, 2)] == [name]


def test_a_line_break_in_a_name_forges_no_line():
    proto, forged = model(GRAPH), "\nThe plan is valid"
    for node in proto.graph.node:
        for names in (node.input, node.output):
            names[:] = [name if name in "xy" else name + forged for name in names]
    graph = pyanalyzer.load(proto)
    plan = graph.plan().data
    plan["tensors"] = [each | {"offset": 0} for each in plan["tensors"]]
    texts = [
        graph.check(plan).reason,
        graph.can_reuse(f"gate{forged}", f"first{forged}").reason,
        graph.match("silu").why_not(f"gate{forged}"),
        graph.match("silu").why_not(f"spare{forged}"),
    ]
    assert all("The plan is valid" in text and forged not in text for text in texts)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_in_dot(folder):
    explanation = pyanalyzer.load(folder / "m.onnx").why(DEAD)
    drawing = ElementTree.fromstring(
        subprocess.check_output(["dot", "-Tsvg"], input=explanation.dot().encode())
    )
    first_label = next(drawing.iter("{http://www.w3.org/2000/svg}text")).text
    assert "<b>&amp;" in first_label and explanation.text().startswith(first_label)


@pytest.mark.slow
def test_in_markdown(folder):
    text = cli(*AUDIT, "--format", "markdown", cwd=folder).stdout
    prose = re.sub(r"(?ms)^(`{3,})text\n.*?^\1$", "", text)
    assert "[bold]" in text and "[bold]" not in prose and "````text" in text


def test_in_the_rule_that_is_offered_for_an_unknown_operator(in_tmp):
    proto = model("g (float[1] x) => (float[1] y) { y = Neg(x)  spare = vendor.Odd(x) }")
    proto.graph.node[1].op_type = ACTIVE.sub("", HOSTILE)
    onnx.save(proto, "m.onnx")
    (in_tmp / "pure.dl").write_text(re.search("if it has none: (.*)", cli("analyze", "m.onnx").stdout)[1])
    assert pyanalyzer.load(proto, rules="pure.dl").prune().changes.nodes == ["spare"]


def test_in_the_rules_of_a_pattern(folder, engine):
    pattern = model("p (x) => (y) { inner = Exp(x)  y = Neg(inner) }")
    first, second = pattern.graph.node
    first.op_type, first.domain, first.name = HOSTILE, "vendor", HOSTILE + "\n"
    first.output[0] = second.input[0] = HOSTILE + "\n*/ evil(2)."
    second.op_type = "Identity"
    found = pyanalyzer.load(folder / "odd.onnx", engine=engine).match(pattern)
    assert [each.root for each in (*found, *found.blocked)] == [named("same")]
