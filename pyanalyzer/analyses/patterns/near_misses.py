"""Why no pattern fits at a node: the rule that gets furthest, and the condition that stops it."""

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


class _Anchor(NamedTuple):
    """The node in question is taken for the node `label`, which has that column of the rule."""

    compiled: Compiled
    label: str
    column: int


def nearest_miss(matcher: Matcher, node: int) -> str:
    # The steps of an attempt have more columns than Soufflé takes.
    reasoner = replace(matcher.reasoner, solver=Solver("clingo", matcher.reasoner.solver.limits))
    name, op = matcher.model.names(NODE)[node], _last(reasoner, "node_op", node)
    attempts = [
        _Anchor(compiled, each.label, column)
        for compiled in matcher.compilation.spellings
        for column, each in enumerate(compiled.nodes)
        if each.op == op
    ]
    misses = _misses(reasoner.subject, _best_wired(reasoner.subject, attempts, node), node)
    if not misses:
        is_near = (op,) in reasoner.program.facts.get("op_constant", ()) or any(
            each.op == op for compiled in matcher.compilation.spellings for each in compiled.spelling.nodes
        )
        advice = " Ask about a node that reads it." * is_near
        return paragraph([f"{name} runs {op}, which no pattern requires.{advice}"])
    (compiled, label, _), miss = max(misses, key=lambda each: len(each[1].met) / len(each[1].rule.body))
    return paragraph(
        [
            f"The nearest attempt takes {name} for {label} of {compiled.pattern.name}. It meets "
            f"{len(miss.met)} of {len(miss.rule.body)} conditions, and fails at {miss.failed_text}",
            *_cause(reasoner, compiled, miss),
        ]
    )


def _best_wired(subject: Subject, attempts: Sequence[_Anchor], node: int) -> list[_Anchor]:
    """Those in which the most nodes fit, whatever their constants, attributes and conditions."""
    extension, rules = Extension(), {rule.head.relation: rule for rule in subject.program.rules}
    for compiled in dict.fromkeys(each.compiled for each in attempts):
        rule, wiring = rules[compiled.relation], {*_WIRING, *compiled.steps.values()}
        # Negations are tried last, so those leave a miss for a pattern that is wired in full.
        body = [x for x in rule.body if isinstance(x, Atom) and (x.negated or x.relation in wiring)]
        nodes = list(variables(rule.head.args[: len(compiled.nodes)]))
        extension.record(f"#wired {compiled.relation}", rule, nodes, body)
    program = subject.program.extended(extension.relations.values(), extension.rules)
    wired = replace(subject, program=program, wording=replace(subject.wording, program=program))
    counts = {
        attempt: sum(text.startswith("node_op(") for text in miss.met)
        for attempt, miss in _misses(wired, attempts, node, "#wired ")
    }
    return [attempt for attempt, count in counts.items() if count == max(counts.values())]


def _misses(
    subject: Subject, attempts: Sequence[_Anchor], node: int, prefix: str = ""
) -> list[tuple[_Anchor, Miss]]:
    absences = []
    for each in attempts:
        relation = subject.program.relations[prefix + each.compiled.relation]
        row = tuple(node if index == each.column else None for index in range(len(relation.columns)))
        absences.append(Absence(subject.wording, (relation.name, row)))
    for start in range(0, len(absences), MOST_FOLLOWED):
        refute(subject, absences[start : start + MOST_FOLLOWED], 1)
    return [(each, miss) for each, x in zip(attempts, absences, strict=True) for miss in x.misses or ()]


def _last(reasoner: Reasoner, relation: str, *start: object) -> Any:
    """The last cell of the row that has the others, if there is one."""
    return next((row[-1] for row in reasoner.derive(relation)[relation] if row[:-1] == start), None)


def _cause(reasoner: Reasoner, compiled: Compiled, miss: Miss) -> Iterator[str]:
    failed = miss.failed
    if isinstance(failed, Test | Proof):
        yield f"But {failed.words}" if isinstance(failed, Proof) else f"{failed.text} is false."
        return
    relation, row = failed.fact
    if relation == "holds_constant" and row[0] is not None:
        yield f"Needed: {_needed(compiled.constants[row[1]])}."
        yield f"Found: {_found(reasoner, row[0])}."
        return
    yield f"Needed: {re.sub('^_ ', 'Some node ', failed.words or failed.text)}"
    # What stands in the place of the last column shows what is there instead.
    is_whole = relation in ("node_op", "attribute", "value_content", "node_input") and None not in row
    if is_whole and (instead := _last(reasoner, relation, *row[:-1])) is not None:
        yield f"Found: {Absence(failed.wording, (relation, (*row[:-1], instead))).words}"
        if relation == "node_op":
            yield from _not_optional(reasoner, compiled, row[0], instead)


def _not_optional(reasoner: Reasoner, compiled: Compiled, node: int, op: str) -> Iterator[str]:
    """Why a node that is in the way is not the optional one of its operator."""
    value = _last(reasoner, "node_output", node, 0)
    for label, step in compiled.steps.items():
        if compiled.spelling.producers[label].op == op and all(
            output != value or input == value for output, input in reasoner.derive(step)[step]
        ):
            refute(reasoner.subject, [absence := Absence(reasoner.subject.wording, (step, (value, None)))], 1)
            for miss in (absence.misses or ())[:1]:
                yield f"As the optional {label}, it fails at {miss.failed_text}"
                yield from _cause(reasoner, compiled, miss)
            return


def _needed(constant: PatternConstant) -> str:
    if constant.tensor is None:
        return f"a scalar that is {constant.number:.8g}"
    shape = ",".join(map(str, constant.tensor.shape))
    return f"a {constant.tensor.dtype}[{shape}] with the elements that the pattern gives"


def _found(reasoner: Reasoner, value: int) -> str:
    dtype, shape, content = (_last(reasoner, f"value_{x}", value) for x in ("dtype", "shape", "content"))
    elements = "" if content is None else f" with the elements {content}"
    type = f"{dtype or '?'}[{'?' if shape is None else shape}]"
    return f"{reasoner.model.names(VALUE)[value]} is a {type}{elements}"
