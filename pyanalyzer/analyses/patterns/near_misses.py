"""Explain why no pattern fits at a node: find the rule that gets furthest, and what stops it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pyanalyzer.analyses.patterns.candidates import Matcher
from pyanalyzer.analyses.patterns.compiler import Compiled
from pyanalyzer.core.pattern import PatternConstant
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.explain.questions import Extension, Subject
from pyanalyzer.datalog.explain.refutations import MOST_FOLLOWED, refute
from pyanalyzer.datalog.explain.steps import Absence, Miss, Proof, Test
from pyanalyzer.datalog.syntax import Atom, variables
from pyanalyzer.engines.solver import Solver
from pyanalyzer.util.messages import paragraph

_WIRING = ("node_op", "node_input", "node_output", "operands")
"""The relations that say which nodes there are and how they are connected."""
_WIRING_ONLY = "#wired "
"""The prefix of the copies of the patterns' relations that ask only for the wiring."""
_WITH_ONE_LAST_CELL = ("node_op", "attribute", "value_content", "node_input")
"""The relations in which the other columns decide the last one."""


class _Anchor(NamedTuple):
    """An attempt to take the node in question for the pattern's node `label`, at `column` of its relation."""

    compiled: Compiled
    label: str
    column: int


def nearest_miss(matcher: Matcher, node: int) -> str:
    """Describe the attempt to match at a node that meets the largest share of its conditions."""
    # The steps of an attempt have more columns than Soufflé takes.
    reasoner = replace(matcher.reasoner, solver=Solver("clingo", matcher.reasoner.solver.limits))
    name, op = matcher.model.names(NODE)[node], _last_cell(reasoner, "node_op", node)
    attempts = []
    for compiled in matcher.compilation.spellings:
        for column, pattern_node in enumerate(compiled.nodes):
            if pattern_node.op == op:
                attempts.append(_Anchor(compiled, pattern_node.label, column))
    misses = _misses(reasoner.subject, _best_wired(reasoner.subject, attempts, node), node)
    if not misses:
        message = f"{name} runs {op}, which no pattern requires."
        if _may_feed_a_match(matcher, op):
            message += " Ask about a node that reads it."
        return paragraph([message])
    attempt = max(misses, key=lambda each: len(misses[each].met) / len(misses[each].rule.body))
    compiled, label, miss = attempt.compiled, attempt.label, misses[attempt]
    return paragraph(
        [
            f"The nearest attempt takes {name} for {label} of {compiled.pattern.name}. It meets "
            f"{len(miss.met)} of {len(miss.rule.body)} conditions, and fails at {miss.failed_text}",
            *_cause(reasoner, compiled, miss),
        ]
    )


def _may_feed_a_match(matcher: Matcher, op: str) -> bool:
    """Say whether a node of `op` could be a constant or an optional node of a match."""
    if (op,) in matcher.reasoner.program.facts.get("op_constant", ()):
        return True
    return any(node.op == op for each in matcher.compilation.spellings for node in each.spelling.nodes)


def _best_wired(subject: Subject, attempts: Sequence[_Anchor], node: int) -> list[_Anchor]:
    """Keep the attempts in which the most nodes fit, whatever their constants, attributes and conditions."""
    extension = Extension()
    rules = {rule.head.relation: rule for rule in subject.program.rules}
    for compiled in dict.fromkeys(attempt.compiled for attempt in attempts):
        rule = rules[compiled.relation]
        wiring = {*_WIRING, *compiled.optional_relations.values()}
        atoms = [literal for literal in rule.body if isinstance(literal, Atom)]
        # Negations are tried last, so those leave a miss for a pattern that is wired in full.
        body = [atom for atom in atoms if atom.negated or atom.relation in wiring]
        nodes = list(variables(rule.head.args[: len(compiled.nodes)]))
        extension.record(_WIRING_ONLY + compiled.relation, rule, nodes, body)
    program = subject.program.extended(extension.relations.values(), extension.rules)
    wired = replace(subject, program=program, wording=replace(subject.wording, program=program))
    fitting_nodes = {
        attempt: miss.met_relations.count("node_op")
        for attempt, miss in _misses(wired, attempts, node, prefix=_WIRING_ONLY).items()
    }
    most = max(fitting_nodes.values(), default=0)
    return [attempt for attempt, count in fitting_nodes.items() if count == most]


