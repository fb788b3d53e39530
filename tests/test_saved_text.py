"""Files as people save them, or damage them: the same result, or one line that names the cause."""

import shutil
from pathlib import Path

import pytest
from support import EXAMPLE

import pyanalyzer
from pyanalyzer.batch.config import Config
from pyanalyzer.errors import InputError
from pyanalyzer.formats.facts.folder import read_manifest
from pyanalyzer.memory.plans import read_plan
from pyanalyzer.rulebook import load_rules
from pyanalyzer.ruletests.cases import read_cases

pytestmark = pytest.mark.usefixtures("in_tmp")

READERS = {
    "plan.json": read_plan,
    "manifest.json": lambda path: read_manifest(path.parent),
    "run.json": lambda path: pyanalyzer.open_run(path.parent),
    "zoo.toml": lambda path: Config(path, {}).options("a.onnx"),
    "case.toml": lambda path: [case.expect for case in read_cases([path], load_rules)],
}


def read(name, text):
    Path(name).write_bytes(text.encode())
    return READERS[name](Path(name))


@pytest.mark.parametrize("name", [name for name in READERS if name.endswith((".json", ".toml"))])
def test_absurd_documents_are_refused(name):
    start = "x = " * name.endswith(".toml")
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
        load_rules(paths=["0.dl"])


def test_a_loop_of_links_is_no_rule_file():
    Path("loop.dl").symlink_to("loop.dl")
    with pytest.raises(InputError, match=r"cannot read loop\.dl"):
        load_rules(paths=["loop.dl"])


def test_a_bad_setting_is_named_with_its_file_and_what_it_takes():
    with pytest.raises(InputError, match=r"zoo\.toml: time_limit at the top .* takes a number"):
        read("zoo.toml", 'time_limit = "1.5"')
    with pytest.raises(InputError, match=r"zoo\.toml: .* memory limit"):
        read("zoo.toml", "max_memory = 1")


def test_a_damaged_run_is_named_and_can_be_mended():
    def batch():
        return pyanalyzer.run_batch(EXAMPLE, "run", analyses="liveness", jobs=1)

    batch()
    (rows,) = Path("run/relations/dead_node").glob("classifier*")
    for path in (rows, Path("run/summary.parquet")):
        path.write_bytes(path.read_bytes()[:100])
        with pytest.raises(InputError, match=f"{path} is damaged"):
            pyanalyzer.open_run("run").query("dead_node")
    shutil.rmtree(rows.parent)
    with pytest.raises(InputError, match="has lost dead_node"):
        pyanalyzer.open_run("run")
    rows.parent.touch()
    with pytest.raises(InputError, match=r"cannot write a run to .*dead_node"):
        batch()
    rows.parent.unlink()
    assert len(batch()["dead_node"]) == 4
