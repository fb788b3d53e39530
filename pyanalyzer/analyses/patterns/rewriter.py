"""Rewrite a model in rounds: replace matches, prune what died, infer again, and repeat."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import NamedTuple

from pyanalyzer.analyses.patterns import reads, type_check
from pyanalyzer.analyses.patterns.candidates import Matcher, grouped_by_id
from pyanalyzer.analyses.patterns.cases import CaseTable, ChosenCase
from pyanalyzer.analyses.patterns.compiler import Compilation
from pyanalyzer.analyses.patterns.instantiation import MatchSite, outlining_edits, replacement_edits
from pyanalyzer.analyses.patterns.library import CHOICE
from pyanalyzer.analyses.patterns.matches import Match, Matches
from pyanalyzer.analyses.patterns.neighbourhood import near_matches
from pyanalyzer.analyses.patterns.selection import select_matches
from pyanalyzer.analyses.patterns.type_check import ReplacedTypes
from pyanalyzer.analyses.prune import reads as prune_reads
from pyanalyzer.analyses.prune.pruner import Pruning
from pyanalyzer.core.edits import Edit, SetOrder, VariableBinding
from pyanalyzer.core.history import Round, Suspect
from pyanalyzer.core.model import Model
from pyanalyzer.core.pattern import Pattern, Replacement
from pyanalyzer.core.rulebook import NODE, VALUE, home_of, search_program
from pyanalyzer.core.session import Session
from pyanalyzer.core.structure import run_order
from pyanalyzer.errors import InputError, RewriteError

_PRUNING = "the removal of dead code by rewrite"


@dataclass
class Rewrites:
    """The report of a rewrite. Each match is named as it was in its round."""

    nodes_before: int
    nodes_after: int = 0
    rounds: int = 0
    replaced: list[Match] = field(default_factory=list)
    passed_over: list[Match] = field(default_factory=list)
    """The matches that gave way to others."""
    blocked: list[Match] = field(default_factory=list)
    """The matches that are left at the end, and cannot be replaced."""
    is_finished: bool = True
    """False if the limit on rounds left something to replace."""


def rewritten(
    session: Session, compilation: Compilation, tolerance: float, most_rounds: int
) -> tuple[Model, Rewrites, list[Round]]:
    """Return the new model, a report without `nodes_after`, and the rounds.

    A pattern with no replacement is outlined.
    """
    if most_rounds < 1:
        raise InputError("the limit on rounds must be 1 or more")
    report = Rewrites(nodes_before=session.model.count(NODE))
    request = _RewriteRequest.of(compilation, tolerance, session.model)
    history = []
    current = _RewriteRound(session, request)
    while current.chosen and report.rounds < most_rounds:
        report.rounds += 1
        report.replaced += current.replaced
        report.passed_over += current.passed_over()
        history.append(current.record)
        current.refuse_changed_types()
        current = _RewriteRound(current.result, request)
    model = current.session.model
    if report.rounds and current.has_dead_code:
        prune = methodcaller("edited", current.pruning.edits())
        history.append(Round.of_one_edit(_PRUNING, prune))
        model = prune(model)
    report.blocked = current.blocked()
    report.is_finished = not current.chosen
    return model, report, history


def types_in_first_round(session: Session, compilation: Compilation, tolerance: float) -> ReplacedTypes:
    """Try the first round of a rewrite, and return the types of what it replaces."""
    request = _RewriteRequest.of(compilation, tolerance, session.model)
    return _RewriteRound(session, request).replaced_types()


class _RewriteRequest(NamedTuple):
    """What is the same in every round."""

    compilation: Compilation
    tolerance: float
    replacements: Mapping[str, Replacement]
    """For each pattern without cases, the first of its replacements that fits the model."""
    misfits: Mapping[str, str]
    """For each pattern that has replacements of which none fits, the reason."""

    @classmethod
    def of(cls, compilation: Compilation, tolerance: float, model: Model) -> _RewriteRequest:
        replacements, misfits = {}, {}
        for pattern in compilation.patterns:
            if pattern.has_cases:
                reasons = (replacement.misfit(model) for replacement in pattern.replacements)
                if reason := next(filter(None, reasons), ""):
                    misfits[pattern.name] = reason
            elif replacement := _first_fitting(pattern, model):
                replacements[pattern.name] = replacement
            elif pattern.replacements:
                misfits[pattern.name] = pattern.replacements[-1].misfit(model)
        return cls(compilation, tolerance, replacements, misfits)

    def forwarded_outputs(self) -> Iterator[tuple[str, int]]:
        """Yield a pattern and a position for each output that its replacement takes from an input."""
        for pattern, replacement in self.replacements.items():
            for position, output in enumerate(replacement.outputs):
                if output in replacement.inputs:
                    yield pattern, position


def _first_fitting(pattern: Pattern, model: Model) -> Replacement | None:
    return next((replacement for replacement in pattern.replacements if not replacement.misfit(model)), None)


class _RewriteRound:
    """The matches of one round, and the edits that replace them.

    A round ignores what the one before it left dead, and removes that along with its own matches.
    """

    def __init__(self, session: Session, request: _RewriteRequest) -> None:
        self.session, self.request = session, request
        self.matcher = matcher = Matcher(session, request.compilation, request.tolerance)
        dead = matcher.reasoner.derive(*reads.DEAD_CODE, meanwhile=matcher.preparation())
        self.has_dead_code = any(dead[name] for name in prune_reads.REMOVALS)
        self.pruning = Pruning(matcher.reasoner, session)
        patterns = request.compilation.patterns
        reasoner = near_matches(matcher.reasoner).assuming(
            ignored_node=dead["dead_node"],
            narrowed_node=list({(node,) for node, _ in (*dead["removed_slot"], *dead["removed_port"])}),
            pattern_unfit=list(request.misfits.items()),
            pattern_outlined=[(pattern.name,) for pattern in patterns if not pattern.replacements],
            pattern_forwards=list(request.forwarded_outputs()),
        )
        cases = request.compilation.cases
        case_relations = [name for relations in cases.values() for name in relations]
        self.rows = reasoner.read(*reads.MATCH, *reads.REPLACE, *case_relations)
        self._case_tables = {
            pattern.name: CaseTable(pattern, cases[pattern.name], reasoner)
            for pattern in patterns
            if pattern.has_cases
        }
        self.matches = Matches(matcher, reasoner)
        self.nodes_of = {
            row.id: set(matcher.candidates[row.id].nodes.values()) for row in sorted(self.rows["rewritable"])
        }
        """The nodes of each match that can be replaced."""

    @cached_property
    def chosen(self) -> list[int]:
        """The matches to replace: those that save the most nodes without overlapping."""
        return select_matches(
            benefits={id: self._benefit(id) for id in self.nodes_of},
            nodes_of=self.nodes_of,
            edges=self.rows["stretch_edge"],
            program=search_program(home_of(self.session.settings.rules), CHOICE),
            limits=self.matcher.reasoner.solver.limits,
        )

    def _case(self, id: int) -> ChosenCase | None:
        """Return what the rules of its pattern chose for a match, if they choose."""
        candidate = self.matcher.candidates[id]
        if candidate.pattern not in self._case_tables:
            return None
        bound_names = {*self.matcher.inputs(candidate), *candidate.constants, *candidate.variables}
        return self._case_tables[candidate.pattern].chosen(id, bound_names)

    def _replacement(self, id: int) -> Replacement | None:
        """Return the replacement of a match, or None if it is to be outlined."""
        if case := self._case(id):
            return case.replacement
        return self.request.replacements.get(self.matcher.candidates[id].pattern)

    def _benefit(self, id: int) -> int:
        """Count the nodes that replacing a match saves. One that saves none still counts for one."""
        replacement = self._replacement(id)
        new_nodes = replacement.size if replacement else 1  # an outlined match becomes one call
        return max(len(self.nodes_of[id]) - new_nodes, 1)

    @cached_property
    def replaced(self) -> list[Match]:
        """The chosen matches, by name."""
        return list(map(self.matches.named, self.chosen))

    def passed_over(self) -> Iterator[Match]:
        """Yield the matches that could be replaced but were not chosen, each with the reason."""
        match_of_node = {node: id for id in self.chosen for node in self.nodes_of[id]}
        for id in sorted(self.nodes_of.keys() - self.chosen):
            rivals = [match_of_node[node] for node in self.nodes_of[id] if node in match_of_node]
            if rivals:
                rival = self.matches.named(min(rivals))
                yield self.matches.named(id, f"it overlaps {rival.pattern} at {rival.root}")
            else:
                yield self.matches.named(id, "it would form a cycle with the chosen ones")

    def blocked(self) -> list[Match]:
        """List the candidates that are no legal match, and the legal matches that cannot be replaced."""
        legal = {row.id for row in self.rows["legal_match"]}
        blocked = list(self.matches.blocked)
        for id, rows in grouped_by_id(self.rows["rewrite_blocked"]).items():
            if id in legal:
                blocked.append(self.matches.named(id, "; ".join(f"it {row.why}" for row in rows)))
        return sorted(blocked, key=attrgetter("id"))

    @cached_property
    def record(self) -> Round:
        """The round as the history keeps it: first the pruning, and then one change per match."""
        suspects, changes = [Suspect(_PRUNING)], [self.pruning.edits()]
        for match, site in zip(self.replaced, self._sites(), strict=True):
            suspects.append(Suspect(f"the pattern {match.pattern} at {match.root!r}", match.outputs))
            replacement = self._replacement(match.id)
            changes.append(replacement_edits(site, replacement) if replacement else outlining_edits(site))
        must_reorder = bool(self.matcher.rows("candidate_horizon"))
        return Round(suspects, partial(_apply_changes, changes, must_reorder))

    @cached_property
    def result(self) -> Session:
        """A session on the model that this round makes."""
        return self.session.on(self.record.redo(self.session.model, len(self.record.edits)))

    def _sites(self) -> Iterator[MatchSite]:
        identities = grouped_by_id(self.rows["keeps_identity"])
        awaits = grouped_by_id(self.rows["match_awaits"])
        places: dict[int, int] = dict(self.matcher.reasoner.rows("node_place"))
        for id in self.chosen:
            candidate = self.matcher.candidates[id]
            constants = {name: [value] for name, value in candidate.constants.items()}
            bindings = {name: VariableBinding(text) for name, text in candidate.variables.items()}
            for node in candidate.compiled.nodes:
                for attribute, name in node.variables.items():
                    if name in bindings:
                        text = candidate.variables[name]
                        bindings[name] = VariableBinding(text, candidate.nodes[node.label], attribute)
            inputs: dict[str, Sequence[int | None]] = {**constants, **self.matcher.inputs(candidate)}
            if case := self._case(id):
                inputs |= {name: [value] for name, value in case.inputs.items()}
                bindings |= {name: VariableBinding(text) for name, text in case.variables.items()}
            yield MatchSite(
                pattern=candidate.pattern,
                root=candidate.root,
                nodes=sorted(self.nodes_of[id], key=places.__getitem__),
                inputs=inputs,
                outputs=candidate.outputs,
                bindings=bindings,
                identities=[row.value for row in identities[id]],
                awaits=[row.node for row in awaits[id]],
            )

    def replaced_types(self) -> ReplacedTypes:
        """List the types of the outputs of the chosen matches, before and after this round."""
        outputs = [value for id in self.chosen for value in self.matcher.candidates[id].outputs]
        return ReplacedTypes(self.session, self.result, outputs)

    def refuse_changed_types(self) -> None:
        """Raise RewriteError if the rules find that a replacement changes the type of an output."""
        types = self.replaced_types()
        reasoner = self.matcher.reasoner.with_provider(type_check.PROVIDER, types)
        refused = reasoner.read("replacement_refused")["replacement_refused"]
        if not refused:
            return
        value = min(row.value for row in refused)
        candidates = (self.matcher.candidates[id] for id in self.chosen)
        sources = (each.compiled.pattern.source for each in candidates if value in each.outputs)
        source = next(sources, "this round")  # the user's own rules may refuse any value
        name = self.session.model.names(VALUE)[value]
        raise RewriteError(f"the replacement in {source} does not fit {name}: {types.describe(value)}")


def _apply_changes(changes: Sequence[Sequence[Edit]], must_reorder: bool, model: Model, count: int) -> Model:
    """Apply the first `count` changes of a round, each of which is a list of edits."""
    model = model.edited(edit for change in changes[:count] for edit in change)
    if not must_reorder:
        return model
    # A reader of an early output may now stand before the node that makes it.
    return model.edited([SetOrder([node for nodes in run_order(model).values() for node in nodes])])
