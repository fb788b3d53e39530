"""Apply a policy to one model. This runs in a worker process."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from pyanalyzer.batch.spelling import ModelSpelling, spelling_in
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.unknowns import advice_for, decide, with_advice
from pyanalyzer.datalog.explain.explanation import Explanation
from pyanalyzer.datalog.explain.proofs import prove
from pyanalyzer.datalog.explain.steps import ProofWording
from pyanalyzer.datalog.strings import quote
from pyanalyzer.datalog.syntax import Relation, Row, Rows
from pyanalyzer.lint.lower_bounds import growing_columns

MOST_PROOFS = 20
"""For each rule and model. A proof can be as long as the model, so one for each node would be too much."""
_COLUMN_IN_COMMENT = re.compile(r"`(\w+)`")


@dataclass(frozen=True)
class Finding:
    """A row of a `violation_*` relation that holds, or that is undecided."""

    model: str
    rule: str
    """The name of the relation."""
    row: Mapping[str, Any]
    """The cells by column, with names in place of ids, and None for what is unknown."""
    message: str
    """The relation's comment, with the cells filled in."""
    causes: Sequence[str] = ()
    """Why the row is undecided, each with what to do about it. A row that holds has none."""
    at_least: Mapping[str, int] = field(default_factory=dict)
    """A lower bound for each unknown cell that is a sum, if the known part of that decides the row."""
    proof: str | None = None
    proof_steps: Sequence[Mapping[str, Any]] = field(default=(), repr=False)
    """The proof as `why --json` lists it."""


class ModelFindings(NamedTuple):
    """What a worker sends back for one model."""

    findings: Sequence[Finding]
    spelling: ModelSpelling


def lint_model(
    model: str, rules: Sequence[str], wants_proof: Callable[[Finding], bool] | None, reasoner: Reasoner
) -> ModelFindings:
    """List the rows of the relations `rules` that hold or are undecided, for the model of that name."""
    relations = {rule: reasoner.program.relation(rule) for rule in rules}
    names = [relation.name for relation in relations.values()]
    decisions = decide(reasoner, names)
    names_of = cache(reasoner.names)
    wording = ProofWording(reasoner.program, lambda kind, id: names_of(kind)[id])

    def finding(rule: str, row: Row, causes: Sequence[str] = (), growing: Collection[int] = ()) -> Finding:
        relation = relations[rule]
        columns = [column.name for column in relation.columns]
        cells = dict(zip(columns, wording.row((relation.name, row)), strict=True))
        at_least = {columns[position]: row[position] for position in sorted(growing)}
        cells |= dict.fromkeys(at_least)
        return Finding(model, rule, cells, _message(relation, cells, at_least), causes, at_least)

    findings: list[Finding] = []
    for rule, relation in relations.items():
        decision = decisions[relation.name]
        sure = {row: finding(rule, row) for row in sorted(decision.sure)}
        undecided = dict(decision.undecided)
        growing = growing_columns(reasoner.program, relation.name) if undecided else None
        if growing is not None:
            for row in sorted(set(reasoner.derive(relation.name)[relation.name]) - sure.keys()):
                sure[row] = finding(rule, row, growing=growing)
                undecided.pop(tuple(None if i in growing else cell for i, cell in enumerate(row)), None)
        if wants_proof:
            to_prove = [row for row in sure if wants_proof(sure[row])][:MOST_PROOFS]
            for row, proof in _proofs(reasoner, relation, to_prove):
                sure[row] = replace(sure[row], proof=proof.text(), proof_steps=proof.data()["steps"])
        findings += sure.values()
        findings += (finding(rule, row, causes) for row, causes in _with_advice(reasoner, undecided))
    return ModelFindings(findings, spelling_in(reasoner, names))


def _with_advice(
    reasoner: Reasoner, undecided: Mapping[Row, Sequence[str]]
) -> Iterator[tuple[Row, list[str]]]:
    if undecided:
        advice = advice_for(reasoner)
        for row, causes in undecided.items():
            yield row, [with_advice(cause, advice) for cause in causes]


def _proofs(reasoner: Reasoner, relation: Relation, rows: Rows) -> Iterator[tuple[Row, Explanation]]:
    if rows:
        proofs = prove(reasoner.subject, [(relation.name, row) for row in rows])
        for row, proof in zip(rows, proofs, strict=True):
            assert proof is not None  # a sure row also follows from the rules as they are written
            yield row, Explanation(proof)


def _message(relation: Relation, cells: Mapping[str, Any], at_least: Mapping[str, int]) -> str:
    """Fill in the columns that a comment has in backquotes, and add those that it leaves out."""
    texts = {column: _spelled(cell) for column, cell in cells.items()}
    texts |= {column: f"at least {bound}" for column, bound in at_least.items()}
    mentioned = _COLUMN_IN_COMMENT.findall(relation.doc)
    words = _COLUMN_IN_COMMENT.sub(lambda found: texts.get(found[1], found[1]), relation.doc)
    known = [column for column, cell in cells.items() if cell is not None or column in at_least]
    others = ", ".join(f"{column} {texts[column]}" for column in known if column not in mentioned)
    if words and others:
        return f"{words} ({others})"
    return words or others or "It holds."


def describe_cells(cells: Mapping[str, Any]) -> str:
    """List the known cells with their columns, as in `node "conv1", bytes 64`."""
    return ", ".join(f"{column} {_spelled(cell)}" for column, cell in cells.items() if cell is not None)


def _spelled(cell: Any) -> str:
    if cell is None:
        return "?"
    return quote(cell) if isinstance(cell, str) else str(cell)
