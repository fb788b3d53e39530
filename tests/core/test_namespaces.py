"""A user's rules and the built-in ones never capture each other's names."""

import re
import shutil
from collections import Counter

import pytest
from support import EXAMPLE, ROOT, model, rows

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.core.rulebook import load_rules
from pyanalyzer.engines.export import export_program


def written(path, text):
    path.write_text(text)
    return path


@pytest.fixture(scope="module")
def later_release(tmp_path_factory):
    """The built-in rules with one more helper, on which liveness depends."""
    home = tmp_path_factory.mktemp("later")
    for folder in ("facts", "logic"):
        shutil.copytree(ROOT / folder, home / folder)
    written(
        home / "logic" / "later.dl",
        ".decl hot(node: Node)\n// [hot.mine]\nhot(N) :- live_node(N).\nlive_node(N) :- hot(N).",
    )
    return home


def test_a_second_declaration_shows_both_ways_out(tmp_path):
    mine = written(tmp_path / "mine.dl", ".decl origin(value: Value)\norigin(V) :- model_input(V).")
    with pytest.raises(
        InputError, match=r"mine.dl:1: origin is already declared at logic/.*another name.*`.override origin`"
    ):
        pyanalyzer.load(EXAMPLE, rules=mine)


def test_two_files_of_a_user_do_not_replace_each_other_in_silence(tmp_path):
    for name in "ab":
        written(tmp_path / f"{name}.dl", f'.decl mine(x: symbol) mine("{name}").')
    with pytest.raises(InputError, match=r"b.dl:1: mine is already declared at .*a.dl:1"):
        pyanalyzer.load(EXAMPLE, rules=tmp_path)


@pytest.mark.parametrize("declaration", ["", ".decl dead_node(node: Node)"])
def test_override_drops_the_earlier_rules(tmp_path, declaration):
    mine = written(tmp_path / "mine.dl", f'{declaration}\n.override dead_node\ndead_node("head").')
    assert rows(pyanalyzer.load(EXAMPLE, rules=mine), "dead_node") == {"head"}


def test_a_misspelt_override_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no earlier file declares dead_nod .did you mean 'dead_node'"):
        pyanalyzer.load(EXAMPLE, rules=written(tmp_path / "mine.dl", ".override dead_nod\n"))


def test_a_later_helper_gives_way(tmp_path, later_release, engine):
    written(tmp_path / "hot.facts", "aux_head\tfast\n")
    written(
        tmp_path / "a.dl",
        '.decl hot(node: Node, why: symbol) .input hot\n// [hot.mine]\nhot(N, "first") :- node_name(N, "encoder").',
    )
    written(tmp_path / "b.dl", ".decl warm(node: Node)\nwarm(N) :- hot(N, _).")
    graph = pyanalyzer.load(EXAMPLE, rules=[later_release, tmp_path], engine=engine)
    assert rows(graph, "hot") == {("aux_head", "fast"), ("encoder", "first")}
    assert rows(graph, "hot(N, _)") == rows(graph, "warm") == {"aux_head", "encoder"}
    assert "a.hot.mine" in str(graph.why('hot("encoder", _)'))
    assert rows(graph, "dead_node") == rows(pyanalyzer.load(EXAMPLE), "dead_node")
    assert 'filename="hot.csv"' in export_program(
        load_rules("onnx", paths=[later_release, tmp_path]), ["hot"]
    )


def test_a_later_helper_can_be_overridden(tmp_path, later_release):
    mine = written(tmp_path / "mine.dl", ".override hot\nhot(N) :- node(N).")
    assert not rows(pyanalyzer.load(EXAMPLE, rules=[later_release, mine]), "dead_node")


def test_a_helper_of_the_pattern_library_gives_way(tmp_path):
    mine = written(tmp_path / "mine.dl", ".decl same_shape(node: Node) same_shape(N) :- node(N).")
    proto = model("g (float[2] x) => (float[2] y) <int64[1] s = {2}> { r = Reshape(x, s)  y = Exp(r) }")
    matches = pyanalyzer.load(proto, rules=mine).match("noop_reshape")
    assert len(matches) == 1
    assert list(matches.query("same_shape").columns) == ["node"]


def test_one_id_twice_in_a_file_is_refused(tmp_path):
    mine = written(
        tmp_path / "mine.dl", ".decl p(n: Node)\n// [p.a]\np(N) :- node(N).\n// [p.a]\np(N) :- dead_node(N)."
    )
    with pytest.raises(InputError, match=r"mine.dl:5: the rule at .*mine.dl:3 has the id \[p.a\] already"):
        pyanalyzer.load(EXAMPLE, rules=mine)


def test_rules_without_ids_are_numbered_across_files(tmp_path):
    written(tmp_path / "a.dl", ".decl p(n: Node)\n// [p.2]\np(N) :- node(N). p(N) :- dead_node(N).")
    written(tmp_path / "b.dl", "p(N) :- live_node(N).")
    assert [rule.id for rule in load_rules("onnx", paths=[tmp_path]).rules if rule.head.relation == "p"] == [
        "p.2",
        "p.1",
        "p.3",
    ]


def test_the_built_in_ids_are_unique():
    files = [*ROOT.glob("logic/**/*.dl"), *ROOT.glob("facts/**/*.dl")]
    ids = Counter(
        id for file in files for id in re.findall(r"^// \[([\w.-]+)\]", file.read_text(), re.MULTILINE)
    )
    assert len(ids) > 400
    assert [id for id, number in ids.items() if number > 1] == []


def test_facts_refuse_a_rewrite(tmp_path):
    proto = model(
        "g (float[2,2] x, float[2,2] w, float[2] b) => (float[2,2] y) { m = MatMul(x, w)  y = Add(m, b) }"
    )
    pyanalyzer.load(proto).save_facts(tmp_path / "facts")
    with pytest.raises(InputError, match="rewrite the model"):
        pyanalyzer.load(tmp_path / "facts").rewrite("matmul_add", outline=True)
