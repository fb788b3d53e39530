"""Split the joins that close a cycle. clingo picks its own order, and may go round the dear way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pyanalyzer.datalog.join_order import needs, schedule
from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.strata import recursive_groups
from pyanalyzer.datalog.syntax import Atom, Literal, Rule, Variable, is_computed, positive_atoms, variables
from pyanalyzer.engines.joins import weak_variables


def without_cycles(job: Job) -> Job:
    """What comes before such a join becomes a relation, so all that the two share is looked up at once."""
    groups, kinds, rules = recursive_groups(job.rules), dict(job.kinds), list[Rule]()
    for rule in job.rules:
        while rule.uses.isdisjoint(groups[rule.head.relation]) and (start := next(_starts(rule), None)):
            rest = [literal for literal in rule.body if not any(literal is each for each in start)]
            later = set(variables([rule.head, *rest]))
            names = [name for name in dict.fromkeys(variables(start)) if name in later]
            head = Atom(
                f"{rule.head.relation}#start{len(kinds)}", tuple(map(Variable, names)), place=rule.place
            )
            kinds[head.relation] = tuple(rule.kinds[name] for name in names)
            rules.append(replace(rule, head=head, body=tuple(start)))
            rule = replace(rule, body=(head, *rest))
        rules.append(rule)
    return replace(job, kinds=kinds, rules=rules)


def _starts(rule: Rule) -> Iterator[Sequence[Literal]]:
    if len(positive_atoms(rule.body)) < 3:
        return
    plain = [literal for literal in rule.body if not is_computed([literal])]
    order, _ = schedule(plain, weak=weak_variables(rule.kinds))
    joined: list[frozenset[str]] = []
    for turn, literal in enumerate(order):
        if isinstance(literal, Atom) and not literal.negated:
            known = needs(literal).intersection(variables(order[:turn]))
            if len(joined) > 1 and not any(known <= each for each in joined):
                yield order[:turn]
            joined.append(needs(literal))
