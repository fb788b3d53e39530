"""Work out which relations the edits between two sets of rules bear on, for one format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit.risk import risky_direction
from pyanalyzer.audit.rule_edits import FILE, RuleEdit, common_relations, list_edits
from pyanalyzer.audit.sides import Side
from pyanalyzer.batch.digests import Rules
from pyanalyzer.core.rulebook import providers_of
from pyanalyzer.datalog.pairwise import pairwise_relations
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import find_unstratified, reachable


class Difference:
    """The edits between the old and the new rules for one format, and the relations that depend on them."""

    def __init__(self, operators: str, sides: Sequence[Side], old: Rules, new: Rules) -> None:
        self.operators, self.sides, self.old, self.new = operators, sides, old, new
        self.programs = old.program, new.program
        self.common = common_relations(*self.programs)
        """The relations that both sides declare, with columns of the same kinds."""
        self.edits = list_edits(old, new, sides)
        self.edited = {edit.relation for edit in self.edits}

    @cached_property
    def uses(self) -> dict[str, set[str]]:
        """For each relation, those that it reads on either side."""
        return {name: self.old.uses[name] | self.new.uses[name] for name in {*self.old.uses, *self.new.uses}}

    @cached_property
    def users(self) -> dict[str, set[str]]:
        """For each relation, those that read it on either side."""
        users = defaultdict(set)
        for name, used in self.uses.items():
            for each in used:
                users[each].add(name)
        return users

    @cached_property
    def downstream(self) -> set[str]:
        """The edited relations and all that depends on them, including results such as a plan."""
        return reachable(self.users, self.edited)

    @cached_property
    def frontier(self) -> set[str]:
        """The common relations nearest to the edits. If the sides agree on these, they agree on all."""
        users_of_one_sided = {name: users for name, users in self.users.items() if name not in self.common}
        return reachable(users_of_one_sided, self.edited) & self.common

    @cached_property
    def pairwise(self) -> set[str]:
        """The relations that are too large to derive in full, and the `inline` ones that read those."""
        found: set[str] = set()
        for program in self.programs:
            rules = [rule for rule in program.rules if not rule.is_fact]
            found |= pairwise_relations(rules, program.relations)
            found |= {
                rule.head.relation
                for rule in rules
                if rule.uses & found and "inline" in program.relations[rule.head.relation].hints
            }
        return found

    def upstream(self, relation: str) -> list[RuleEdit]:
        """Return the edits on which a relation depends."""
        sources = reachable(self.uses, [relation])
        return [edit for edit in self.edits if edit.relation in sources]

    @cached_property
    def of_plans(self) -> set[str]:
        """The relations whose rows depend on a plan that is being made or checked."""
        return reachable(self.users, ANALYSES.plan_inputs)

    @cached_property
    def of_sizes(self) -> set[str]:
        """The relations whose rows depend on the sizes of values."""
        return reachable(self.users, ANALYSES.size_inputs)

    @cached_property
    def of_matches(self) -> set[str]:
        """The relations about candidates for a match, whose ids mean something else on each side."""
        return reachable(self.users, [ANALYSES.pattern_compiler.candidates])

    @cached_property
    def comparable(self) -> set[str]:
        """The relations that depend on an edit, and whose rows can be compared between the sides."""
        skipped = {each.name for each in ANALYSES.computations if not each.is_compared}
        searched = {name for name, provider in providers_of(self.operators).items() if provider in skipped}
        return (self.downstream & self.common) - self.of_matches - searched

    @cached_property
    def risky(self) -> set[str]:
        """The relations that depend on an edit, and declare a risky direction."""
        return set(filter(self.risk, self.downstream))

    def risk(self, relation: str) -> str | None:
        """Return the direction of change that is a risk for a relation, if it has one."""
        return risky_direction(relation, self.programs)

    def risks_of(self, edit: RuleEdit) -> set[str]:
        """Return the risky relations that depend on `edit`."""
        return reachable(self.users, [edit.relation]) & self.risky

    def bears_on_risk(self, edit: RuleEdit) -> bool:
        """Say whether a risky relation, a plan or a rewrite depends on `edit`."""
        judged = {*self.risky, *ANALYSES.reads}
        return not judged.isdisjoint(reachable(self.users, [edit.relation]))

    def hybrid(self, applied: Collection[RuleEdit]) -> Program | None:
        """Apply only some of the edits to the old rules. Returns None if that makes no valid program.

        A relation that only one side has keeps all its rules.
        """
        old, new = self.programs
        if old.relations.keys() & (new.relations.keys() - self.common):
            return None
        removed, added = set(), []
        for edit in self.edits:
            applies = edit in applied if edit.relation in self.common else edit.old is None
            if applies:
                before, after = edit.rules
                removed.add(id(before))
                if after:
                    added.append(after)
        rules = [*(rule for rule in old.rules if id(rule) not in removed), *added]
        if find_unstratified([rule for rule in rules if not rule.is_fact]):
            return None
        with_old_file = {edit.relation for edit in self.edits if edit.kind == FILE and edit not in applied}
        directives = [
            *(x for x in old.directives if x.relation in with_old_file or x.relation not in new.relations),
            *(x for x in new.directives if x.relation not in with_old_file),
        ]
        return replace(new, relations={**old.relations, **new.relations}, rules=rules, directives=directives)


def difference(operators: str, old: Side, new: Side) -> Difference:
    """Compare two sides with the operator tables of one format."""
    return _difference(operators, (old, new), old.rules(operators), new.rules(operators))


_difference = lru_cache(maxsize=8)(Difference)
