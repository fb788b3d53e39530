"""Try the edits of an audit on all small graphs, and confirm each graph that the search finds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from pyanalyzer.audit.comparison import AuditedModel, compare, old_rows
from pyanalyzer.audit.coverage import requests_at_risk
from pyanalyzer.audit.difference import difference
from pyanalyzer.audit.edit_list import EditList
from pyanalyzer.audit.examples import Example
from pyanalyzer.audit.findings import Findings, SearchReport
from pyanalyzer.audit.gaps import search_gap
from pyanalyzer.audit.model_trials import record_comparison
from pyanalyzer.audit.rule_edits import DECLARATION, RuleEdit
from pyanalyzer.audit.search import Disagreement, Searcher, SearchOutcome
from pyanalyzer.errors import EngineError, LimitError
from pyanalyzer.formats.registry import FORMATS

_MOST_RELATIONS_IN_A_TEST = 3


class GraphTrials:
    """Runs the searches of an audit, and adds their outcomes to its findings."""

    def __init__(self, edits: EditList, searcher: Searcher, findings: Findings, output: Path | None) -> None:
        """The graphs that are found are saved in the folder `output`."""
        self._edits, self._searcher, self._findings, self._output = edits, searcher, findings, output
        self._old, self._new = edits.old.without_patterns(), edits.new.without_patterns()
        self._shown_risks: set[str] = set()
        """The relations that have changed in their risky direction on some graph."""

    def run(self) -> None:
        """Search the default format, and any other that has edits of its own or puts more edits to use."""
        seen: set[str] = set()
        covered: set[str] = set()
        for each in sorted(self._edits.differences, key=lambda each: each.operators != FORMATS.default.name):
            keys = {edit.key for edit in each.edits}
            if keys <= covered:
                continue
            plain = difference(each.operators, self._old, self._new)
            requests = requests_at_risk(plain.risky)
            disagreement = Disagreement(plain, requests=[name for kind in requests for name in kind.given])
            reached = {edit.key for edit in disagreement.in_reach}
            if reached <= covered and keys <= seen:
                continue
            seen |= keys
            covered |= reached
            try:
                self._search_format(disagreement)
            except LimitError as error:
                self._findings.unsettled.append(search_gap(str(error)))
                return

    def _search_format(self, disagreement: Disagreement) -> None:
        """Search the graphs of one format. Raises LimitError if the search does not finish."""
        coverage, numbers = self._edits.coverage, self._edits.numbers
        first = self._record("difference", self._searcher.find(disagreement.any))
        watched = None
        if first.change:
            watched = disagreement.watched(self._search_risks(disagreement, first.cleared_nodes))
        untried = [edit for edit in disagreement.in_reach if not coverage.is_watched(numbers.get(edit.key))]
        coverage.add_search(self._numbers_of(disagreement.exercised(self._searcher, untried)), watched)
        coverage.add_requests(self._numbers_of(disagreement.in_reach), disagreement.space.given)
        if not first.change:
            for edit in disagreement.difference.edits:
                if edit.kind != DECLARATION and not coverage.is_exercised(numbers.get(edit.key)):
                    first.unexercised.append(self._edits.names.in_text(edit.name))

    def _numbers_of(self, edits: Iterable[RuleEdit]) -> set[int]:
        return {self._edits.numbers[edit.key] for edit in edits if edit.key in self._edits.numbers}

    def _search_risks(self, disagreement: Disagreement, cleared_nodes: int) -> set[str]:
        """Find a graph for each analysis that can show its risky direction.

        Returns the risky relations that the graphs put to the test.
        """
        groups = disagreement.risky_groups()
        risky = {name for group in groups for name in group}
        while names := self._not_shown(groups):
            outcome = self._searcher.find(disagreement.risky(names), cleared_nodes)
            if outcome.tables is None and not outcome.stopped:
                # Finding nothing says nothing of a relation that never has rows.
                tested = disagreement.with_rows(self._searcher, names)
                if tested:
                    shown = sorted(map(self._edits.names.relation, tested))
                    self._record(f"risky difference in {', '.join(shown)}", outcome)
                return risky.difference(names) | tested
            self._record("risky difference", outcome)
            if names == self._not_shown(groups):
                raise EngineError("running both sides does not confirm the risk that the search found")
        return risky

    def _not_shown(self, groups: Sequence[Sequence[str]]) -> list[str]:
        """List the relations of those groups in which no risk has been shown yet."""
        return [name for group in groups if self._shown_risks.isdisjoint(group) for name in group]

    def _record(self, question: str, outcome: SearchOutcome) -> SearchReport:
        """Report a search, and run both sides on its graph. Raises LimitError if the search was stopped."""
        search = SearchReport(
            question=question,
            operators=outcome.operators,
            bounds=outcome.bounds,
            cleared_nodes=outcome.cleared,
            stopped=outcome.stopped,
        )
        self._findings.searches.append(search)
        if outcome.stopped:
            raise LimitError(outcome.stopped)
        if outcome.tables is None:
            return search

        example = Example(outcome.operators, outcome.tables)
        search.graph = list(example.lines())
        audited = AuditedModel(
            source=example.model, options={}, old=self._old, new=self._new, engine="clingo"
        )
        comparison = compare(audited)
        search.change = record_comparison(self._edits, self._findings, "the graph", comparison)
        if not search.change.is_changed:
            raise EngineError(
                f"running both sides does not confirm the graph that was found: {'; '.join(search.graph)}"
            )
        risky = {each.relation for each in comparison.rows if each.is_risky}
        self._shown_risks |= risky
        if self._output is not None:
            number = sum(bool(each.graph) for each in self._findings.searches)
            folder = self._output / f"graph{number}"
            search.saved_in = str(folder)
            self._save(example, audited, risky or {each.relation for each in comparison.rows}, folder)
        return search

    def _save(self, example: Example, audited: AuditedModel, relations: set[str], folder: Path) -> None:
        """Save a graph, with a rule test that expects the old side's rows of some changed `relations`."""
        names = sorted(map(self._edits.names.in_text, relations))[:_MOST_RELATIONS_IN_A_TEST]
        claim = f"The rules {self._old.label} give these rows, and {self._new.label} others."
        example.save(folder, claim, self._old.profile, old_rows(audited, names))
