"""Give the rules the results of inference, which runs when a question first needs it.

Every command imports this module, so it imports the rest of the package late.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from pyanalyzer.analyses.shapes import reads
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.core.session import Computation, Session
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.analyses.shapes.dispatch import FunctionTable
    from pyanalyzer.analyses.shapes.input_axes import InputAxes
    from pyanalyzer.analyses.shapes.relations import InferredRelations
    from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
    from pyanalyzer.analyses.shapes.tensor_info import TensorInfo

_ABOUT_FUNCTIONS = ("op_function", "attached_function", "declared_value", "declarations_checked")
_ABOUT_FAILURES = ("inference_outcome", "inference_failure", "verify_finding", "stale_declaration")


class ShapeProvider:
    """Gives the inferred relations. It refuses if inference fails, unless the settings say to keep going."""

    def __init__(self, session: Session) -> None:
        self.session = session
        shared = session.parent and session.parent.reasoner.providers[SHAPES.name]
        self.inference: Inference = (
            shared.inference if isinstance(shared, ShapeProvider) else Inference(session)
        )

    def rows(self, relation: str) -> Rows:
        """Return the rows of a relation that is declared with `provider=shapes`."""
        if relation not in (*_ABOUT_FUNCTIONS, *_ABOUT_FAILURES) and not self.session.settings.keep_going:
            raise_failures(self.session)
        return self.inference.rows(relation)


def inference_of(session: Session) -> Inference:
    """Return the inference behind a session's shapes."""
    provider = session.reasoner.providers[SHAPES.name]
    assert isinstance(provider, ShapeProvider)
    return provider.inference


def inference_task(session: Session) -> Callable[[], object]:
    """Return a function that runs inference, and is fit to be called while an engine is busy."""
    inference = inference_of(session)
    inference.pick_functions()
    return partial(inference.rows, "inference_failure")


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
        self._is_running = False

    @property
    def infos(self) -> Sequence[TensorInfo | None]:
        """What is known of each value, by id. An optional argument that a call leaves out has None."""
        return self._results.infos

    def rows(self, relation: str) -> Rows:
        """Return the rows of an inferred relation, whether or not inference fails somewhere."""
        if relation not in self._tables:
            self._tables[relation] = self._compute(relation)
        return self._tables[relation]

    def pick_functions(self) -> None:
        """Ask the rules which functions to run. With the built-in rules, inference then needs no engine."""
        from pyanalyzer.analyses.shapes.wiring import wiring_of

        if not self._has_stored_answers:
            self.session.reasoner.derive(*reads.SMALL_RELATIONS, meanwhile=partial(wiring_of, self.model))

    def _compute(self, relation: str) -> Rows:
        if self._has_stored_answers:
            return self.model.rows(relation)
        if relation == "op_function":
            return list(self._function_table.op_function_rows())
        if relation == "attached_function":
            return list(self._function_table.attached)
        if relation == "declarations_checked":
            return [()]
        if relation == "declared_value":
            return [(value,) for value in self.shape_functions.declared()]
        if relation == "fixes_format":
            return [*self._results.rows(relation), *self.model.rows(relation)]
        return self._results.rows(relation)

    @cached_property
    def _is_export(self) -> bool:
        """Whether the model is a fact folder that holds the answers of the model it was exported from."""
        return bool(self.model.rows("inference_outcome"))

    @cached_property
    def _has_stored_answers(self) -> bool:
        return self._is_export and self.settings.says_nothing and not self._stale_values

    @cached_property
    def _stale_values(self) -> list[int]:
        return list(self.session.formats.named(self.model.operators).stale_shapes(self.model))

    @cached_property
    def shape_functions(self) -> ShapeFunctions:
        """What the model's format contributes."""
        from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions

        return self.session.format.shape_functions(self.model) or ShapeFunctions(self.model)

    @cached_property
    def input_axes(self) -> InputAxes:
        """The axes of the inputs, as the model declares them. Asking for them does not run inference."""
        from pyanalyzer.analyses.shapes.input_axes import InputAxes

        return InputAxes(self.shape_functions)

    @cached_property
    def _function_table(self) -> FunctionTable:
        from pyanalyzer.analyses.shapes.dispatch import FunctionTable

        user_functions = [self.shape_functions.adapt(each) for each in self.settings.functions]
        return FunctionTable(self.shape_functions, user_functions)

    @cached_property
    def _results(self) -> InferredRelations:
        if self._is_running:
            raise InputError("the rules that pick a function depend on what the functions compute")
        self._is_running = True
        try:
            return self._run()
        finally:
            self._is_running = False

    def _run(self) -> InferredRelations:
        from pyanalyzer.analyses.shapes.dispatch import Dispatch
        from pyanalyzer.analyses.shapes.presets import DeclarationTrust, Presets
        from pyanalyzer.analyses.shapes.propagation import Propagation
        from pyanalyzer.analyses.shapes.relations import InferredRelations
        from pyanalyzer.analyses.shapes.state import InferenceState
        from pyanalyzer.analyses.shapes.wiring import wiring_of

        self.pick_functions()
        reasoner, wiring = self.session.reasoner, wiring_of(self.model)
        dispatch = Dispatch(self._function_table, wiring.ops, reasoner)
        are_hints = self.session.formats.named(self.model.operators).declarations_are_hints
        ignored = [value for node in dispatch.picked_unknown for value in wiring.outputs[node]]
        if are_hints and self.settings.ignores_declarations:
            inputs = {value for (value,) in self.model.rows("model_input")}
            ignored += self.shape_functions.declared().keys() - inputs
        trust = DeclarationTrust(
            sizes_are_current=self._is_export or not are_hints,
            stale_values=self._stale_values,
            ignored_values=ignored,
        )
        state = InferenceState(wiring, Presets(self.shape_functions, self.settings, trust), reasoner)
        propagation = Propagation(state, dispatch, self._ruled_out_roles())
        propagation.run()
        return InferredRelations(propagation)

    def _ruled_out_roles(self) -> dict[bool, set[str]]:
        """Return the roles of the branches that cannot run, for each value of a condition."""
        roles: dict[bool, set[str]] = {False: set(), True: set()}
        for row in self.session.reasoner.read("branch_ruled_out")["branch_ruled_out"]:
            roles[bool(row.condition)].add(row.role)
        return roles


SHAPES = Computation("shapes", reads.ALL, ShapeProvider)
