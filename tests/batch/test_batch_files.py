"""A batch run replaces and removes only files that it wrote, and never one of its inputs."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import chain, model
from warm_workers import warm_workers  # noqa: F401

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.batch import runner, worker_pool


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A zoo with a plain model, one with external weights and a fact folder; and its run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("finished"))
        Path("zoo").mkdir()
        onnx.save(chain(2, dead_ends=True), "zoo/plain.onnx")
        heavy = model("g (float[600] x) => (float[600] y) { y = Add(x, w) }")
        heavy.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(600, np.float32), "w"))
        onnx.save(heavy, "zoo/heavy.onnx", save_as_external_data=True, location="heavy.bin")
        pyanalyzer.load("zoo/plain.onnx").save_facts("zoo/tables")
        batch(write="pruned")
    return folder


@pytest.fixture(autouse=True)
def copy_of_run(finished, in_tmp):
    shutil.copytree(finished, in_tmp, dirs_exist_ok=True)


def batch(paths="zoo", output="run", **options):
    return pyanalyzer.run_batch(paths, output, jobs=1, **{"analyses": "liveness", **options})


def written(name):
    (path,) = Path("run/models/pruned").glob(f"*/{name}")
    return path


def snapshot():
    """Every file of the run but its ledger, which any command may update."""
    files = (path for path in Path("run").rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not path.name.startswith(".ledger")}


def test_a_users_files_stay_anywhere_in_the_run():
    ours = snapshot()
    shutil.copytree("run/relations/dead_node", "run/relations/dead_node_old")
    shutil.copytree("run/models/pruned", "run/models/rewritten")
    Path("run/.staging").mkdir()
    for folder in [Path("run"), *filter(Path.is_dir, Path("run").rglob("*"))]:
        for name in ("notes.parquet", ".pyanalyzer-settings"):
            (folder / name).write_text("mine")
    mine = {path: data for path, data in snapshot().items() if path not in ours}
    assert len(pyanalyzer.open_run("run")["dead_node"]) == 4
    onnx.save(chain(3, dead_ends=True), "zoo/plain.onnx")
    assert list(batch(write="pruned").summary["status"]) == ["ok"] * 3
    batch("zoo/plain.onnx", analyses=(), relations="node_op")
    left = snapshot()
    assert mine.items() <= left.items()
    assert {path.name for path in left.keys() & ours.keys()} == {".lock", "run.json", "summary.parquet"}


def test_a_written_model_that_was_edited_is_the_users():
    (edited := written("plain.onnx")).write_text("edited")
    onnx.save(chain(3), "zoo/plain.onnx")
    run = batch("zoo/plain.onnx", write="pruned")
    assert "is in the way" in run.summary["error"][0] and run["dead_node"].empty
    assert edited.read_text() == "edited"
    edited.rename("elsewhere")
    assert batch("zoo/plain.onnx", write="pruned").summary["pruned_nodes"][0] == 3


def test_a_lost_side_file_is_written_again():
    written("*.data").unlink()
    batch("zoo/heavy.onnx", write="pruned")
    assert (
        onnx.load(written("heavy.onnx")).graph.initializer[0].raw_data == np.ones(600, np.float32).tobytes()
    )


def test_a_run_without_its_ledger_starts_afresh():
    names = snapshot().keys()
    Path("run/.ledger.sqlite").unlink()
    assert list(batch(write="pruned").summary["status"]) == ["ok"] * 3
    assert snapshot().keys() == names


def linked(link, target):
    Path(link).unlink(missing_ok=True)
    Path(link).symlink_to(Path(target).absolute())
    return link


def rule_that_reads(path):
    Path("my.dl").write_text(f'.decl listed(x: symbol)\n.input listed(filename="{path}")')
    return "my.dl"


def with_weights_at(path):
    linked("zoo/heavy.bin", path)
    onnx.save(onnx.load("zoo/heavy.onnx", load_external_data=False), "zoo/new.onnx")
    return "zoo/new.onnx"


def with_table_at(path):
    linked("zoo/tables/node_op.facts", path)
    return "zoo/tables"


def text_at(path):
    Path(path).write_text("")
    return path


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: {"paths": linked("link.onnx", written("plain.onnx"))},
        lambda: {"paths": with_table_at(written("tables/node_op.facts"))},
        lambda: {"paths": with_weights_at(written("*.data"))},
        lambda: {"patterns": written("heavy.onnx").parent},
        lambda: {"schedule": written("tables/node_stream.facts")},
        lambda: {"rules": rule_that_reads(written("tables/op_pure.facts"))},
        lambda: {"rules": text_at("run/models/my.dl")},
        lambda: {"config": text_at("run/relations/my.toml")},
        lambda: {"functions": [text_at("run/models/my.py")]},
    ],
    ids=[
        "model",
        "table",
        "weights",
        "pattern",
        "schedule",
        "table of a rule",
        "rules",
        "config",
        "functions",
    ],
)
def test_an_input_among_the_results_is_refused_and_nothing_changes(arguments):
    arguments, before = arguments(), snapshot()
    with pytest.raises(InputError, match=r"among the results|would remove it"):
        batch(**arguments)
    assert snapshot() == before


def test_inputs_beside_the_results_are_used():
    Path("run/my.toml").write_text("keep_going = true")
    Path("run/my.dl").write_text('.decl negation(node: Node)\nnegation(N) :- node_op(N, "Neg").')
    assert len(batch("zoo/plain.onnx", config="run/my.toml", rules="run/my.dl")["negation"]) == 2


def test_a_folder_with_only_a_hidden_file_is_no_run():
    Path("other").mkdir()
    Path("other/.pyanalyzer-settings").write_text("mine")
    with pytest.raises(InputError, match="not a batch run"):
        batch(output="other")
    assert Path("other/.pyanalyzer-settings").exists()


@pytest.mark.parametrize(
    ("seen", "cause"),
    [
        (lambda task: replace(task, path=Path("zoo/heavy.onnx").absolute()), "sees other files"),
        (
            lambda task: replace(task, job=replace(task.job, rules=[str(Path("b.dl").absolute())])),
            "other rules",
        ),
    ],
)
def test_a_worker_that_sees_other_files_gives_no_rows(monkeypatch, seen, cause):
    Path("a.dl").write_text("")
    Path("b.dl").write_text('live_node(N) :- node_op(N, "Abs").')
    monkeypatch.setattr(runner, "run_task", lambda task: worker_pool.run_task(seen(task)))
    run = batch("zoo/plain.onnx", "new", rules="a.dl")
    assert cause in run.summary["error"][0] and run["dead_node"].empty
