"""Files as people save them, or damage them: the same result, or one line that names the cause."""

import random
import re
import shutil
from pathlib import Path

import pytest
from support import EXAMPLE

import pyanalyzer
from pyanalyzer.analyses.memory.plan_files import read_plan
from pyanalyzer.batch.config import Config
from pyanalyzer.core.rulebook import load_rules
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.errors import InputError
from pyanalyzer.formats.tables.buffers import read_buffers
from pyanalyzer.graph import state_of
from pyanalyzer.ruletests.cases import read_cases

pytestmark = pytest.mark.usefixtures("in_tmp")

RULES = """.type Weight <: number
.decl wanted(op: symbol, weight: Weight)
.input wanted
.decl hot(node: Node, score: number)
hot(N, W * 2 + C) :- node_op(N, Op), wanted(Op, W), (W > 1; match("S.*", Op)), C = count : { node(_) }.
"""
FOLDER = {
    "manifest.json": '{"format": 1,\n"operators": "onnx"}\n',
    "node_op.facts": "scale\tMul\nspare\tNeg\n",
    "node_input.facts": "node\tslot\tvalue\nscale\t0\tx\nspare\t0\tx\n",
    "node_output.facts": "scale\t0\ts\n",
    "model_input.facts": "x\n",
    "model_output.facts": "value\ns\n",
    "my.dl": RULES,
    "wanted.facts": "Mul\t2\nNeg\t1\n",
}
SAMPLES = FOLDER | {
    "buffers.csv": "id,lower,upper,size\na,0,3,4096\nb,2,9,1024\n",
    "plan.csv": "name,offset,size\na,0,4096\nb,0x1000,\n",
    "plan.json": '{"format": 1, "order": [0],\n"tensors": [{"name": "a", "offset": 0, "space": "main"}]}\n',
    "schedule.csv": "node,stream\na,0\nb,-1\n",
    "zoo.toml": 'time_limit = 1.5\nschedule = "any"\n[models."*.onnx"]\nshapes = { x = [1, 3] }\n',
    "case.toml": '[given]\nnode_op = [["a", "Neg"]]\n[expect]\ndead_node = ["a"]\n',
}


def read_folder(path):
    for name in FOLDER.keys() - {path.name}:
        Path(name).write_text(FOLDER[name])
    reasoner = state_of(pyanalyzer.load(".", rules=["my.dl"], engine="clingo")).reasoner
    return [reasoner.ask(name).rows for name in ("hot", "node_input", "model_output")]


def planned(path):
    return [tensor[1:] for tensor in read_plan(path).tensors]


READERS = dict.fromkeys(FOLDER, read_folder) | {
    "buffers.csv": lambda path: list(read_buffers(path)),
    "plan.csv": planned,
    "plan.json": planned,
    "schedule.csv": lambda path: [row[1:] for row in Schedule.of(path).listed],
    "run.json": lambda path: pyanalyzer.open_run(path.parent),
    "zoo.toml": lambda path: Config(path, {}).options("a.onnx"),
    "case.toml": lambda path: [case.expect for case in read_cases([path], load_rules)],
}
PIECES = [
    *("", "0", "-1", "1.5", "nan", "null", "true", "[]", "{}", '""', '"a\\nb"', '"', "\0", "\t", "\n", "²"),
    *("_", "X", "(", ";", "!", "^", "/*", "count", "min(X)", "9" * 19, "9" * 5000, "[" * 2000),
]


def mutants(text, number):
    chance, words = random.Random(0), re.findall(r'"[^"]*"|\w+|\s+|.', text)
    for _ in range(number):
        changed = list(words)
        changed[chance.randrange(len(words))] = chance.choice(chance.choice([PIECES, words]))
        yield "".join(changed)


def refusal(work, *arguments):
    """Return the one line that `work` is refused with, or None if it succeeds."""
    try:
        work(*arguments)
    except InputError as error:
        assert "\n" not in str(error), arguments
        return str(error)
    return None


def read(name, text):
    Path(name).write_bytes(text.encode())
    return READERS[name](Path(name))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mark_line_ends_and_blank_lines_change_nothing(name):
    text = SAMPLES[name]
    for variant in ("\ufeff" + text.replace("\n", "\r\n"), "\n" + text.replace("\n", "\n  \n"), text[:-1]):
        assert read(name, variant) == read(name, text)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutated_file_is_read_or_refused(name):
    assert read(name, SAMPLES[name]) is not None  # or a reader that refused everything would pass
    refusals = [refusal(read, name, text) for text in mutants(SAMPLES[name], 20 if name in FOLDER else 60)]
    assert any(refusals)


