"""Search for a graph on which one set of rules has a row in a `violation_*` relation."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pyanalyzer.audit.examples import Example
from pyanalyzer.audit.findings import ModelChange, RowChange, Search
from pyanalyzer.audit.searching import Searcher, violations
from pyanalyzer.engines.limits import Limits
from pyanalyzer.errors import EngineError
from pyanalyzer.graph import load
from pyanalyzer.rulebook import home_of, load_rules


def break_invariants(
    nodes: int, operators: str, profile: str, rules: Sequence[Path], seconds: float, output: Path | None
) -> Search:
    paths = [*rules, home_of(rules) / "logic" / "invariants"]
    program = load_rules(operators, profile, paths)
    names = [name for name in program.relations if name.startswith("violation_")]
    outcome = Searcher(nodes, Limits(seconds)).find(violations(operators, program, names))
    search = Search("violation", operators, outcome.bounds, outcome.cleared, outcome.stopped)
    if outcome.tables is None:
        return search
    example = Example(operators, outcome.tables)
    reasoner = load(example.model, rules=paths, profile=profile, engine="clingo").reasoner
    found = {name: rows for name in names if (rows := reasoner.ask(name).rows)}
    search.graph = list(example.lines())
    if not found:
        raise EngineError(
            f"running the rules does not confirm the graph that was found: {'; '.join(search.graph)}"
        )
    search.change = ModelChange(
        "the graph",
        [RowChange(name, "has", len(rows), rows, (), True, False) for name, rows in found.items()],
    )
    if output is not None:
        search.saved_in = str(output)
        example.save(output, "The invariants hold.", profile, dict.fromkeys(found, ()))
    return search
