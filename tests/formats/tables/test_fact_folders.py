"""Fact folders: written for Soufflé and pandas, and read as users write them."""

import json
import subprocess

import pandas as pd
import pytest
from support import EXAMPLE, chain, cli, rows

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.engines import souffle_engine
from pyanalyzer.graph import state_of

OWN = {
    "node_op": [("load", "Neg"), ("bump", "Add"), ("spare", "Neg")],
    "node_input": [("load", 0, "x"), ("bump", 0, "value"), ("spare", 0, "x")],
    "node_output": [("load", 0, "value"), ("bump", 0, "b"), ("spare", 0, "s")],
    "model_input": [("x",)],
    "model_output": [("value",), ("b",)],
}
ODD_NAMES = ['a"b', "tab\there", "line\nbreak\r", "back\\slash", "图", " ", "=1+1", "0"]


def write(folder, tables, line=lambda cells: "\t".join(cells) + "\n", start=""):
    folder.mkdir()
    for name, table in tables.items():
        text = start + "".join(line(list(map(str, row))) for row in table)
        (folder / f"{name}.facts").write_bytes(text.encode())
    return folder


def test_odd_names_survive_the_folder_pandas_and_both_engines(engine, tmp_path):
    proto = chain(len(ODD_NAMES))
    for node, name in zip(proto.graph.node, ODD_NAMES, strict=True):
        node.name = name
    pyanalyzer.load(proto).save_facts(tmp_path / "f")
    columns = json.loads((tmp_path / "f" / "manifest.json").read_text())["relations"]["node_name"]
    assert list(pd.read_csv(tmp_path / "f" / "node_name.facts", sep="\t", names=columns)["name"]) == ODD_NAMES
    graph = pyanalyzer.load(tmp_path / "f", engine=engine)
    assert list(graph.query('live_node(N), node_name(N, S), T = cat(S, "")')["T"]) == ODD_NAMES


@pytest.mark.slow
def test_plain_souffle_gives_our_rows_from_the_export(souffle, in_tmp):
    (in_tmp / "my.dl").write_text(
        '.decl after(count: Node)\nafter(N) :- reaches("head", N), !contains("to_", N).'
    )
    assert cli("facts", EXAMPLE, "-o", "f").returncode == 0
    assert cli("rules", "export", "--rules", "my.dl", "-o", "flat.dl").returncode == 0
    (in_tmp / "out").mkdir()
    subprocess.run(
        [souffle_engine.executable(), "--no-preprocessor", "-F", "f", "-D", "out", "flat.dl"], check=True
    )
    subprocess.run([souffle_engine.executable(), "--no-preprocessor", "-F", "f", "f/schema.dl"], check=True)
    graph = pyanalyzer.load(EXAMPLE, rules="my.dl")
    assert (in_tmp / "out" / "after.csv").read_text() == "softmax\n"
    for path in (in_tmp / "out").iterdir():
        ours = {"\t".join(map(str, row)) or "()" for row in state_of(graph).reasoner.ask(path.stem).rows}
        assert set(path.read_text().splitlines()) == ours, path.stem


def test_the_export_refuses_what_a_fact_folder_cannot_answer():
    result = cli("rules", "export", "folded_value")
    assert result.returncode == 2 and "no fact folder holds" in result.stderr


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"start": "\ufeff", "line": lambda cells: "\t".join(cells) + "\r\n\r\n"},
        {"line": lambda cells: "\t".join(cells).replace("Neg", "Neg ") + "\n  \n"},
        {"line": lambda cells: "\t".join(f'"{cell}"' for cell in cells) + "\n"},
    ],
)
def test_a_folder_of_names_as_people_save_it(tmp_path, style):
    graph = pyanalyzer.load(write(tmp_path / "f", OWN, **style))
    assert rows(graph, "dead_node") == {"spare"} and rows(graph, "model_output") == {"value", "b"}


