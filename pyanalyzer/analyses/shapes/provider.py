"""Give the rules the results of inference, which runs when a question first needs it.

Every command imports this module, so it imports the rest of the package late.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from pyanalyzer.analyses.shapes import reads
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.core.session import Computation, Session
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.analyses.shapes.dispatch import Functions
    from pyanalyzer.analyses.shapes.relations import Results
    from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions

_ABOUT_FUNCTIONS = ("op_function", "attached_function", "declared_value", "declarations_checked")
_ABOUT_FAILURES = ("inference_outcome", "inference_failure", "verify_finding", "stale_declaration")


class ShapeProvider:
    """Refuses to give shapes if inference fails, unless the session's settings say to keep going."""

    def __init__(self, session: Session) -> None:
        self.session = session
        shared = session.parent and session.parent.reasoner.providers[SHAPES.name]
        self.inference: Inference = (
            shared.inference if isinstance(shared, ShapeProvider) else Inference(session)
        )

    def rows(self, relation: str) -> Rows:
        if relation not in (*_ABOUT_FUNCTIONS, *_ABOUT_FAILURES) and not self.session.settings.keep_going:
            raise_failures(self.session)
        return self.inference.rows(relation)


def raise_failures(session: Session) -> None:
    """Raise InputError if inference fails at any node."""
    if failures := session.rows("inference_failure"):
        more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
        node, message = failures[0]
        raise InputError(
            f"inference fails at {session.model.names(NODE)[node]}{more}: {message}; --keep-going leaves "
            "that unknown"
        )


class Inference:
    """Runs inference on one model at most once, and keeps each relation that is asked for."""

    def __init__(self, session: Session) -> None:
        self.session, self.model, self.settings = session, session.model, session.settings
        self._tables: dict[str, Rows] = {}
        self._is_dispatching = False

    def rows(self, relation: str) -> Rows:
        if relation not in self._tables:
            self._tables[relation] = self._compute(relation)
        return self._tables[relation]

    def _compute(self, relation: str) -> Rows:
        if self._has_stored_answers:
            return self.model.rows(relation)
        if relation == "op_function":
            return list(self._functions.op_rows())
        if relation == "attached_function":
            return list(self._functions.attached)
        if relation == "declarations_checked":
            return [()]
        if relation == "declared_value":
            return list(zip(self._library.declared()))
        if relation == "fixes_format":
            return [*self._results.rows(relation), *self.model.rows(relation)]
        return self._results.rows(relation)

    @cached_property
    def _has_stored_answers(self) -> bool:
        """Whether the model is a fact folder that holds the answers of the model it was exported from."""
        is_export = bool(self.model.rows("inference_outcome"))
        return is_export and self.settings.says_nothing and not self._stale_shapes

    @cached_property
    def _stale_shapes(self) -> list[int]:
        return list(self.session.formats.named(self.model.operators).stale_shapes(self.model))

    @cached_property
    def _library(self) -> ShapeFunctions:
        from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions

        library: ShapeFunctions = self.session.format.shape_functions(self.model) or ShapeFunctions(
            self.model
        )
        are_hints = self.session.formats.named(self.model.operators).declarations_are_hints
        library.declarations_narrow = not are_hints or bool(self.model.rows("inference_outcome"))
        library.stale_shapes = self._stale_shapes
        return library

    @cached_property
    def _functions(self) -> Functions:
        from pyanalyzer.analyses.shapes.dispatch import Functions

        return Functions(self._library, list(map(self._library.adapted, self.settings.functions)))

    @cached_property
    def _results(self) -> Results:
        from pyanalyzer.analyses.shapes.dispatch import Dispatch
        from pyanalyzer.analyses.shapes.presets import Presets
        from pyanalyzer.analyses.shapes.propagation import Propagation
        from pyanalyzer.analyses.shapes.relations import Results

        if self._is_dispatching:
            raise InputError("the rules that pick a function depend on what the functions compute")
        self._is_dispatching = True
        try:
            picks = Dispatch(self._functions, self.session.reasoner.derive(*reads.DISPATCH))
        finally:
            self._is_dispatching = False
        presets = Presets(self._library, self.settings)
        return Results(Propagation(self._library, picks, presets, self._results_of_model()).run())

    def _results_of_model(self) -> set[int]:
        """Return its outputs, or those that it will have after the pruning that is under way."""
        rows = self.session.rows
        kept = set(rows("kept_value")) or set(rows("model_output")) - set(rows("dropped_output"))
        return {value for (value,) in kept}


SHAPES = Computation("shapes", reads.DISPATCH, ShapeProvider)
