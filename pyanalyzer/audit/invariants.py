"""Search for a graph on which one set of rules has a row in a `violation_*` relation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit.examples import Example
from pyanalyzer.audit.findings import ModelChange, RowChange, SearchReport
from pyanalyzer.audit.risk import INVARIANT_PREFIX
from pyanalyzer.audit.search import Searcher
from pyanalyzer.audit.search_space import GOAL, SearchQuestion, SearchSpace, with_sizes
from pyanalyzer.audit.side_comparison import INVARIANTS
from pyanalyzer.core.rulebook import home_of, load_rules
from pyanalyzer.datalog.printer import show
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import Atom, Constant, Relation, Rule, Wildcard, atoms, positive_atoms
from pyanalyzer.engines.limits import Limits
from pyanalyzer.errors import EngineError, LimitError
from pyanalyzer.graph import load, state_of


def break_invariants(
    nodes: int, operators: str, profile: str, rules: Sequence[Path], seconds: float, output: Path | None
) -> SearchReport:
    """Look for the smallest graph that breaks an invariant. If there is none, say what was not exercised."""
    paths = [*rules, home_of(rules) / INVARIANTS]
    program = with_sizes(load_rules(operators, profile, paths))
    names = [name for name in program.relations if name.startswith(INVARIANT_PREFIX)]
    added = program.relations.keys() - load_rules(operators, profile).relations.keys()
    # The invariants' own relations are the violations, and the helpers that are there only for those.
    helpers_of = {name: program.uses.get(name, set()) & added for name in {*names, *added}}
    own = reachable(helpers_of, names)
    invariant_rules = [rule for rule in program.rules if rule.head.relation in own and not rule.is_fact]
    space = SearchSpace(operators, [program], focus=invariant_rules)
    searcher = Searcher(nodes, Limits(seconds))
    goals = [
        Rule(Atom(GOAL, ()), (Atom(name, (Wildcard(),) * len(program.relations[name].columns)),))
        for name in names
    ]
    outcome = searcher.find(SearchQuestion(space, program.extended([Relation(GOAL, ())], goals)))
    search = SearchReport("violation", operators, outcome.bounds, outcome.cleared, outcome.stopped)
    if outcome.stopped:
        return search
    if outcome.tables is None:
        try:
            search.unexercised = _unexercised(searcher, space, program, invariant_rules)
        except LimitError as error:
            search.stopped = str(error)
        return search
    # An ordinary run on the graph confirms the violation, and gives its rows.
    example = Example(operators, outcome.tables)
    reasoner = state_of(load(example.model, rules=paths, profile=profile, engine="clingo")).reasoner
    found = {name: rows for name in names if (rows := reasoner.ask(name).rows)}
    search.graph = list(example.lines())
    if not found:
        raise EngineError(
            f"running the rules does not confirm the graph that was found: {'; '.join(search.graph)}"
        )
    search.change = ModelChange(
        "the graph",
        [
            RowChange(
                relation=name,
                columns=[column.name for column in program.relations[name].columns],
                meaning=program.relations[name].doc,
                direction="has",
                count=len(rows),
                rows=rows,
                edits=(),
                is_risky=True,
            )
            for name, rows in found.items()
        ],
    )
    if output is not None:
        search.saved_in = str(output)
        example.save(output, "The invariants hold.", profile, dict.fromkeys(found, ()))
    return search


def _unexercised(
    searcher: Searcher, space: SearchSpace, program: Program, rules: Sequence[Rule]
) -> list[str]:
    """List the conditions of the invariants' `rules` that no graph meets, and those about sizes.

    A rule with such a condition cannot fire in the search, whether its invariant holds or not.
    """
    own = {rule.head.relation for rule in rules}
    probes: dict[str, list[Rule]] = {}
    for rule in rules:
        in_aggregates = [atom for atom in atoms([*rule.body, *rule.head.args]) if atom not in rule.body]
        for atom in (*positive_atoms(rule.body), *in_aggregates):
            if atom.relation not in own:
                cells = tuple(cell if isinstance(cell, Constant) else Wildcard() for cell in atom.args)
                condition = Atom(atom.relation, cells)
                probes[show(condition)] = [replace(rule, body=(condition,))]
    about_sizes = {name for rule in rules for name in rule.uses if name in ANALYSES.size_inputs}
    return sorted(about_sizes | (probes.keys() - searcher.satisfiable(space, program, probes)))
