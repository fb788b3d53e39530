"""The recursive components of a program, against their definition."""

import random

import pytest

from pyanalyzer.datalog.parser import parse_program
from pyanalyzer.datalog.strata import dependencies, reachable, recursive_components


@pytest.mark.parametrize("seed", range(20))
def test_a_component_holds_the_relations_that_reach_each_other(seed):
    generator = random.Random(seed)
    # Only r0 to r7 get rules, so r8 and r9 stand for inputs.
    text = "\n".join(f"r{generator.randrange(8)}(X) :- r{generator.randrange(10)}(X)." for _ in range(14))
    rules = parse_program(text, "random.dl")
    uses = dependencies(rules)
    below = {name: reachable(uses, used) for name, used in uses.items()}
    expected = {name: {other for other in below[name] if name in below.get(other, ())} for name in uses}
    assert recursive_components(rules) == expected
