"""Simplify a model round by round, until the rules change nothing more."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from operator import methodcaller
from typing import NamedTuple

from pyanalyzer.analyses.prune import reads as prune_reads
from pyanalyzer.analyses.prune.pruner import Pruning
from pyanalyzer.analyses.shapes.results import value_types
from pyanalyzer.analyses.simplify.provider import evidence_of
from pyanalyzer.analyses.simplify.report import DiscardedResult, NodeNote, Simplifications
from pyanalyzer.analyses.simplify.rounds import NodeReason, SimplifyRound
from pyanalyzer.core.dim_formulas import fixed_sizes
from pyanalyzer.core.edits import Edit, LiftConstants, SetTypes
from pyanalyzer.core.every_size import for_every_size
from pyanalyzer.core.history import Round
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.core.session import Session
from pyanalyzer.errors import InputError, RewriteError

MOST_ROUNDS = 200
"""Each round settles a level of nested branches, and those are at most 100 deep."""


class SimplifiedModel(NamedTuple):
    """A model, the rounds that made it, and their report."""

    model: Model
    rounds: Sequence[Round]
    report: Simplifications


def simplified(session: Session, *, fix_dims: bool) -> SimplifiedModel:
    """Simplify a model. With `fix_dims`, the sizes of the session first go into its inputs."""
    if LiftConstants not in session.model.supported_edits:
        raise InputError(f"cannot simplify {session.model.description}; query answers what would go")
    start = _Simplifier(for_every_size(session, ignores_declarations=True))
    bytes_before = start.file_bytes()
    if fix_dims:
        start.apply("the fixing of the dims", [fixed_interface(session)])
    result, discarded = _simplified_within(start, most_bytes=max(bytes_before, start.file_bytes()))
    model = result.session.model
    report = Simplifications(
        nodes_before=session.model.count(NODE),
        nodes_after=model.count(NODE),
        bytes_before=bytes_before,
        bytes_after=result.file_bytes(),
        rounds=result.rounds,
        removed=result.removed,
        unfolded=result.unfolded,
        discarded=discarded,
    )
    return SimplifiedModel(model, result.history, report)


def _simplified_within(start: _Simplifier, most_bytes: int) -> tuple[_Simplifier, list[DiscardedResult]]:
    """Try ever more cautious ways until the file does not grow, which shows only once a model is edited."""
    discarded: list[DiscardedResult] = []
    # At first, storing a small constant is taken to be free. Where that adds up to a larger file, nothing is.
    for folds_must_pay, instead in (
        (False, "each fold had to free as many bytes as it adds"),
        (True, "only dead code was removed"),
    ):
        result = start.fork(folds_must_pay=folds_must_pay)
        result.run()
        if (file_bytes := result.file_bytes()) <= most_bytes:
            return result, discarded
        discarded.append(DiscardedResult(result.session.model.count(NODE), file_bytes, instead))
    # Names and headers take room too, which the rules do not count. That can tip a very small model.
    return start.pruned_instead_of(result), discarded


def fixed_interface(session: Session) -> SetTypes:
    """Declare the user's sizes on the inputs, and what follows from them on the outputs."""
    if not (session.settings.dims or session.settings.shapes):
        raise InputError("--fix-dims needs a size to fix; give --dim or --shape")
    # A dim whose formula is still open keeps its own name.
    sized = session.changed(
        settings=replace(session.settings, dims=fixed_sizes(session.settings.dims), bounds={})
    )
    rows = session.model.rows
    return SetTypes(value_types(sized, [value for (value,) in (*rows("model_input"), *rows("model_output"))]))


class _Simplifier:
    """A model on its way to the fixpoint, with what has been done to it."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.folds_must_pay = False
        self.rounds = 0
        self.history: list[Round] = []
        self.removed: list[NodeNote] = []
        self.unfolded: list[NodeNote] = []

    def fork(self, *, folds_must_pay: bool = False) -> _Simplifier:
        """Return a copy that can be taken further, and thrown away."""
        fork = copy(self)
        fork.history, fork.removed = list(self.history), list(self.removed)
        if folds_must_pay:
            fork.folds_must_pay = True
            fork._move_to(self.session.model)
        return fork

    def pruned_instead_of(self, grown: _Simplifier) -> _Simplifier:
        """Return a copy that has only lost its dead code, and that says why the other nodes stay."""
        fork = self.fork()
        fork._prune()
        left = set(fork.session.model.names(NODE))
        kept = [note._replace(reason="removing it would make the file grow") for note in grown.removed]
        fork.unfolded = [note for note in (*kept, *grown.unfolded) if note.node in left]
        return fork

    def file_bytes(self) -> int:
        """Return the size of the model as it would be written now."""
        return evidence_of(self.session).evaluator.file_bytes()

    def apply(self, description: str, edits: Sequence[Edit]) -> None:
        """Edit the model, and record that for verification."""
        redo = methodcaller("edited", edits)
        self.history.append(Round.of_one_edit(description, redo))
        self._move_to(redo(self.session.model))

    def _move_to(self, model: Model) -> None:
        given = {"folds_must_pay": [()]} if self.folds_must_pay else {}
        self.session = self.session.changed(reasoner=replace(self.session.reasoner, model=model, given=given))

    def run(self) -> None:
        """Apply the rules and prune in turn, until a round finds nothing to do."""
        previous = None
        for _ in range(MOST_ROUNDS):
            current = SimplifyRound(self.session, previous)
            self.rounds += 1
            if current.has_edits:
                self.removed += self._named(current.removed())
                self.apply(f"round {self.rounds} of simplify", current.edits())
            if current.has_edits or previous is None:
                self._prune()
            if self.session is current.session:
                if not current.may_have_missed:
                    self.unfolded = self._named(current.refused())
                    return
                self._move_to(self.session.model)  # a new session, for a round on all of the model
            previous = current
        raise RewriteError(f"the rules still change the model after {MOST_ROUNDS} rounds")

    def _prune(self) -> None:
        while True:
            reasoner = self.session.reasoner
            found = reasoner.derive(*prune_reads.EDITS)
            if not any(found[name] for name in prune_reads.REMOVALS):
                return
            dead = sorted(found["removed_node"])
            self.removed += self._named(NodeReason(node, "no reader is left") for (node,) in dead)
            self.apply("the removal of dead code by simplify", Pruning(reasoner, self.session).edits())
            if not found["may_prune_more"]:
                return

    def _named(self, reasons: Iterable[NodeReason]) -> list[NodeNote]:
        model = self.session.model
        ops: dict[int, str] = dict(model.rows("node_op"))
        return [NodeNote(model.names(NODE)[node], ops[node], reason) for node, reason in reasons]
