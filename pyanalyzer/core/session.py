"""Inference for one model, done when a question first needs it. This module imports little."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from pyanalyzer.analyses.memory.checker import Geometry
from pyanalyzer.analyses.memory.schedule import Order
from pyanalyzer.analyses.shapes.old_facts import narrowed_values
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, load_rules, schema
from pyanalyzer.core.settings import Settings
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.analyses.shapes.dispatch import Functions
    from pyanalyzer.analyses.shapes.relations import Results
    from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions

_ABOUT_FUNCTIONS = ("op_function", "attached_function", "declared_value", "declarations_checked")
_ABOUT_FAILURES = ("inference_outcome", "inference_failure", "verify_finding", "stale_declaration")
_LIBRARIES = {
    "OnnxModel": "onnx.library.OnnxLibrary",
    "GeModel": "ge.library.GeLibrary",
    "TorchModel": "torch.TorchLibrary",
}


class Session:
    def __init__(self, reasoner: Reasoner, settings: Settings, shared: Session | None = None) -> None:
        self.settings, self.model, self._shared = settings, reasoner.model, shared
        plain = replace(reasoner, computers=(self, Order(self.model, settings.schedule)))
        self.reasoner = replace(plain, computers=(*plain.computers, Geometry(plain, self.model.alignment)))
        """One that can also ask about shapes, order and the model's own plan."""
        self._tables: dict[str, Rows] = {}
        self._is_dispatching = False

    def on(self, model: Model) -> Session:
        """The same rules and settings on another model."""
        return (
            self
            if model is self.model
            else Session(replace(self.reasoner, model=model, given={}), self.settings)
        )

    @cached_property
    def safe_reasoner(self) -> Reasoner:
        """Without the profile, whose answers are there to reproduce another tool."""
        if self.settings.profile == "default":
            return self.reasoner
        return replace(self.reasoner, program=load_rules(self.model.operators, paths=self.settings.rules))

    @cached_property
    def lenient(self) -> Session:
        """Where inference fails, it leaves the shapes unknown. It shares the work of this one."""
        return Session(self.reasoner, replace(self.settings, keep_going=True), self)

    def gives(self, relation: str) -> bool:
        declared = schema(self.model.operators).get(relation)
        is_table = relation in ("op_keeps_format", "op_reads_shape")
        return declared is not None and declared.place.file == "facts/inference.dl" and not is_table

    def rows(self, relation: str) -> Rows:
        if relation not in (*_ABOUT_FUNCTIONS, *_ABOUT_FAILURES) and not self.settings.keep_going:
            self.raise_failures()
        return self.rows_despite_failures(relation)

    def rows_despite_failures(self, relation: str) -> Rows:
        if self._shared:
            return self._shared.rows_despite_failures(relation)
        if relation not in self._tables:
            self._tables[relation] = self._compute(relation)
        return self._tables[relation]

    def raise_failures(self) -> None:
        if failures := self.rows_despite_failures("inference_failure"):
            more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
            node, message = failures[0]
            raise InputError(
                f"inference fails at {self.model.names(NODE)[node]}{more}: {message}; --keep-going leaves "
                "that unknown"
            )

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
        return [
            *self.results.rows(relation),
            *(self.model.rows(relation) if relation == "fixes_format" else ()),
        ]

    @cached_property
    def _has_stored_answers(self) -> bool:
        """A fact folder holds the answers of the model that it was exported from."""
        is_export = bool(self.model.rows("inference_outcome"))
        return is_export and self.settings.says_nothing and not narrowed_values(self.model)

    @cached_property
    def _library(self) -> ShapeFunctions:
        return _library_of(self.model)

    @cached_property
    def _functions(self) -> Functions:
        from pyanalyzer.analyses.shapes.dispatch import Functions

        return Functions(self._library, list(map(self._library.adapted, self.settings.functions)))

    @cached_property
    def results(self) -> Results:
        from pyanalyzer.analyses.shapes import dispatch
        from pyanalyzer.analyses.shapes.presets import Presets
        from pyanalyzer.analyses.shapes.propagation import Propagation
        from pyanalyzer.analyses.shapes.relations import Results

        if self._is_dispatching:
            raise InputError("the rules that pick a function depend on what the functions compute")
        self._is_dispatching = True
        try:
            picks = dispatch.Dispatch(self._functions, self.reasoner.derive(*dispatch.RELATIONS))
        finally:
            self._is_dispatching = False
        presets = Presets(self._library, self.settings)
        return Results(Propagation(self._library, picks, presets, self._results_of_model()).run())

    def _results_of_model(self) -> set[int]:
        """Its outputs, or those that it will have after the pruning that is under way."""
        rows = self.reasoner.rows
        kept = set(rows("kept_value")) or set(rows("model_output")) - set(rows("dropped_output"))
        return {value for (value,) in kept}


def _library_of(model: Model) -> ShapeFunctions:
    """Imported by name, since each brings a heavy library."""
    module, _, name = _LIBRARIES.get(type(model).__name__, "library.Library").rpartition(".")
    library: ShapeFunctions = getattr(import_module(f"pyanalyzer.inference.{module}"), name)(model)
    return library
