"""Apply a policy to one model. This runs in a worker process."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from pyanalyzer.batch.spelling import ModelSpelling, spelling_in
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.unknowns import Decision, advice_for, decide, with_advice
from pyanalyzer.datalog.explain.explanation import Explanation
from pyanalyzer.datalog.explain.proofs import prove
from pyanalyzer.datalog.explain.steps import ProofWording
from pyanalyzer.datalog.strings import quote
from pyanalyzer.datalog.syntax import Relation, Row, Rows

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

    def finding(rule: str, row: Row, causes: Sequence[str] = ()) -> Finding:
        relation = relations[rule]
        columns = (column.name for column in relation.columns)
        cells = dict(zip(columns, wording.row((relation.name, row)), strict=True))
        return Finding(model, rule, cells, _message(relation, cells), causes)

    findings: list[Finding] = []
    for rule, relation in relations.items():
        decision = decisions[relation.name]
        sure = {row: finding(rule, row) for row in sorted(decision.sure)}
        if wants_proof:
            to_prove = [row for row in sure if wants_proof(sure[row])][:MOST_PROOFS]
            for row, proof in _proofs(reasoner, relation, to_prove):
                sure[row] = replace(sure[row], proof=proof.text(), proof_steps=proof.data()["steps"])
        findings += sure.values()
        findings += (finding(rule, row, causes) for row, causes in _undecided(reasoner, decision))
    return ModelFindings(findings, spelling_in(reasoner, names))


def _undecided(reasoner: Reasoner, decision: Decision) -> Iterator[tuple[Row, list[str]]]:
    if decision.undecided:
        advice = advice_for(reasoner)
        for row, causes in decision.undecided.items():
            yield row, [with_advice(cause, advice) for cause in causes]


def _proofs(reasoner: Reasoner, relation: Relation, rows: Rows) -> Iterator[tuple[Row, Explanation]]:
    if rows:
        proofs = prove(reasoner.subject, [(relation.name, row) for row in rows])
        for row, proof in zip(rows, proofs, strict=True):
            assert proof is not None  # a sure row also follows from the rules as they are written
            yield row, Explanation(proof)


def _message(relation: Relation, cells: Mapping[str, Any]) -> str:
    """Fill in the columns that a comment has in backquotes, and add those that it leaves out."""
    mentioned = _COLUMN_IN_COMMENT.findall(relation.doc)
    words = _COLUMN_IN_COMMENT.sub(
        lambda found: _spelled(cells[found[1]]) if found[1] in cells else found[1], relation.doc
    )
    others = describe_cells({column: cell for column, cell in cells.items() if column not in mentioned})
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
