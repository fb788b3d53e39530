"""Why no pattern fits at a node: the rule that gets furthest, and the condition that stops it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pyanalyzer.datalog.explain.refuting import MOST_FOLLOWED, refute
from pyanalyzer.datalog.explain.steps import Absence, Miss, Proof, Test
from pyanalyzer.engines.solving import Solver
from pyanalyzer.patterns.candidates import Matcher
from pyanalyzer.patterns.compiling import Compiled
from pyanalyzer.reasoner import Reasoner
from pyanalyzer.rulebook import NODE


def nearest_miss(matcher: Matcher, node: int) -> str:
    # The steps of an attempt have more columns than Soufflé takes.
    reasoner = replace(matcher.reasoner, solver=Solver("clingo", matcher.reasoner.solver.limits))
    name = matcher.model.names(NODE)[node]
    op = next(op for each, op in matcher.model.rows("node_op") if each == node)
    attempts = list(_attempts(matcher, reasoner, node, op))
    for start in range(0, len(attempts), MOST_FOLLOWED):
        refute(reasoner.subject, [absence for *_, absence in attempts[start : start + MOST_FOLLOWED]], 1)
    misses = [(miss, compiled, label) for compiled, label, each in attempts for miss in each.misses or ()]
    if not misses:
        return f"{name} runs {op}, which no pattern requires."
    miss, compiled, label = max(
        misses, key=lambda each: (len(each[0].met) / len(each[0].rule.body), len(each[0].met))
    )
    return (
        f"The nearest attempt takes {name} for {label} of {compiled.pattern.name}. It meets "
        f"{len(miss.met)} of {len(miss.rule.body)} conditions, and fails at {miss.failed_text}\n"
        f"{_cause(reasoner, miss)}"
    )


def _attempts(
    matcher: Matcher, reasoner: Reasoner, node: int, op: str
) -> Iterator[tuple[Compiled, str, Absence]]:
    for compiled in matcher.compilation.spellings:
        width = len(reasoner.program.relations[compiled.relation].columns)
        for column, each in enumerate(compiled.nodes):
            if each.op == op:
                row = tuple(node if index == column else None for index in range(width))
                yield compiled, each.label, Absence(reasoner.subject.wording, (compiled.relation, row))


def _cause(reasoner: Reasoner, miss: Miss) -> str:
    failed = miss.failed
    if isinstance(failed, Test | Proof):
        return f"But {failed.words}" if isinstance(failed, Proof) else f"{failed.text} is false."
    relation, row = failed.fact
    lines = [f"Needed: {failed.words or failed.text}"]
    # What stands in the place of the last column shows what is there instead.
    if relation == "holds_constant":
        relation = "value_content"
    if relation in ("node_op", "attribute", "value_content", "node_input") and None not in row:
        rows = reasoner.derive(relation)[relation]
        found = [Absence(failed.wording, (relation, each)).words for each in rows if each[:-1] == row[:-1]]
        lines += [f"Found: {words}" for words in found]
    return "\n".join(lines)
