"""Run the picked shape and range functions over a model, producers first."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pyanalyzer.analyses.shapes.control import ControlFlow
from pyanalyzer.analyses.shapes.declarations import ContradictionError
from pyanalyzer.analyses.shapes.dims import Cause, Unknown
from pyanalyzer.analyses.shapes.dispatch import Dispatch
from pyanalyzer.analyses.shapes.functions import NodeView, RunAgain, UserFunction
from pyanalyzer.analyses.shapes.passes import InferencePass, PassMerger, Semantics
from pyanalyzer.analyses.shapes.presets import ImpossibleBoundError
from pyanalyzer.analyses.shapes.state import InferenceState
from pyanalyzer.analyses.shapes.symbols import Symbolizer
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, with_range
from pyanalyzer.analyses.shapes.user_results import read_user_result
from pyanalyzer.core.dim_formulas import ImpossibleSizeError
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.errors import AnalyzerError

MOST_ROUNDS = 10


class _PassResult(NamedTuple):
    """A copy of what one pass found."""

    infos: list[Any]
    failures: dict[int, str]
    skipped: set[int]


class Propagation:
    """Fills in an InferenceState.

    A large model has few distinct nodes, so the outputs of a node are cached by its signature and inputs.
    `ruled_out_roles` gives the role of the branch that cannot run, for each value of a condition.
    """

    def __init__(
        self, state: InferenceState, dispatch: Dispatch, ruled_out_roles: Mapping[bool, set[str]]
    ) -> None:
        self.state, self.dispatch = state, dispatch
        self._wiring, self._presets = state.wiring, state.presets
        self._control = ControlFlow(state, self._run_graph, ruled_out_roles)
        self._uncached_nodes = dispatch.individual_nodes() | self._wiring.subgraphs.keys()
        self.signatures: list[Hashable] = list(state.shape_functions.signatures())
        """The signature of each node, or None for one that shares its results with no other."""
        for node in self._uncached_nodes:
            self.signatures[node] = None
        self._postponed: set[int] = set()
        """The nodes whose functions raised RunAgain in this round."""
        self._output_cache: dict[Hashable, Sequence[TensorInfo]] = {}
        self._preset_cache: dict[tuple[TensorInfo, TensorInfo | None], TensorInfo] = {}

    def run(self) -> None:
        """Infer the whole model, in as many passes as it needs."""
        nonzero = self.state.nonzero
        self._set_inputs_and_initializers()
        self._run_pass(Semantics.SPECIFICATION)
        if nonzero.would_help:
            nonzero.raise_bounds()
        if nonzero.raised_too_late:
            self._output_cache.clear()
            self._preset_cache.clear()
            self._run_pass(Semantics.SPECIFICATION)
        if self.state.current_pass.disputes:
            self._merge_runtime_passes()

    def _set_inputs_and_initializers(self) -> None:
        state, model = self.state, self.state.model
        stored = state.shape_functions.stored()
        for value in [*self._presets.inputs, *(value for (value,) in model.rows("initializer"))]:
            # The default of an input says nothing, since a caller can override it.
            is_given = value in self._presets.given_inputs
            info = TensorInfo() if is_given else stored.get(value, TensorInfo())
            try:
                state.infos[value] = state.with_presets(value, info, Symbolizer(state.interner))
            except ValueError as error:
                raise ImpossibleSizeError(f"{model.names(VALUE)[value]}: {error}") from None

    def _merge_runtime_passes(self) -> None:
        """Infer the model again as the runtime would, and keep what holds wherever the model can run."""
        state = self.state
        merger = PassMerger(min(state.current_pass.disputes))
        results = [self._pass_result()]
        for semantics in (Semantics.RUNTIME, Semantics.RUNTIME_WITHOUT_TRIPS):
            if semantics in state.current_pass.disputes.values():
                # A bound that cannot hold in this pass rules the pass out.
                with suppress(ImpossibleBoundError):
                    self._run_pass(semantics)
                    results.append(self._pass_result())
        fewest_failures = min(len(each.failures) for each in results)
        results = [each for each in results if len(each.failures) == fewest_failures]
        state.failures, state.skipped = results[0].failures, results[0].skipped
        for value, infos in enumerate(zip(*(each.infos for each in results), strict=True)):
            state.infos[value] = merger.merge(value, infos) if all(infos) else infos[0]

    def _pass_result(self) -> _PassResult:
        return _PassResult(list(self.state.infos), dict(self.state.failures), set(self.state.skipped))

    def _run_pass(self, semantics: Semantics) -> None:
        state = self.state
        state.current_pass = InferencePass(state.nonzero, semantics)
        state.failures.clear()
        self._control.reset_run_counts()
        for number in range(MOST_ROUNDS):
            state.round = number
            self._postponed.clear()
            self._run_graph(None)
            self._control.run_unowned_graphs()
            if not self._postponed:
                break
        for node in self._postponed:
            state.failures[node] = f"its function still asks to run again after {MOST_ROUNDS} rounds"

    def _run_graph(self, graph: int | None) -> None:
        """Infer the nodes of a subgraph, or of the main graph for None. This is the hot loop."""
        infos, cache, signatures = self.state.infos, self._output_cache, self.signatures
        inputs, outputs, preset_values = self._wiring.inputs, self._wiring.outputs, self._presets.values
        info_of = infos.__getitem__
        for node in self._wiring.order.get(graph, ()):
            key = (signatures[node], *map(info_of, inputs[node]))
            found = cache.get(key) or self._infer_node(node, key)
            for value, info in zip(outputs[node], found, strict=False):
                infos[value] = self._apply_presets(node, value, info) if value in preset_values else info

    def _apply_presets(self, node: int, value: int, info: TensorInfo) -> TensorInfo:
        """Combine an inferred output with its declared type and the user's bounds."""
        state, presets = self.state, self._presets
        # These record or check something for the value itself, so their results are not shared.
        is_individual = value in presets.bounds or state.shape_functions.declarations_stand
        if not is_individual and info.bytes is not None:
            return info
        stale_sizes = []
        if info.shape is None:
            # What is declared for an unknown operator's result is no newer than what is for its inputs.
            stale_sizes = list(state.declarations.stale_sizes(self._wiring.inputs[node]))
        is_cacheable = not is_individual and not stale_sizes
        key = info, presets.declared.get(value)
        if is_cacheable and key in self._preset_cache:
            return self._preset_cache[key]
        symbolizer = Symbolizer(state.interner, info.causes)
        try:
            combined = state.with_presets(value, info, symbolizer, stale_sizes)
        except ValueError as error:
            state.failures[node] = str(error)
            return state.interner.intern(TensorInfo(type_causes=frozenset([Cause("failure", node)])))
        if symbolizer.is_shareable and is_cacheable:
            self._preset_cache[key] = combined
        return combined

    def _infer_node(self, node: int, key: Hashable) -> Sequence[TensorInfo]:
        """Infer the outputs of a node, and cache them under `key` if like nodes have the same."""
        view = self.state.view(node)
        inputs = list(filter(None, view.inputs))
        input_causes = frozenset().union(*(info.causes | info.content_causes for info in inputs))
        symbolizer = Symbolizer(self.state.interner, input_causes)
        outputs = self._try_node(view, symbolizer)
        if outputs is None:
            return [symbolizer.finish(value, TensorInfo()) for value in self._wiring.outputs[node]]
        # Two values of unknown rank look alike, though their sizes may differ.
        has_unranked_input = any(info.shape is None for info in inputs)
        measures_unranked_input = has_unranked_input and any(info.content_causes for info in outputs)
        is_individual = node in self._uncached_nodes or node in self.state.current_pass.disputes
        if symbolizer.is_shareable and not measures_unranked_input and not is_individual:
            self._output_cache[key] = outputs
        return outputs

    def _try_node(self, view: NodeView, symbolizer: Symbolizer) -> list[TensorInfo] | None:
        """Record the outcome at a node, and return its outputs if that is a success."""
        state, node = self.state, view.id
        state.failures.pop(node, None)
        state.skipped.discard(node)
        try:
            outputs = self._call_functions(view, symbolizer)
            if outputs is None:
                state.skipped.add(node)
                return None
            return [
                symbolizer.finish(value, self._fill_in_declared(node, value, info, symbolizer))
                for value, info in zip(self._wiring.outputs[node], outputs, strict=True)
            ]
        except RunAgain:
            self._postponed.add(node)
        except (AnalyzerError, MemoryError):
            raise
        except Exception as error:  # a format's or a user's function may raise anything
            state.failures[node] = self._failure_message(error, view)
        symbolizer.own_cause = Cause("failure", node)
        return None

    def _failure_message(self, error: Exception, view: NodeView) -> str:
        message = self.state.shape_functions.describe_error(error)
        if isinstance(error, ContradictionError):
            return message
        return f"{message} (inputs: {', '.join(repr(info) for info in view.inputs if info)})"

    def _fill_in_declared(
        self, node: int, value: int, info: TensorInfo, symbolizer: Symbolizer
    ) -> TensorInfo:
        """Fill in what a function leaves open from the declaration, before the inputs are blamed for it."""
        if value not in self._presets.declared or info.size is not None:
            return info
        is_users = isinstance(self.dispatch.function(node, "shape"), UserFunction)
        has_unexplained_dim = any(isinstance(dim, Unknown) and not dim.causes for dim in info.shape or ())
        if is_users or (has_unexplained_dim and self._presets.trust.sizes_are_current):
            symbolizer.is_shareable = False
            return self.state.declarations.apply(value, info)
        return info

    def _call_functions(self, view: NodeView, symbolizer: Symbolizer) -> Sequence[TensorInfo] | None:
        """Run a node's subgraphs, shape function and range function. Returns None if it is skipped."""
        node = view.id
        if node in self._wiring.subgraphs:
            # The values inside need shapes whichever function is picked for the owner.
            from_subgraphs = self._control.run_owner(node)
            if from_subgraphs is not None and self.dispatch.follows_subgraphs(node):
                return from_subgraphs
        outputs = self._call_shape_function(view, symbolizer)
        if outputs is None:
            return None
        padding = [TensorInfo()] * view.output_count
        outputs = [*outputs, *padding][: view.output_count]
        if range_function := self.dispatch.function(node, "range"):
            ranges = range_function(replace(view, outputs=outputs)) or ()
            outputs[: len(ranges)] = map(with_range, outputs, ranges)
        return outputs

    def _call_shape_function(self, view: NodeView, symbolizer: Symbolizer) -> list[TensorInfo] | None:
        """Run the picked shape function, and tell `symbolizer` what to blame for what it leaves open."""
        no_function = Cause("function", view.op)
        function = self.dispatch.function(view.id, "shape")
        if function is None or not view.output_count:
            symbolizer.own_cause = no_function
            return None
        outputs: list[TensorInfo] | None = function(view)
        if isinstance(function, UserFunction):
            outputs = read_user_result(outputs, view.output_count)
            is_declared = any(value in self._presets.declared for value in self._wiring.outputs[view.id])
            if outputs is None and is_declared:
                symbolizer.input_causes = frozenset([no_function])
            elif not symbolizer.input_causes:
                symbolizer.input_causes = frozenset([Cause("partial", view.id)])
        if outputs is None and not symbolizer.input_causes:
            symbolizer.own_cause = no_function
        return outputs
