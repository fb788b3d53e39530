"""Fact folders, plans and runs that release 0.1.0 wrote still open whole, and give the right answers."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import EXAMPLE, GE_EXAMPLE, ROOT, rows

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.graph import state_of

SAMPLES = ROOT / "tests" / "samples" / "format1"
DEAD = {"aux_head", "aux_softmax", "gate/then_branch/squared", "gate/else_branch/negated"}


@pytest.mark.parametrize("name", ["onnx_facts", "ge_facts"])
def test_every_row_of_a_fact_folder_is_read(name):
    model = state_of(pyanalyzer.load(SAMPLES / name)).reasoner.model
    stored = {path.stem: set(path.read_text().splitlines()) for path in (SAMPLES / name).glob("*.facts")}
    assert stored.keys() == json.loads((SAMPLES / name / "manifest.json").read_text())["relations"].keys()
    for relation, lines in stored.items():
        if lines:
            assert {"\t".join(map(str, row)) or "()" for row in model.rows(relation)} == lines, relation


def test_the_answers_from_onnx_facts():
    graph = pyanalyzer.load(SAMPLES / "onnx_facts")
    assert rows(graph, "dead_node") == DEAD
    assert not rows(graph.prune(), "dead_node")
    assert graph.shapes().set_index("value")["bytes"]["half"] == 64 * 2 * 2
    # Four float32[64,3] are in use at once: embedding, gated, and both values of a branch.
    assert graph.plan().arena_bytes == 4 * 64 * 3 * 4
    assert not graph.can_reuse("logits", "embedding")


def test_the_answers_from_ge_facts():
    graph = pyanalyzer.load(SAMPLES / "ge_facts")
    details = graph.check().details
    assert [(each["later"], each["earlier"]) for each in details["clashes"]] == [("late:0", "hidden:0")]
    assert (details["tensors"], details["faults"]) == (7, [])
    assert graph.can_reuse("sum:0", "hidden:0") and not graph.can_reuse("late:0", "hidden:0")
    assert graph.plan().arena_bytes == 5 * 512


def test_memory_type_0_in_ge_facts_hides_no_clash(tmp_path):
    folder = shutil.copytree(SAMPLES / "ge_facts", tmp_path / "facts")
    for path in (folder / "placement.facts", folder / "reservation.facts"):
        path.write_text(path.read_text().replace("5\tmain", "5\ttype 0"))  # the value 5 is late:0
        assert "type 0" in path.read_text()
    assert [each["later"] for each in pyanalyzer.load(folder).check().details["clashes"]] == ["late:0"]


@pytest.mark.parametrize(("source", "dims"), [(EXAMPLE, {"batch": 64}), (SAMPLES / "onnx_facts", {})])
def test_a_json_plan_is_checked_whole(source, dims):
    graph = pyanalyzer.load(source, dims=dims)
    assert graph.check(SAMPLES / "plan.json").reason == "The plan is valid: 13 tensors in 3,072 bytes."
    plan = json.loads((SAMPLES / "plan.json").read_text())
    assert not graph.check(plan | {"in_place": []})
    assert not graph.check(plan | {"arena_bytes": 3008})


def test_a_csv_plan_is_checked_whole():
    graph = pyanalyzer.load(SAMPLES / "plan.csv")
    assert graph.check().reason == "The plan is valid: 8 tensors in 3,072 bytes."
    assert not graph.check(capacity=3071)


def test_a_fact_folder_is_replaced_unless_it_was_edited(tmp_path):
    graph = pyanalyzer.load(EXAMPLE)
    for name in ("plain", "edited"):
        for path in shutil.copytree(SAMPLES / "onnx_facts", tmp_path / name).iterdir():
            os.utime(path, (0, 0))  # a checkout has lost the order in which they were written
    graph.save_facts(tmp_path / "plain")
    assert "batch" in (tmp_path / "plain" / "value_shape.facts").read_text()
    (tmp_path / "edited" / "op_has_effect.facts").write_text("Softmax\n")
    with pytest.raises(InputError, match="op_has_effect"):
        graph.save_facts(tmp_path / "edited")


def test_a_run_is_read_whole():
    run = pyanalyzer.open_run(SAMPLES / "run")
    assert run.summary[["model", "status", "dead_nodes", "arena_bytes"]].values.tolist() == [
        ["zoo/classifier.onnxtxt", "ok", 4, 3072],
        ["zoo/two_streams.txt", "ok", 0, 2560],
    ]
    assert set(run["dead_node"]["node"]) == DEAD
    counts = {name: len(run[name]) for name in run.relations}
    per_value = dict.fromkeys(["value_dtype", "value_shape", "value_bytes"], 22 + 7)
    assert counts == {"dead_node": 4, "planned_tensor": 13 + 7, **per_value}
    assert run.query('value_dtype(V, "float16"), value_bytes(V, B)').values.tolist() == [
        ["zoo/classifier.onnxtxt", "half", 256]
    ]
    assert not rows(pyanalyzer.load(run.path / run.summary["pruned"][0]), "dead_node")


def files_in(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.slow
def test_a_run_resumes_and_removes_only_what_the_release_wrote(in_tmp, is_finished):
    shutil.copytree(SAMPLES / "run", "run")
    if not is_finished:
        Path("run/run.json").write_text('{"kind": "pyanalyzer run", "format": 1, "finished": false}')
    shutil.copytree("run/relations/value_bytes", "run/relations/value_bytes_old")
    for folder in list(Path("run/models/pruned").iterdir()):
        (folder / "notes.md").write_text("mine")
    mine = files_in("run") - files_in(SAMPLES / "run")
    shutil.copytree(GE_EXAMPLE.parent, "zoo")
    for name in ("run", "fresh"):
        run = pyanalyzer.run_batch(
            "zoo/classifier.onnxtxt", name, analyses="liveness", write="pruned", jobs=1
        )
        assert set(run["dead_node"]["node"]) == DEAD
    assert files_in("run") == files_in("fresh") | mine
