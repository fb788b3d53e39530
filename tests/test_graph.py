"""What all methods of a graph have in common."""

import re
from inspect import signature

import numpy as np
import pytest
from support import EXAMPLE, ROOT, chain

import pyanalyzer
from pyanalyzer import InputError


def test_a_graph_shows_just_what_the_reference_lists():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    table = re.search(r"^\| Method \| Returns \|\n(?:\|.*\n)+", reference, re.MULTILINE)[0]
    first_column = " ".join(line.split("|")[1] for line in table.splitlines())
    methods = set(re.findall(r"`(\w+)\(", first_column))
    properties = {"changes", "fitting", "rewrites", "simplifications", "plan_note"}
    assert all(f"`{name}`" in table for name in properties)
    assert {
        name for name in dir(pyanalyzer.load(chain(1))) if not name.startswith("_")
    } == methods | properties


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"v0": 2}}, "shapes must give a list of sizes for v0"),
        ({"bounds": {"v0": 1.5}}, "the size of v0 must be a whole number"),
        ({"dims": [1]}, "takes a dict by name or None as dims"),
    ],
)
def test_a_bad_size_is_named(options, message):
    with pytest.raises(InputError, match=message):
        pyanalyzer.load(chain(1), **options)


def test_an_argument_of_the_wrong_type_is_an_input_error(in_tmp):
    graph = pyanalyzer.load(chain(3))
    calls = {
        pyanalyzer.load: {"source": chain(3)},
        graph.query: {"goal": "node"},
        graph.why: {"atom": 'live_node("n0")'},
        graph.report: {},
        graph.prune: {},
        graph.can_reuse: {"value": "v2", "other": "v1"},
        graph.check: {},
        graph.plan: {},
        graph.reordered: {},
        graph.reordered_with_plan: {},
        graph.match: {"pattern": "identity"},
        graph.rewrite: {"pattern": "identity"},
        graph.with_op: {"node": "n0", "op": "Abs"},
        graph.save: {},
        graph.save_facts: {},
        graph.report().save: {},
        graph.plan().save: {},
        graph.match("identity").why_not: {},
        graph.match("identity").query: {},
        pyanalyzer.open_run: {},
    }
    for function, others in calls.items():
        for name in signature(function).parameters:
            for wrong in (object(), [3], {3: 3}):
                with pytest.raises(InputError):
                    function(**others | {name: wrong})
    with pytest.raises(InputError, match=r"query\(\) takes a string as goal, not None"):
        graph.query(None)
    with pytest.raises(InputError, match="takes a path or a list of them as paths"):
        pyanalyzer.run_batch(3, "run")
    with pytest.raises(InputError, match="takes a path as old"):
        pyanalyzer.audit_rules(None, "default")
    with pytest.raises(InputError, match=r"saved as \.onnx"):
        graph.save("m.pt2")
    with pytest.raises(InputError, match=r"prune\(\) or rewrite\(\)"):
        graph.verify()


def test_numpy_numbers_and_iterators_are_arguments_too():
    assert (
        pyanalyzer.load(EXAMPLE, dims={"batch": np.int64(1)}).plan(alignment=np.int64(8), time_limit=0).fits
    )
    assert pyanalyzer.load(chain(3), shapes={"v0": np.array([2])}).prune(iter(["v2"])).changes.nodes == ["n2"]