def _misses(
    subject: Subject, attempts: Sequence[_Anchor], node: int, prefix: str = ""
) -> dict[_Anchor, Miss]:
    """Find where each attempt fails. A spelling has one rule, so an attempt has at most one miss."""
    absences = []
    for attempt in attempts:
        relation = subject.program.relations[prefix + attempt.compiled.relation]
        row: list[int | None] = [None] * len(relation.columns)
        row[attempt.column] = node
        absences.append(Absence(subject.wording, (relation.name, tuple(row))))
    for start in range(0, len(absences), MOST_FOLLOWED):
        refute(subject, absences[start : start + MOST_FOLLOWED], 1)
    pairs = zip(attempts, absences, strict=True)
    return {attempt: absence.misses[0] for attempt, absence in pairs if absence.misses}


def _last_cell(reasoner: Reasoner, relation: str, *others: object) -> Any:
    """Return the last cell of the row that starts with `others`, or None if there is no such row."""
    return next((row[-1] for row in reasoner.derive(relation)[relation] if row[:-1] == others), None)


def _cause(reasoner: Reasoner, compiled: Compiled, miss: Miss) -> Iterator[str]:
    """Yield lines that say what the failed condition needs, and what the model has instead."""
    failed = miss.failed
    if isinstance(failed, Proof):  # of an atom that the rule negates
        yield f"But {failed.words}"
        return
    if isinstance(failed, Test):
        yield f"{failed.text} is false."
        return
    relation, row = failed.fact
    if relation == "holds_constant":
        value, key = row
        if value is not None:
            yield f"Needed: {_needed(compiled.constants[key])}."
            yield f"Found: {_found(reasoner, value)}."
            return
    yield f"Needed: {re.sub('^_ ', 'Some node ', failed.words or failed.text)}"
    if relation not in _WITH_ONE_LAST_CELL or None in row:
        return
    instead = _last_cell(reasoner, relation, *row[:-1])
    if instead is not None:
        yield f"Found: {Absence(failed.wording, (relation, (*row[:-1], instead))).words}"
        if relation == "node_op":
            yield from _why_not_optional(reasoner, compiled, node=row[0], op=instead)


def _why_not_optional(reasoner: Reasoner, compiled: Compiled, node: int, op: str) -> Iterator[str]:
    """Say why a node that is in the way does not count as the pattern's optional node of that operator."""
    value = _last_cell(reasoner, "node_output", node, 0)
    for label, relation in compiled.optional_relations.items():
        if compiled.spelling.producers[label].op != op:
            continue
        rows = reasoner.read(relation)[relation]
        if any(row.output == value and row.input != value for row in rows):
            continue  # it does count as this one
        absence = Absence(reasoner.subject.wording, (relation, (value, None)))
        refute(reasoner.subject, [absence], 1)
        if absence.misses:
            miss = absence.misses[0]
            yield f"As the optional {label}, it fails at {miss.failed_text}"
            yield from _cause(reasoner, compiled, miss)
        return


def _needed(constant: PatternConstant) -> str:
    """Describe a constant of a pattern."""
    if constant.tensor is None:
        return f"a scalar that is {constant.number:.8g}"
    shape = ",".join(map(str, constant.tensor.shape))
    return f"a {constant.tensor.dtype}[{shape}] with the elements that the pattern gives"


def _found(reasoner: Reasoner, value: int) -> str:
    """Describe a value of the model."""
    dtype = _last_cell(reasoner, "value_dtype", value)
    shape = _last_cell(reasoner, "value_shape", value)
    content = _last_cell(reasoner, "value_content", value)
    elements = "" if content is None else f" with the elements {content}"
    type = f"{dtype or '?'}[{'?' if shape is None else shape}]"
    return f"{reasoner.model.names(VALUE)[value]} is a {type}{elements}"
