"""Search for the smallest graph on which two sets of rules disagree, or on which one breaks an invariant."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyanalyzer.audit.edits import GAINED, LOST, Difference
from pyanalyzer.audit.space import GOAL, Question, Space
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import (
    Atom,
    Comparison,
    Relation,
    Row,
    Rule,
    Variable,
    Wildcard,
    map_atoms,
)
from pyanalyzer.engines import worker
from pyanalyzer.engines.limits import Limits
from pyanalyzer.errors import InputError, LimitError
from pyanalyzer.rulebook import VALUE

MOST_NODES = 12
_NEW = " on the new side"


@dataclass(frozen=True)
class Outcome:
    """With no `tables` and no `stopped`, there is no such graph within the `bounds`."""

    operators: str
    bounds: str
    cleared: int
    """No graph of this many nodes, or fewer, will do."""
    tables: dict[str, list[Row]] | None = None
    stopped: str | None = None
    """Why the search ended early."""


class Searcher:
    """The limit on time is for all its searches together."""

    def __init__(self, nodes: int, limits: Limits) -> None:
        if not 1 <= nodes <= MOST_NODES:
            raise InputError(f"a search covers graphs of 1 to {MOST_NODES} nodes")
        self.nodes, self.limits, self.deadline = nodes, limits, time.monotonic() + limits.seconds

    def find(self, question: Question, cleared: int = 0) -> Outcome:
        outcome = Outcome(question.space.operators, question.bounds(self.nodes), self.nodes)
        for nodes in range(cleared + 1, self.nodes + 1) if question.rules else ():
            nestings = list(question.nestings(nodes))
            arguments = question.program, nestings, list(question.text.symbols)
            try:
                left = replace(self.limits, seconds=max(self.deadline - time.monotonic(), 0.001))
                shown = worker.call("pyanalyzer.engines.optimising", "first_answer", arguments, left)
            except LimitError as error:
                cause = (
                    f"its {self.limits.seconds:g} s ran out"
                    if time.monotonic() >= self.deadline
                    else str(error)
                )
                return replace(outcome, cleared=nodes - 1, stopped=cause)
            if shown is not None:
                return replace(outcome, cleared=nodes - 1, tables=question.tables(shown))
        return outcome


class Disagreement:
    """Both sets of rules as one program, which holds twice what depends on an edit."""

    def __init__(self, difference: Difference) -> None:
        self.difference = difference
        old, new = difference.programs
        self.space = Space(
            difference.operators,
            difference.programs,
            [rule for edit in difference.edits for rule in edit.rules if rule],
        )
        twice = difference.downstream & new.relations.keys() - self.space.given

        def renamed(atom: Atom) -> Atom:
            return replace(atom, relation=atom.relation + _NEW) if atom.relation in twice else atom

        rules = []
        for rule in (rule for rule in new.rules if rule.head.relation in twice):
            head, *body = map_atoms([rule.head, *rule.body], renamed)
            assert isinstance(head, Atom)
            rules.append(replace(rule, head=head, body=tuple(body)))
        self.compared = twice & difference.common
        self.program = old.extended([replace(new.relations[name], name=name + _NEW) for name in twice], rules)

    def any(self) -> Question:
        """Only the edited relations need be compared, which spares the solver all that follows from them."""
        found = self.difference
        # A table differs on every graph, so what reads it stands for it.
        tables = self.compared - reachable(found.users, self.space.given)
        readers = reachable({name: found.users[name] for name in tables}, found.frontier)
        names = sorted(readers & self.compared - tables)
        return self._question([self._rule(name, direction) for name in names for direction in (GAINED, LOST)])

    def risky(self, names: Sequence[str]) -> Question:
        return self._question([_telling(self._rule(name, self.difference.risk(name))) for name in names])

    def risky_groups(self) -> list[list[str]]:
        """The relations that declare a risky direction, by analysis."""
        groups = defaultdict(list)
        for name in sorted(filter(self.difference.risk, self.compared)):
            groups[self.program.relations[name].place.file].append(name)
        return [groups[file] for file in sorted(groups, reverse=True)]

    def reached(self) -> set[str]:
        """The keys of the edits that have a rule or a row which the search can put to use."""
        question = self.any()
        places = {(rule.place, rule.id) for rule in question.rules}
        used = {name.removesuffix(_NEW) for rule in question.rules for name in rule.uses}
        return {
            edit.key
            for edit in self.difference.edits
            if edit.hinges_on <= self.space.filled
            for rule in edit.rules
            if rule and (edit.relation in used if rule.is_fact else (rule.place, rule.id) in places)
            if edit.operator(self.program) in (None, *question.ops)
        }

    def _rule(self, name: str, direction: str | None) -> Rule:
        kinds = {f"X{i}": kind for i, kind in enumerate(self.program.relations[name].kinds)}
        has, lacks = (name + _NEW, name) if direction == GAINED else (name, name + _NEW)
        arguments = tuple(map(Variable, kinds))
        return Rule(Atom(GOAL, ()), (Atom(has, arguments), Atom(lacks, arguments, negated=True)), kinds=kinds)

    def _question(self, rules: Sequence[Rule]) -> Question:
        return Question(self.space, self.program.extended([Relation(GOAL, ())], rules))


def _telling(rule: Rule) -> Rule:
    """Whether an input may be written, or a value into itself, is a question that nobody asks."""
    if list(rule.kinds.values()) != [VALUE, VALUE]:
        return rule
    one, other = map(Variable, rule.kinds)
    made = Atom("node_output", (Wildcard(), Wildcard(), one))
    return replace(rule, body=(*rule.body, made, Comparison("!=", one, other, VALUE)))


def violations(operators: str, program: Program, names: Sequence[str]) -> Question:
    rules = [
        Rule(Atom(GOAL, ()), (Atom(name, (Wildcard(),) * len(program.relations[name].columns)),))
        for name in names
    ]
    space = Space(
        operators, [program], [rule for rule in program.rules_for(names) if rule.head.relation in names]
    )
    return Question(space, program.extended([Relation(GOAL, ())], rules))
