"""Remove the relations that only copy another, which clingo would otherwise derive row by row.

If `a(X, Y) :- b(Y, X).` is the only rule for `a`, then every atom of `a` can read `b` instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.strata import rules_by_head
from pyanalyzer.datalog.syntax import Atom, Rule, Variable, map_rule_atoms


def without_copies(job: Job) -> Job:
    """Make the rules read the source of each copy. Outputs and relations with stored rows stay."""
    copies: dict[str, tuple[Atom, Atom]] = {}
    for name, rules in rules_by_head(job.rules).items():
        if name not in job.outputs and name not in job.facts and (source := _source(rules)):
            copies[name] = (rules[0].head, source)

    def redirect(atom: Atom) -> Atom:
        # This ends, since a cycle of copies could have no rows, and so is not in a job.
        while atom.relation in copies:
            head, source = copies[atom.relation]
            given = dict(zip(head.args, atom.args, strict=True))
            atom = replace(atom, relation=source.relation, args=tuple(given[arg] for arg in source.args))
        return atom

    kept = [rule for rule in job.rules if rule.head.relation not in copies]
    rules = [rule if rule.uses.isdisjoint(copies) else map_rule_atoms(rule, redirect) for rule in kept]
    return replace(job, rules=rules)


def _source(rules: Sequence[Rule]) -> Atom | None:
    """Return the atom that these rules of one relation copy, perhaps with its columns in another order."""
    if len(rules) != 1 or len(rules[0].body) != 1:
        return None
    head, source = rules[0].head, rules[0].body[0]
    if not isinstance(source, Atom) or source.negated:
        return None
    variables = {arg for arg in head.args if isinstance(arg, Variable)}
    is_permutation = len(variables) == len(head.args) == len(source.args) and variables == set(source.args)
    return source if is_permutation else None