def test_data_frames_and_their_files_with_headers(tmp_path):
    frames = {
        name: pyanalyzer.load(EXAMPLE).prune(keep="embedding").query(name) for name in (*OWN, "initializer")
    }
    frames["node_input"] = frames["node_input"][["value", "slot", "node"]].astype({"slot": float})
    assert rows(pyanalyzer.load(frames), "live_node") == {"encoder", "bias", "activation"}
    frames["node_input"] = frames["node_input"][["node", "slot", "value"]].astype({"slot": int})
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.facts", sep="\t", index=False)
    assert rows(pyanalyzer.load(tmp_path), "model_output") == {"embedding"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"node_input": [("load", "first", "x")]},
            r"node_input.facts:1: the slot 'first' is not a whole number",
        ),
        ({"node_input": [("load,0,x",)]}, "expected 3 fields .* is the delimiter a tab"),
        ({"node_input": [("load", 0, "ghost")]}, "'ghost' has no producer"),
        ({"node_input": [("lod", 0, "x")]}, "'lod' has no row in node_op"),
        ({"node_input": [("load", 0, "x"), ("load", 0, "s")]}, "2 rows for position 0"),
        ({"model_input": [("x",), ("b",)]}, "'b' has more than one producer"),
        ({"control_edge": [("bump", "load")]}, "cycle"),
        ({"control_edges": [("load", "bump")]}, "call it control_edge.facts"),
        ({"subgraph": [("load", "body", "g")], "node_scope": [("load", "g")]}, "inside itself"),
    ],
)
def test_bad_facts(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        pyanalyzer.load(write(tmp_path / "f", OWN | change))


def test_a_newer_or_incomplete_folder_is_refused(tmp_path):
    pyanalyzer.load(EXAMPLE).save_facts(tmp_path)
    (tmp_path / "node_input.facts").unlink()
    with pytest.raises(InputError, match=r"no node_input\.facts"):
        pyanalyzer.load(tmp_path)
    (tmp_path / "manifest.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="format 2"):
        pyanalyzer.load(tmp_path)


def test_only_our_own_folder_is_replaced(tmp_path):
    graph = pyanalyzer.load(EXAMPLE)
    for _ in range(2):
        graph.save_facts(tmp_path / "f")
    (tmp_path / "f" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"holds notes\.txt"):
        graph.save_facts(tmp_path / "f")
    assert [path.name for path in tmp_path.iterdir()] == ["f"]


def add_note_to_manifest(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"note": "mine"}, indent=1) + "\n")


def make_table_a_folder(folder):
    (folder / "op_pure.facts").unlink()
    write(folder / "op_pure.facts", OWN)


@pytest.mark.parametrize(
    "edit",
    [
        lambda folder: (folder / "op_has_effect.facts").write_text("Softmax\n"),
        lambda folder: (folder / "schema.dl").write_text("// mine"),
        lambda folder: (folder / ".hidden").write_text("mine"),
        add_note_to_manifest,
        make_table_a_folder,
    ],
)
def test_an_export_that_was_edited_is_not_replaced(tmp_path, edit):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    graph = pyanalyzer.load(chain(1))
    graph.save_facts(tmp_path / "f")
    edit(tmp_path / "f")
    before = contents()
    with pytest.raises(InputError, match="did not write or which has changed"):
        graph.save_facts(tmp_path / "f")
    assert contents() == before


def test_a_typed_folder_with_a_manifest_is_not_replaced(tmp_path):
    folder = write(tmp_path / "f", OWN)
    manifest = {"format": 1, "operators": "onnx", "relations": {name: [] for name in OWN}}
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")
    with pytest.raises(InputError, match="did not write"):
        pyanalyzer.load(folder).prune().save(folder)
    assert rows(pyanalyzer.load(folder), "dead_node") == {"spare"}


def test_columns_that_are_named_ambiguously_are_refused(tmp_path):
    swapped = pd.DataFrame([(op, node) for node, op in OWN["node_op"]], columns=["op", "name"])
    with pytest.raises(InputError, match="column op out of place"):
        pyanalyzer.load(OWN | {"node_op": swapped})
    twice = [("node", "op", "op"), *((node, "Abs", op) for node, op in OWN["node_op"])]
    with pytest.raises(InputError, match="names a column twice"):
        pyanalyzer.load(write(tmp_path / "f", OWN | {"node_op": twice}))
