"""Find the rules that a partial sum already decides.

In `over(T) :- T = sum B : { size(_, B) }, T > 9.`, a size that is missing can only add to `T`. So if the
known sizes give a row, the whole sum gives one too. `T` is then a *growing* cell, which holds a lower bound.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache

from pyanalyzer.core.unknowns import gaps_behind
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import (
    BYTES,
    Aggregate,
    Atom,
    Comparison,
    Literal,
    Rule,
    Term,
    Variable,
    Wildcard,
    atoms,
    positive_atoms,
    variables,
)


def growing_columns(program: Program, relation: str) -> set[int] | None:
    """Return the positions of a relation's growing cells, or None if missing rows could take a row away."""
    try:
        return _Growth(program).columns(relation, enclosing=())
    except _MayLoseRowsError:
        return None


class _MayLoseRowsError(Exception):
    """Some rule is not of a form that keeps its rows when the missing ones are added."""


class _Growth:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._is_uncertain = cache(lambda relation: bool(gaps_behind(program, [relation])))

    def columns(self, relation: str, enclosing: tuple[str, ...]) -> set[int]:
        """Return the positions of the growing cells. `enclosing` are the relations that led here."""
        if self._only_gains_rows(relation):
            return set()
        if relation in enclosing:
            raise _MayLoseRowsError
        rules = [rule for rule in self._program.rules if rule.head.relation == relation]
        return set().union(*(self._columns_of_rule(rule, (*enclosing, relation)) for rule in rules))

    def _only_gains_rows(self, relation: str) -> bool:
        """Say whether no rule behind a relation negates or aggregates what is uncertain."""
        uses = self._program.uses
        behind = set(filter(self._is_uncertain, reachable(uses, [relation])))
        rules = (rule for rule in self._program.rules if rule.head.relation in behind)
        return all(self._is_plain_join(rule.body) and self._is_certain(rule.head.args) for rule in rules)

    def _is_plain_join(self, body: Iterable[Literal]) -> bool:
        return self._is_certain(each for each in body if not isinstance(each, Atom) or each.negated)

    def _is_certain(self, items: Iterable[Term | Literal]) -> bool:
        return not any(self._is_uncertain(atom.relation) for atom in atoms(items))

    def _columns_of_rule(self, rule: Rule, enclosing: tuple[str, ...]) -> set[int]:
        growing: list[Term] = []
        for literal in rule.body:
            if isinstance(literal, Atom) and not literal.negated:
                growing += (literal.args[i] for i in self.columns(literal.relation, enclosing))
            elif not self._is_certain([literal]):
                growing += self._result_of_sum(literal)
        growing = [term for term in growing if term != Wildcard()]
        if not all(isinstance(term, Variable) for term in growing) or not self._is_certain(rule.head.args):
            raise _MayLoseRowsError
        # A growing variable may stand once where it is bound, in the head, and as the larger side of a test.
        larger_sides = [_larger_side(each) for each in rule.body if isinstance(each, Comparison)]
        harmless = Counter([*set(growing), *rule.head.args, *larger_sides])
        occurrences: Counter[Term] = Counter(map(Variable, variables([rule.head, *rule.body])))
        if any(occurrences[term] != harmless[term] for term in growing):
            raise _MayLoseRowsError
        return {position for position, arg in enumerate(rule.head.args) if arg in growing}

    def _result_of_sum(self, literal: Literal) -> list[Term]:
        """Return the term that a growing sum is assigned to, or none if the sum is only compared."""
        if isinstance(literal, Comparison):
            for total, other in ((literal.left, literal.right), (literal.right, literal.left)):
                if self._is_growing_sum(total) and self._is_certain([other]):
                    if literal.op == "=":
                        return [other]
                    if _larger_side(literal) is total:
                        return []
        raise _MayLoseRowsError

    def _is_growing_sum(self, term: Term) -> bool:
        if not isinstance(term, Aggregate) or not self._is_plain_join(term.body):
            return False
        joined = positive_atoms(term.body)
        if not all(self._only_gains_rows(atom.relation) for atom in joined):
            return False
        return term.op == "count" or (term.op == "sum" and any(self._counts(term.target, x) for x in joined))

    def _counts(self, target: Term | None, atom: Atom) -> bool:
        """Say whether an atom binds `target` to bytes or operations, which are never negative."""
        relation = self._program.relations[atom.relation]
        is_measured = atom.relation in self._program.inputs and self._is_uncertain(atom.relation)
        amounts = [arg for arg, kind in zip(atom.args, relation.kinds, strict=True) if kind == BYTES]
        return is_measured and target in amounts


def _larger_side(comparison: Comparison) -> Term | None:
    if comparison.op in (">", ">="):
        return comparison.left
    return comparison.right if comparison.op in ("<", "<=") else None
