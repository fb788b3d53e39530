"""Search for the smallest graph on which two sets of rules disagree, or on which one breaks an invariant.

This is bounded model checking. clingo chooses the given facts of a graph of one node, then two and so on,
under the constraint that the rules derive a goal. `search_space` says which graphs there are.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit.difference import Difference
from pyanalyzer.audit.joined_program import NEW, joined, rule_on_new_side
from pyanalyzer.audit.pairs import every_row
from pyanalyzer.audit.risk import GAINED, LOST, risk_conditions
from pyanalyzer.audit.rule_edits import RuleEdit
from pyanalyzer.audit.search_space import GOAL, WITNESS, SearchQuestion, SearchSpace, with_sizes
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import dependencies, reachable
from pyanalyzer.datalog.syntax import NUMBER, SYMBOL, Atom, Column, Constant, Relation, Row, Rule, Wildcard
from pyanalyzer.engines import worker
from pyanalyzer.engines.limits import Limits
from pyanalyzer.errors import InputError, LimitError

MOST_NODES = 12
_MOST_NODES_FOR_ROWS = 3
"""A risky relation with no rows on graphs this small counts as one that the search cannot exercise."""


@dataclass(frozen=True)
class SearchOutcome:
    """The result of a search. With no `tables` and no `stopped`, no graph within the `bounds` will do."""

    operators: str
    bounds: str
    cleared: int
    """No graph of this many nodes, or fewer, will do."""
    tables: dict[str, list[Row]] | None = None
    """The given facts of the graph that was found."""
    stopped: str | None = None
    """Why the search ended early."""


class Searcher:
    """Runs searches on graphs of up to `nodes` nodes. The time limit is for all of them together."""

    def __init__(self, nodes: int, limits: Limits) -> None:
        if not 1 <= nodes <= MOST_NODES:
            raise InputError(f"a search covers graphs of 1 to {MOST_NODES} nodes")
        self.nodes, self.limits, self.deadline = nodes, limits, time.monotonic() + limits.seconds

    def find(self, question: SearchQuestion, cleared: int = 0) -> SearchOutcome:
        """Find the smallest graph that derives the goal, skipping those of up to `cleared` nodes."""
        outcome = SearchOutcome(question.space.operators, question.bounds(self.nodes), cleared=self.nodes)
        if not question.rules:  # no rule for the goal can fire
            return outcome
        for nodes in range(cleared + 1, self.nodes + 1):
            try:
                shown = self._answer(question, nodes)
            except LimitError as error:
                return replace(outcome, cleared=nodes - 1, stopped=str(error))
            if shown is not None:
                return replace(outcome, cleared=nodes - 1, tables=question.tables(shown))
        return outcome

    def satisfiable(
        self,
        space: SearchSpace,
        program: Program,
        probes: Mapping[str, Sequence[Rule]],
        most: int = MOST_NODES,
    ) -> set[str]:
        """Return the keys of the `probes` that have a rule whose body holds on some graph.

        A search that finds nothing says little about a rule that never applies. Raises LimitError.
        """
        keys, found = list(probes), set[str]()
        relations = Relation(GOAL, ()), Relation(WITNESS, (Column("probe", NUMBER, NUMBER),))
        goal = Rule(Atom(GOAL, ()), (Atom(WITNESS, (Wildcard(),)),))
        nodes = 1
        while nodes <= min(most, self.nodes) and len(found) < len(keys):
            rules = [
                replace(rule, head=Atom(WITNESS, (Constant(number, NUMBER),)))
                for number, key in enumerate(keys)
                if key not in found
                for rule in probes[key]
            ]
            question = SearchQuestion(space, program.extended(relations, [goal, *rules]))
            if not question.rules:
                break
            shown = self._answer(question, nodes)
            if shown is None:
                nodes += 1
            else:
                found.update(keys[row[0]] for name, row in shown if name == "witness")
        return found

    def _answer(self, question: SearchQuestion, nodes: int) -> list[tuple[str, list[int]]] | None:
        """Return the shown atoms of a graph of exactly that many nodes, or None if there is none."""
        nestings = list(question.nestings(nodes))
        arguments = question.program, nestings, list(question.text.symbols)
        left = replace(self.limits, seconds=max(self.deadline - time.monotonic(), 0.001))
        try:
            shown: list[tuple[str, list[int]]] | None = worker.call(
                "pyanalyzer.engines.answer_sets", "first_answer", arguments, left
            )
        except LimitError:
            if time.monotonic() < self.deadline:
                raise
            raise LimitError(f"its {self.limits.seconds:g} s ran out") from None
        return shown


class Disagreement:
    """Makes the questions that look for a graph on which the old and the new rules differ."""

    def __init__(self, difference: Difference, requests: Collection[str] = ()) -> None:
        """`requests` are given relations, such as `kept_value`, whose rows the search also varies."""
        self.difference = difference
        old, new = map(with_sizes, difference.programs)
        focus = [rule for edit in difference.edits for rule in edit.rules if rule]
        self.space = SearchSpace(difference.operators, (old, new), focus, requests)
        self.duplicated = difference.downstream & new.relations.keys() - self.space.given
        self.compared = self.duplicated & difference.common
        self.program = joined(old, new, self.duplicated)

    @cached_property
    def any(self) -> SearchQuestion:
        """The question whether anything differs. To spare the solver, only edited relations are compared."""
        found = self.difference
        # A table differs on every graph, so what reads it stands for it.
        of_graph = [name for name in self.space.given if set(self.program.relations[name].kinds) != {SYMBOL}]
        tables = self.compared - reachable(found.users, of_graph)
        readers = reachable({name: found.users[name] for name in tables}, found.frontier)
        names = sorted(readers & self.compared - tables)
        return self._question(
            [self._difference_rule(name, direction) for name in names for direction in (GAINED, LOST)]
        )

    def risky(self, names: Collection[str]) -> SearchQuestion:
        """Ask whether one of these relations changes in its risky direction."""
        rules = []
        for name in names:
            rule = self._difference_rule(name, self.difference.risk(name))
            row = every_row(self.program.relations[name]).head.args
            rules.append(replace(rule, body=(*rule.body, *risk_conditions(name, row))))
        return self._question(rules)

    def risky_groups(self) -> list[list[str]]:
        """Group the risky relations by the file that declares them. One example per group is enough."""
        groups = defaultdict(list)
        for name in sorted(self.difference.risky & self.compared):
            groups[self.program.relations[name].place.file].append(name)
        return list(groups.values())

    def with_rows(self, searcher: Searcher, risky: Sequence[str]) -> set[str]:
        """Return the risky relations that have rows on some graph, on a side where a risk would show."""
        probes = {}
        for name in risky:
            rule = _has_rows(self.program.relations[name])
            on_both_sides = [rule, rule_on_new_side(rule, self.duplicated)]
            probes[name] = on_both_sides if self.difference.risk(name) == GAINED else [rule]
        return searcher.satisfiable(self.space, self.program, probes, _MOST_NODES_FOR_ROWS)

    def watched(self, risky: Collection[str]) -> set[str]:
        """Return the relations from which a change could reach a `risky` one on these graphs."""
        uses = dependencies(self.risky(risky).rules)
        return {name.removesuffix(NEW) for name in reachable(uses, [GOAL])}

    @cached_property
    def in_reach(self) -> list[RuleEdit]:
        """The edits that have a rule or a row which the search reads.

        Rules about sizes are left out, since the two sizes of the search cannot test them.
        """
        places = {(rule.place, rule.id) for rule in self.any.rules}
        used = {name.removesuffix(NEW) for rule in self.any.rules for name in rule.uses}

        def is_read(edit: RuleEdit, rule: Rule) -> bool:
            if rule.is_fact:
                return edit.relation in used and edit.operator(self.program) in (None, *self.any.ops)
            return (rule.place, rule.id) in places

        edits = []
        for edit in self.difference.edits:
            rules = [rule for rule in edit.rules if rule]
            if not edit.hinges_on <= self.space.filled or any(
                rule.uses.intersection(ANALYSES.size_inputs) for rule in rules
            ):
                continue
            if any(is_read(edit, rule) for rule in rules):
                edits.append(edit)
        return edits

    def exercised(self, searcher: Searcher, edits: Sequence[RuleEdit]) -> list[RuleEdit]:
        """Return the edits whose body holds on some graph, as does each relation in an altered condition."""
        relations = self.program.relations
        probes: dict[str, list[Rule]] = {}
        for edit in edits:
            old, new = edit.rules
            probes[edit.key] = [old] if old else []
            if new:
                probes[edit.key].append(rule_on_new_side(new, self.duplicated))
            for name in edit.hinges_on:
                probes[name] = [
                    _has_rows(relations[copy]) for copy in (name, name + NEW) if copy in relations
                ]
        found = searcher.satisfiable(self.space, self.program, probes)
        return [edit for edit in edits if found >= {edit.key, *edit.hinges_on}]

    def _difference_rule(self, name: str, direction: str | None) -> Rule:
        """Make a rule that derives the goal if the relation gains, or loses, a row."""
        like = every_row(self.program.relations[name])
        has, lacks = (name + NEW, name) if direction == GAINED else (name, name + NEW)
        body = Atom(has, like.head.args), Atom(lacks, like.head.args, negated=True)
        return replace(like, head=Atom(GOAL, ()), body=body)

    def _question(self, rules: Sequence[Rule]) -> SearchQuestion:
        return SearchQuestion(self.space, self.program.extended([Relation(GOAL, ())], rules))


def _has_rows(relation: Relation) -> Rule:
    """Make a probe whose body holds if the relation has a row."""
    like = every_row(relation)
    return replace(like, body=(like.head,))
