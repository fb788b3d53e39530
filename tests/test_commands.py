"""What all commands, and all methods of a graph, have in common."""

from inspect import signature

import numpy as np
import pytest
from support import EXAMPLE, chain

import pyanalyzer
from pyanalyzer import InputError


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
        graph.match: {"pattern": "identity"},
        graph.rewrite: {"pattern": "identity"},
        graph.with_op: {"node": "n0", "op": "Abs"},
        graph.save: {},
        graph.save_facts: {},
        graph.report().save: {},
    }
    for function, others in calls.items():
        for name in signature(function).parameters:
            for wrong in (object(), [3], {3: 3}):
                with pytest.raises(InputError):
                    function(**others | {name: wrong})
    with pytest.raises(InputError, match=r"query\(\) takes a string as goal, not None"):
        graph.query(None)
    with pytest.raises(InputError, match=r"prune\(\) or rewrite\(\)"):
        graph.verify()


def test_numpy_numbers_and_iterators_are_arguments_too():
    assert (
        pyanalyzer.load(EXAMPLE, dims={"batch": np.int64(1)}).plan(alignment=np.int64(8), time_limit=0).fits
    )
    assert pyanalyzer.load(chain(3), shapes={"v0": np.array([2])}).prune(iter(["v2"])).changes.nodes == ["n2"]
