"""Find the edits that are to blame for a changed row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pyanalyzer.audit.difference import Difference
from pyanalyzer.audit.pairs import Change, Table, every_row
from pyanalyzer.audit.risk import GAINED
from pyanalyzer.audit.rule_edits import RuleEdit
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.datalog.explain.questions import Extension
from pyanalyzer.datalog.syntax import NOWHERE, Atom, Directive, Literal, Row, Rows
from pyanalyzer.errors import AnalyzerError

_MOST_EXPERIMENTS = 12
EditGroup = frozenset[RuleEdit]


class RuleBlame:
    """Assigns blame by applying edits one at a time, which sees through negation.

    An edit is to blame if it changes a row alone. If none does, those are to blame without which the row
    would not change.
    """

    def __init__(
        self,
        difference: Difference,
        reasoner: Reasoner,
        ops: Collection[str],
        changed: Mapping[Change, set[Row]],
    ) -> None:
        """`reasoner` holds the model, and `ops` are its operators."""
        self._difference, self._reasoner, self._ops = difference, reasoner, ops
        self._changed: dict[str, set[Row]] = defaultdict(set)
        for (name, _), rows in changed.items():
            self._changed[name] |= rows
        self._experiments: dict[EditGroup, Table | None] = {}

    def of(self, relation: str, direction: str, rows: Sequence[Row]) -> Iterator[tuple[str, ...]]:
        """For each of the rows, yield the keys of the edits that are to blame."""
        upstream = frozenset(self._difference.upstream(relation))
        groups = [group for group in self._groups if not group.isdisjoint(upstream)] or [upstream]
        all_edits = frozenset().union(*self._groups)
        holds_on_new_side = direction == GAINED
        for row in rows:
            blamed = groups
            if len(groups) > 1:
                blamed = [each for each in groups if self._holds(each, relation, row) == holds_on_new_side]
            if not blamed:
                holds_on_old_side = not holds_on_new_side
                blamed = [
                    each
                    for each in groups
                    if self._holds(all_edits - each, relation, row) == holds_on_old_side
                ]
            yield tuple(sorted(edit.key for group in blamed or groups for edit in group))

    @cached_property
    def _groups(self) -> list[EditGroup]:
        """The edits that are tried together: each by itself, or those of one relation if there are many."""
        difference = self._difference
        edits = [
            edit for edit in difference.edits if edit.relation in difference.common and self._applies(edit)
        ]
        if len(edits) <= _MOST_EXPERIMENTS:
            return [frozenset([edit]) for edit in edits]
        by_relation = defaultdict(set)
        for edit in edits:
            by_relation[edit.relation].add(edit)
        return list(map(frozenset, by_relation.values()))

    def _applies(self, edit: RuleEdit) -> bool:
        """Return False for a table's row about an operator that the model lacks."""
        op = edit.operator(self._difference.new.program)
        return op is None or op in self._ops

    def _holds(self, applied: EditGroup, relation: str, row: Row) -> bool | None:
        """Say whether a row holds under the old rules with some edits. None if those rules cannot be run."""
        if applied not in self._experiments:
            self._experiments[applied] = None
            if (program := self._difference.hybrid(applied)) is not None:
                with suppress(AnalyzerError):
                    reasoner = replace(self._reasoner, program=program)
                    self._experiments[applied] = passing_rows(reasoner, self._changed, lambda atom: [atom])
        table = self._experiments[applied]
        return None if table is None else row in table[relation]


def passing_rows(reasoner: Reasoner, rows: Table, conditions: Callable[[Atom], Sequence[Literal]]) -> Table:
    """Keep those of the `rows` of each relation that meet the `conditions` on an atom of that relation."""
    extension = Extension()
    given: dict[str, Rows] = {}
    outputs: dict[str, str] = {}
    for name in rows:
        template = every_row(reasoner.program.relations[name])
        if tests := conditions(template.head):
            asked = Atom(extension.declare(f"#asked {name}", template.kinds.values()), template.head.args)
            given[asked.relation] = list(rows[name])
            passing = extension.record(f"#passing {name}", template, list(template.kinds), [asked, *tests])
            outputs[name] = passing.relation
    if not outputs:
        return dict(rows)
    inputs = [*reasoner.program.directives, *(Directive("input", name, {}, NOWHERE) for name in given)]
    asking = replace(reasoner.assuming(**given), program=replace(reasoner.program, directives=inputs))
    derived = extension.run(asking.subject, list(outputs.values()))
    return {**rows, **{name: set(derived[output]) for name, output in outputs.items()}}
