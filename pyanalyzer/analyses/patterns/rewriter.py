"""Replace matches, prune what died, infer again, and repeat."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import NamedTuple

from pyanalyzer.analyses.patterns import reads
from pyanalyzer.analyses.patterns.candidates import Matcher, by_id
from pyanalyzer.analyses.patterns.compiler import Compilation
from pyanalyzer.analyses.patterns.library import CHOICE
from pyanalyzer.analyses.patterns.matches import Match, Matches
from pyanalyzer.analyses.patterns.selection import chosen
from pyanalyzer.analyses.prune import reads as prune_reads
from pyanalyzer.analyses.prune.pruner import Pruning
from pyanalyzer.analyses.shapes.results import value_types
from pyanalyzer.core.edits import Edits, Fusion, ValueType
from pyanalyzer.core.history import Round, Suspect
from pyanalyzer.core.model import Model
from pyanalyzer.core.pattern import Pattern, Replacement
from pyanalyzer.core.rulebook import NODE, VALUE, home_of, search_program
from pyanalyzer.core.session import Session
from pyanalyzer.core.structure import run_order
from pyanalyzer.errors import InputError, RewriteError

_PRUNING = Suspect("the removal of dead code by rewrite")


@dataclass
class Rewrites:
    """What rewriting did. Each match is named as it was in its round."""

    nodes_before: int
    nodes_after: int = 0
    rounds: int = 0
    replaced: list[Match] = field(default_factory=list)
    passed_over: list[Match] = field(default_factory=list)
    blocked: list[Match] = field(default_factory=list)
    """Those that are left at the end."""
    is_finished: bool = True
    """False if the limit on rounds left something to replace."""


def rewritten(
    session: Session, compilation: Compilation, tolerance: float, most_rounds: int
) -> tuple[Model, Rewrites, list[Round]]:
    """Return the new model, a report and the rounds. A pattern with no replacement is outlined."""
    if most_rounds < 1:
        raise InputError("the limit on rounds must be 1 or more")
    report = Rewrites(session.model.count(NODE))
    start = partial(_Round, compilation, tolerance, _fitting(compilation.patterns, session.model))
    round, history = start(session), []
    while round.chosen and report.rounds < most_rounds:
        report.rounds += 1
        report.replaced += round.replaced
        report.passed_over += round.passed_over()
        history.append(done := round.recorded())
        last, round = round, start(round.session.on(done.redo(round.model, len(done.edits))))
        last.refuse_other_types(round.session)
    model = round.session.model
    if report.rounds and round.dead:
        removals = round.pruning.edits()
        history.append(Round.of_one_edit(_PRUNING.description, methodcaller("edited", removals)))
        model = model.edited(removals)
    report.blocked, report.is_finished, report.nodes_after = (
        round.blocked(),
        not round.chosen,
        model.count(NODE),
    )
    return model, report, history


def _apply(edits: Edits, reorders: bool, model: Model, count: int) -> Model:
    """Apply the first `count` edits of a round: its pruning, and then its fusions."""
    model = model.edited(replace(edits, fusions=edits.fusions[: count - 1]))
    if not reorders:
        return model
    # A reader of an early output may now stand before the node that makes it.
    return model.edited(Edits(order=[node for nodes in run_order(model).values() for node in nodes]))


class _Round:
    """What the round before left dead is ignored by this one, and goes along with its matches."""

    def __init__(
        self, compilation: Compilation, tolerance: float, fitting: _Fitting, session: Session
    ) -> None:
        self.session, self.model = session, session.model
        self.matcher = matcher = Matcher(session, compilation, tolerance)
        found = matcher.reasoner.derive(*matcher.relations, *prune_reads.EDITS, "dead_node")
        self.dead = any(found[name] for name in prune_reads.REMOVALS)
        self.pruning = Pruning(matcher.reasoner, session)
        self.replacements = fitting.replacements
        reasoner = matcher.reasoner.assuming(
            ignored_node=found["dead_node"],
            narrowed_node=list({(node,) for node, _ in (*found["removed_slot"], *found["removed_port"])}),
            pattern_unfit=list(fitting.unfit.items()),
            pattern_outlined=[(each.name,) for each in compilation.patterns if not each.replacements],
            pattern_forwards=[
                (name, position)
                for name, new in self.replacements.items()
                for position, output in enumerate(new.outputs)
                if output in new.inputs
            ],
        )
        self.found = reasoner.derive(*reads.MATCH, *reads.REPLACE)
        self.matches = Matches(matcher, reasoner)
        self.parts = {
            id: set(matcher.candidates[id].nodes.values()) for (id,) in sorted(self.found["rewritable"])
        }

    @cached_property
    def chosen(self) -> list[int]:
        """A replacement that saves no node still counts for one."""
        sizes = {name: new.size for name, new in self.replacements.items()}
        candidates = self.matcher.candidates
        benefits = {
            id: max(len(nodes) - sizes.get(candidates[id].pattern, 1), 1) for id, nodes in self.parts.items()
        }
        rules = search_program(home_of(self.session.settings.rules), CHOICE)
        return chosen(
            benefits, self.parts, self.found["stretch_edge"], rules, self.matcher.reasoner.solver.limits
        )

    @cached_property
    def replaced(self) -> list[Match]:
        return list(map(self.matches.named, self.chosen))

    def passed_over(self) -> Iterator[Match]:
        taker = {node: id for id in self.chosen for node in self.parts[id]}
        for id in sorted(self.parts.keys() - self.chosen):
            reason = "it would form a cycle with the chosen ones"
            if rivals := [taker[node] for node in self.parts[id] if node in taker]:
                rival = self.matches.named(min(rivals))
                reason = f"it overlaps {rival.pattern} at {rival.root}"
            yield self.matches.named(id, reason)

    def blocked(self) -> list[Match]:
        legal = {id for (id,) in self.found["legal_match"]}
        reasons = {id: whys for id, whys in by_id(self.found["rewrite_blocked"]).items() if id in legal}
        unfit = [
            self.matches.named(id, "; ".join(f"it {why}" for (why,) in whys)) for id, whys in reasons.items()
        ]
        return sorted([*unfit, *self.matches.blocked], key=lambda each: each.id)

    def recorded(self) -> Round:
        edits = replace(self.pruning.edits(), fusions=list(self._fusions()))
        return Round(
            [
                _PRUNING,
                *(Suspect(f"the pattern {x.pattern} at {x.root!r}", x.outputs) for x in self.replaced),
            ],
            partial(_apply, edits, bool(self.matcher.rows("candidate_horizon"))),
        )

    def _fusions(self) -> Iterator[Fusion]:
        identities, awaits = by_id(self.found["keeps_identity"]), by_id(self.found["match_awaits"])
        places: dict[int, int] = dict(self.matcher.reasoner.rows("node_place"))
        for id in self.chosen:
            each = self.matcher.candidates[id]
            sources = {
                variable: (each.nodes[node.label], name)
                for node in each.compiled.nodes
                for name, variable in node.variables.items()
            }
            yield Fusion(
                each.pattern,
                each.root,
                sorted(self.parts[id], key=places.__getitem__),
                {**{name: [value] for name, value in each.constants.items()}, **self.matcher.inputs(each)},
                each.outputs,
                each.variables,
                sources,
                self.replacements.get(each.pattern),
                [value for (value,) in identities[id]],
                [node for (node,) in awaits[id]],
            )

    def refuse_other_types(self, after: Session) -> None:
        """An output that keeps its name must keep its type."""
        names, new_names = self.model.names(VALUE), after.model.names(VALUE)
        makers = {value: id for id in self.chosen for value in self.matcher.candidates[id].outputs}
        olds = {names[value]: value for value in makers}
        news = {value: olds[name] for value, name in enumerate(new_names) if name in olds}
        before, now = value_types(self.session, makers), value_types(after, news)
        failures: dict[int, str] = dict(after.rows("inference_failure"))
        faults = {x: failures[node] for node, _, x in after.model.rows("node_output") if node in failures}
        for new, old in news.items():
            if old in before and (new in faults or (new in now and _contradict(before[old], now[new]))):
                source = self.matcher.candidates[makers[old]].compiled.pattern.source
                cause = faults.get(new) or f"it was {_spelled(before[old])} and would be {_spelled(now[new])}"
                raise RewriteError(f"the replacement in {source} does not fit {names[old]}: {cause}")


def _contradict(old: ValueType, new: ValueType) -> bool:
    if old.dtype != new.dtype or old.shape is None or new.shape is None:
        return old.dtype != new.dtype
    sizes = [
        pair for pair in zip(old.shape, new.shape, strict=False) if all(isinstance(x, int) for x in pair)
    ]
    return len(old.shape) != len(new.shape) or any(one != other for one, other in sizes)


def _spelled(type: ValueType) -> str:
    dtype, shape = type.texts()
    return dtype if shape is None else f"{dtype}[{shape}]"


class _Fitting(NamedTuple):
    """The first replacement of each pattern that fits the model, and for the others, why none does."""

    replacements: Mapping[str, Replacement]
    unfit: Mapping[str, str]


def _fitting(patterns: Sequence[Pattern], model: Model) -> _Fitting:
    replacements, unfit = {}, {}
    for pattern in patterns:
        if fitting := [each for each in pattern.replacements if not each.misfit(model)]:
            replacements[pattern.name] = fitting[0]
        elif pattern.replacements:
            unfit[pattern.name] = pattern.replacements[-1].misfit(model)
    return _Fitting(replacements, unfit)