@pytest.mark.parametrize(
    "goal", ['node_input(N, I, _), node_op(N, Op), I + 1 > 1, !contains("z", Op)', 'dead_node("aux_head")']
)
def test_a_mutated_goal_is_answered_or_refused(goal):
    graph = pyanalyzer.load(EXAMPLE, engine="clingo")
    assert len(graph.query(goal)) and graph.why('dead_node("aux_head")')
    query_refusals = []
    for text in mutants(goal, 60):
        query_refusals.append(refusal(graph.query, text))
        refusal(graph.why, text)
    assert any(query_refusals)


def test_a_header_says_where_the_columns_of_facts_are():
    name, moved = "node_input.facts", "Value\tnote\tslot\tnode\nx\tfirst\t0\tscale\nx\t\t0\tspare\n"
    assert read(name, moved) == read(name, SAMPLES[name])
    with pytest.raises(InputError, match="facts:4: the header has 4 fields"):
        read(name, moved + "x\t1\tscale\n")


def test_a_title_is_not_taken_for_a_node():
    with pytest.raises(InputError, match="'My graph' has no operator"):
        read("node_op.facts", "My graph\t\n" + SAMPLES["node_op.facts"])


def test_a_null_space_is_the_main_one():
    assert read("plan.json", SAMPLES["plan.json"].replace('"main"', "null")) == [("a", 0, None, "main")]


@pytest.mark.parametrize("name", [name for name in READERS if name.endswith((".json", ".toml"))])
def test_absurd_documents_are_refused(name):
    start = "x = " if name.endswith(".toml") else ""
    with pytest.raises(InputError, match=f"{name} is nested more than 100 deep"):
        read(name, start + "[" * 100_000)
    with pytest.raises(InputError, match=f"{name} holds a number of more than 64 bits"):
        read(name, start + "9" * 5000)


def test_toml_that_parses_is_held_to_the_same_limits():
    with pytest.raises(InputError, match="nested more than"):
        read("case.toml", "a." * 200 + "a = 1")
    with pytest.raises(InputError, match="more than 64 bits"):
        read("zoo.toml", "time_limit = 0x" + "f" * 400)


@pytest.mark.parametrize("name", [r"a\u0000b", r"a\nb", "a" * 300], ids=["nul", "newline", "long"])
def test_an_impossible_path_is_named_on_one_line(name):
    with pytest.raises(InputError, match=r"^zoo.toml: cannot read .*\Z"):
        read("zoo.toml", f'schedule = "{name}"')


def test_a_case_with_an_unknown_profile_is_named():
    with pytest.raises(InputError, match=r"case\.toml, case 1: unknown profile"):
        read("case.toml", 'profile = "gee"\n[expect]\nnode = []')


def test_includes_nest_only_so_deep():
    for number in range(102):
        Path(f"{number}.dl").write_text(f'.include "{number + 1}.dl"')
    with pytest.raises(InputError, match=r"100\.dl:1: includes are nested more than 100 deep"):
        load_rules("onnx", paths=["0.dl"])


def test_a_loop_of_links_is_no_rule_file():
    Path("loop.dl").symlink_to("loop.dl")
    with pytest.raises(InputError, match=r"cannot read loop\.dl"):
        load_rules("onnx", paths=["loop.dl"])


def test_a_bad_setting_is_named_with_its_file_and_what_it_takes():
    with pytest.raises(InputError, match=r"zoo\.toml: time_limit at the top .* takes a number"):
        read("zoo.toml", 'time_limit = "1.5"')
    with pytest.raises(InputError, match=r"zoo\.toml: .* memory limit"):
        read("zoo.toml", "max_memory = 1")


@pytest.mark.slow
def test_a_damaged_run_is_named_and_can_be_mended():
    def batch():
        return pyanalyzer.run_batch(EXAMPLE, "run", analyses="liveness", jobs=1)

    batch()
    (rows,) = Path("run/relations/dead_node").glob("classifier*")
    for path in (rows, Path("run/summary.parquet")):
        path.write_bytes(path.read_bytes()[:100])
        with pytest.raises(InputError, match=f"{path} is damaged"):
            pyanalyzer.open_run("run").query("dead_node")
    rows.unlink()
    with pytest.raises(InputError, match="has lost or gained files of dead_node"):
        pyanalyzer.open_run("run")
    shutil.rmtree(rows.parent)
    rows.parent.touch()
    with pytest.raises(InputError, match=r"cannot write a run to .*dead_node"):
        batch()
    rows.parent.unlink()
    assert len(batch()["dead_node"]) == 4


def test_a_name_from_a_manifest_stays_on_one_line():
    assert refusal(read, "manifest.json", r'{"format": 1, "relations": {"a\nb": []}}')
