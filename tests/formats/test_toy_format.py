"""A format that is defined here and nowhere else works with the analyses.

A .toy file has one line per node, as in `b = add x a`. Every value is four floats, the input is
called `x`, and the last line gives the output.
"""

import json

import pytest
from support import cli, rows

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.core import rulebook
from pyanalyzer.core.edits import RemoveNodes, of_kind
from pyanalyzer.core.format import Format
from pyanalyzer.core.model import Model
from pyanalyzer.formats.registry import FORMATS

PROGRAM = """a = neg x
unused = neg a
logged = print a
b = add x a
y = neg b
"""
OPERATORS = 'op_pure("neg"). op_pure("add"). op_has_effect("print").\n'


class ToyModel(Model):
    format_name = operators = "toy"
    description = "a toy program"
    supported_edits = (RemoveNodes,)

    def __init__(self, lines):
        self.lines = lines
        statements = [line.split() for line in lines]
        nodes = [name for name, *_ in statements]
        values = ["x", *nodes]
        self._names = {"Node": nodes, "Value": values, "Graph": []}
        self._tables = {
            "model_input": [(0,)],
            "model_output": [(len(nodes),)],
            "value_dtype": [(value, "float32") for value in range(len(values))],
            "value_shape": [(value, "4") for value in range(len(values))],
            "node_op": [],
            "node_input": [],
            "node_output": [],
        }
        for node, (name, _, op, *inputs) in enumerate(statements):
            self._tables["node_op"].append((node, op))
            self._tables["node_input"] += [(node, slot, values.index(x)) for slot, x in enumerate(inputs)]
            self._tables["node_output"].append((node, 0, values.index(name)))

    def table(self, relation):
        return self._tables.get(relation, ())

    def count(self, kind):
        return len(self._names[kind])

    def names(self, kind):
        return self._names[kind]

    def apply_edits(self, edits):
        removed = {node for edit in of_kind(edits, RemoveNodes) for node in edit.nodes}
        return ToyModel([line for node, line in enumerate(self.lines) if node not in removed])

    def save(self, path):
        path.write_text("".join(f"{line}\n" for line in self.lines))
        return []


class ToyFormat(Format):
    name = "toy"
    title = "the toy format"
    suffixes = (".toy",)

    def __init__(self, tables):
        self.tables = tables

    def open(self, source):
        return ToyModel(source.read_text().splitlines())


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A toy program's file. The format is registered only while this module's tests run."""
    folder = tmp_path_factory.mktemp("toy")
    (folder / "tables").mkdir()
    (folder / "tables" / "operators.dl").write_text(OPERATORS)
    (folder / "program.toy").write_text(PROGRAM)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FORMATS, "_formats", dict(FORMATS._formats))
        patch.setattr(rulebook, "_external_tables", dict(rulebook._external_tables))
        FORMATS.register(ToyFormat(folder / "tables"))
        yield folder / "program.toy"
    rulebook.operator_tables.cache_clear()
    assert "toy" not in [*rulebook.operator_tables(), *(each.name for each in FORMATS)]


def test_its_own_tables_decide_what_is_dead(path):
    graph = pyanalyzer.load(path)
    assert rows(graph, "dead_node") == {"unused"}
    assert '"print" has an effect' in str(graph.why('live_node("logged")'))


def test_it_is_analysed(path):
    done = cli("analyze", path, "--json")
    assert done.returncode == 0 and json.loads(done.stdout) == pyanalyzer.load(path).analyze()
    assert "a toy program" in cli("analyze", path).stdout


def test_it_is_pruned_and_saved(path, tmp_path):
    assert cli("prune", path, "-o", tmp_path / "pruned.toy").returncode == 0
    assert (tmp_path / "pruned.toy").read_text() == PROGRAM.replace("unused = neg a\n", "")
    with pytest.raises(InputError, match="names another format"):
        pyanalyzer.load(path).save(tmp_path / "program.onnx")


def test_it_is_planned_and_checked(path):
    graph = pyanalyzer.load(path)
    plan = graph.plan().data
    assert {tensor["name"]: tensor["bytes"] for tensor in plan["tensors"]}["a"] == 16
    assert graph.check(plan)
    assert not graph.check({**plan, "tensors": [{**tensor, "offset": 0} for tensor in plan["tensors"]]})


@pytest.mark.parametrize(
    ("edit", "action"),
    [
        (lambda graph: graph.with_op("a", "add"), "change the operator of a node"),
        (lambda graph: graph.prune(keep="b"), "change the outputs"),
        (lambda graph: graph.rewrite("all"), "replace nodes"),
    ],
)
def test_an_edit_that_it_does_not_support_is_refused(path, edit, action):
    with pytest.raises(InputError, match=f"cannot {action} in a toy program"):
        edit(pyanalyzer.load(path))
