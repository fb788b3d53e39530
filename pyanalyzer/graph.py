"""The Python API: `load`, and the `Graph` that it returns. The work is done in `operations`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyanalyzer.analyses.memory.messages import Verdict
from pyanalyzer.analyses.memory.plan import MemoryPlan
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.memory.reuse import can_reuse
from pyanalyzer.analyses.memory.shared_pairs import share_patterns
from pyanalyzer.analyses.prune.pruner import Changes
from pyanalyzer.analyses.shapes.results import shape_report, shape_table
from pyanalyzer.analyses.simplify.report import Simplifications
from pyanalyzer.analyses.slicing.report import Fitting
from pyanalyzer.analyses.slicing.request import EXTRA_ARITHMETIC, FitRequest
from pyanalyzer.analyses.verify.options import VerifyOptions
from pyanalyzer.core.queries import ask_with_notes
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.datalog.explain.explanation import DEPTH, Explanation
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError
from pyanalyzer.operations import editing, loading, memory, reporting, saving
from pyanalyzer.operations.largest import LargestSize, largest_size
from pyanalyzer.operations.state import GraphState
from pyanalyzer.report.checks import PlanVerdict
from pyanalyzer.report.page import Page
from pyanalyzer.util.arguments import checked, listed
from pyanalyzer.util.byte_counts import parse_bytes
from pyanalyzer.util.files import PathLike
from pyanalyzer.util.gc_pause import collector_paused

if TYPE_CHECKING:
    import onnx
    import pandas as pd

    from pyanalyzer.analyses.patterns.matches import Matches
    from pyanalyzer.analyses.patterns.rewriter import Rewrites
    from pyanalyzer.report.diff import Diff

Names = str | Iterable[str]


@checked(InputError)
@collector_paused()
def load(
    source: object,
    *,
    dims: Mapping[str, int | str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    bounds: Mapping[str, int] | None = None,
    functions: object = (),
    keep_going: bool = False,
    schedule: PathLike | None = None,
    rules: PathLike | Iterable[PathLike] = (),
    profile: str = "default",
    engine: str = "auto",
    max_seconds: float = Limits.seconds,
    max_memory: int = Limits.megabytes,
) -> Graph:
    """Open a model's file, a fact folder, a CSV of buffers, a model in memory, or a dict of relations.

    `dims` gives each dimension a size or a formula such as "seq+past", `shapes` gives sizes to whole inputs,
    and `bounds` gives upper bounds.
    `functions` are your own inference functions, or files of them. With `keep_going`, a node where
    inference fails has unknown outputs. `schedule` is "any", or a file of streams and order. `rules` are
    your own rules: text, files or folders. One run of an engine may take `max_seconds`, and `max_memory` MB.
    """
    state = loading.load_state(
        source,
        Solver(engine, Limits(max_seconds, max_memory)),
        dims=dims or {},
        shapes=shapes or {},
        bounds=bounds or {},
        functions=listed(functions),
        keep_going=keep_going,
        schedule=schedule,
        rules=listed(rules),
        profile=profile,
    )
    return Graph(state)


def state_of(graph: Graph) -> GraphState:
    """Return what a graph holds. This is for the rest of pyanalyzer, and is no part of the public API."""
    return graph._state


def _bytes_or_none(capacity: int | str | None) -> int | None:
    return None if capacity is None else parse_bytes(capacity)


class Graph:
    """A model with its rules, as `load` returns it. It never changes: an edit returns another graph."""

    def __init__(self, state: GraphState) -> None:
        self._state = state

    def __repr__(self) -> str:
        model = self._state.model
        return f"<pyanalyzer.Graph: {model.description}, {model.count(NODE):,} nodes>"

    def _repr_html_(self) -> str:
        from pyanalyzer.report.notebook import graph_html

        return graph_html(self._state.title, self._state.model)

    # Questions

    @collector_paused()
    def analyze(self, *, simplify: bool = False) -> dict[str, Any]:
        """Summarise every analysis, as `analyze --json` does. `simplify` adds the nodes that would go."""
        return reporting.summary(self._state, simplify=simplify)

    @collector_paused()
    def report(self, patterns: object = None) -> Page:
        """Show the analyses on one page, with the matches of `patterns`, or else of the format's library."""
        return reporting.page(self, self._state, None if patterns is None else listed(patterns))

    @checked(InputError)
    @collector_paused()
    def query(self, goal: str) -> pd.DataFrame:
        """Return the rows of a relation, or those that satisfy a rule body such as `node_op(N, "Cast")`."""
        return ask_with_notes(self._state.reasoner, self._state.session.formats, goal).frame()

    @checked(InputError)
    @collector_paused()
    def why(self, atom: str, *, depth: int = DEPTH) -> Explanation:
        """Return a shortest proof of an atom such as `live_node("x")`, or the reason why it has none.

        `depth` says how many levels of absent rows to explain.
        """
        return self._state.reasoner.why(atom, depth)

    @collector_paused()
    def diff(self, new: object) -> Diff:
        """Say what changed from this model to `new`, which is a graph or anything that `load` takes."""
        from pyanalyzer.operations import comparing

        return comparing.diff(self._state, state_of(new if isinstance(new, Graph) else load(new)))

    # Dead code and patterns

    @checked(InputError)
    @collector_paused()
    def prune(
        self,
        keep: Names = (),
        *,
        inputs: Names = (),
        drop: Names = (),
        start: Names = (),
        must_delete: bool = False,
    ) -> Graph:
        """Return the graph without its dead code. Its `changes` says what was removed.

        `keep` names the values to have as outputs, `inputs` those to make inputs, and `drop` the outputs
        to do without. With `start`, only those nodes go, and what then has no reader. If one of them must
        stay, `must_delete` makes that a RewriteError.
        """
        pruned = editing.prune(
            self._state,
            keep=listed(keep),
            inputs=listed(inputs),
            drop=listed(drop),
            start=listed(start),
            must_delete=must_delete,
        )
        return Graph(pruned)

    @property
    def changes(self) -> Changes:
        """What `prune` removed to make this graph."""
        changes: Changes = self._state.report_of("prune")
        return changes

    @checked(InputError)
    @collector_paused()
    def simplify(self, *, fix_dims: bool = False) -> Graph:
        """Return the graph with constants folded, equal values merged and needless nodes removed.

        The result is right at every size. With `fix_dims`, it takes only the `dims` and `shapes` that the
        graph was loaded with. Its `simplifications` says what went, and why.
        """
        return Graph(editing.simplify(self._state, fix_dims=fix_dims))

    @property
    def simplifications(self) -> Simplifications:
        """What `simplify` did to make this graph."""
        simplifications: Simplifications = self._state.report_of("simplify")
        return simplifications

    @checked(InputError)
    @collector_paused()
    def match(
        self,
        pattern: object,
        *,
        const_values: bool = True,
        attributes: bool = True,
        cross_subgraph: bool = True,
        tolerance: float = 0.0,
    ) -> Matches:
        """Find the legal matches of one or more patterns: names from the library, paths or models."""
        return reporting.matches(
            self._state,
            listed(pattern),
            const_values=const_values,
            attributes=attributes,
            cross_subgraph=cross_subgraph,
            tolerance=tolerance,
        )

    @checked(InputError)
    @collector_paused()
    def rewrite(
        self,
        pattern: object,
        *,
        opset: int | None = None,
        outline: bool = False,
        tolerance: float = 0.0,
        max_rounds: int = 20,
    ) -> Graph:
        """Return the graph with the matches replaced, until none is left. Its `rewrites` lists them.

        `opset` converts the model first. With `outline`, a match with no replacement becomes a function.
        """
        rewritten = editing.rewrite(
            self._state,
            listed(pattern),
            opset=opset,
            outline=outline,
            tolerance=tolerance,
            max_rounds=max_rounds,
        )
        return Graph(rewritten)

    @property
    def rewrites(self) -> Rewrites:
        """What `rewrite` did to make this graph."""
        rewrites: Rewrites = self._state.report_of("rewrite")
        return rewrites

    @checked(InputError)
    def verify(self, *, inputs: object = None, rtol: float | None = None, atol: float | None = None) -> str:
        """Run this graph, written to a file, and the model as it was loaded. Return what was compared.

        `inputs` is an .npz file, a folder of ONNX test data, a dict of arrays or a list of dicts; by default
        they are generated. A float may differ by `atol + rtol * abs(original)`. Raises RewriteError if an
        output differs, and UnverifiedError if one cannot be compared.
        """
        options = VerifyOptions(inputs=inputs, rtol=rtol, atol=atol)
        result = saving.verify_and_save(self._state, options, path=None)
        return "; ".join([result.summary, *result.measurements])

    # Shapes

    @collector_paused()
    def shapes(self) -> pd.DataFrame:
        """Return each value's dtype, shape, bytes and most_bytes, each missing where it is unknown."""
        return shape_table(self._state.session)

    @collector_paused()
    def inference_report(self) -> dict[str, Any]:
        """Report how many shapes are known, why others are not, and which nodes do not fit their schemas."""
        return shape_report(self._state.session)

    @collector_paused()
    def infer(self) -> Graph:
        """Return the graph with the inferred shapes written into the model."""
        return Graph(editing.with_inferred_shapes(self._state))

    @checked(InputError)
    @collector_paused()
    def with_op(self, node: str, op: str) -> Graph:
        """Return the graph with another operator at one node.

        The node loses its attributes and attached functions, and what depends on it is inferred anew.
        """
        return Graph(editing.with_op(self._state, node, op))

    # Memory

    @checked(InputError)
    @collector_paused()
    def can_reuse(self, value: str, other: str) -> Verdict:
        """Say whether `value` may be written into the memory of `other`. The verdict has a `reason`."""
        return can_reuse(self._state.reasoner, value, other)

    @checked(InputError)
    @collector_paused()
    def check(
        self,
        plan: PathLike | Mapping[str, Any] | MemoryPlan | None = None,
        *,
        alignment: int | None = None,
        capacity: int | str | None = None,
        in_place: bool | Names = False,
        all_inside: bool = False,
        share: Mapping[str, str] | Names = (),
    ) -> PlanVerdict:
        """Say whether the plan, or else the model's own, is safe. The verdict has a `reason`.

        `in_place` and `share` are as for `plan`, and state what the plan itself does not list.
        """
        kernels = memory.in_place_kernels(in_place)
        request = PlanRequest(
            in_place=kernels,
            alignment=alignment,
            capacity=_bytes_or_none(capacity),
            all_inside=all_inside,
            share=share_patterns(share),
        )
        return memory.check(self._state, plan, request)

    @checked(InputError)
    @collector_paused()
    def plan(
        self,
        *,
        in_place: bool | Names = True,
        views: bool = True,
        all_inside: bool = False,
        share: Mapping[str, str] | Names = (),
        keep_order: bool = False,
        alignment: int | None = None,
        capacity: int | str | None = None,
        time_limit: float | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> MemoryPlan:
        """Return the plan with the smallest arena that is found, once `check` has passed it.

        `in_place` may name more kernels than the elementwise ones: operators, or "norms". The search ends
        when it is known whether `capacity` is enough, or after `time_limit` seconds. `progress` is called
        with the arena and its lower bound whenever one of them improves. With `all_inside`, the arena also
        holds the inputs and what is computed from constants alone. `share` gives each output that is a cache
        the input whose memory it takes, as in {"present.*": "past.*"}.
        """
        request = PlanRequest(
            in_place=memory.in_place_kernels(in_place),
            views=views,
            all_inside=all_inside,
            share=share_patterns(share),
            keep_order=keep_order,
            alignment=alignment,
            capacity=_bytes_or_none(capacity),
            seconds=time_limit,
            progress=progress,
        )
        return memory.plan(self._state, request)

    @checked(InputError)
    @collector_paused()
    def largest(self, dim: str, capacity: int | str, **options: Any) -> LargestSize[Graph]:
        """Find the largest size of `dim` at which a plan fits into `capacity`.

        The options are those of `plan`. The result has that `size`, the `graph` and the `plan` for it, and
        in `reason` what stops a larger one.
        """

        def make_plan(state: GraphState) -> tuple[Graph, MemoryPlan]:
            graph = Graph(state)
            return graph, graph.plan(capacity=capacity, **options)

        return largest_size(self._state, dim, parse_bytes(capacity), make_plan)

    @checked(InputError)
    @collector_paused()
    def reordered(self, *, in_place: bool | Names = True, views: bool = True) -> Graph:
        """Return the graph with its nodes in an order that lowers the peak, if one is found."""
        request = PlanRequest(in_place=memory.in_place_kernels(in_place), views=views, runs_dead_nodes=True)
        ordered = memory.reordered(self._state, request)
        return self if ordered is self._state else Graph(ordered)

    @checked(InputError)
    @collector_paused()
    def reordered_with_plan(
        self,
        *,
        in_place: bool | Names = True,
        views: bool = True,
        all_inside: bool = False,
        share: Mapping[str, str] | Names = (),
        alignment: int | None = None,
        capacity: int | str | None = None,
        time_limit: float | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> tuple[Graph, MemoryPlan]:
        """Return the graph in the best order found, and a plan that runs all its nodes in that order."""
        request = PlanRequest(
            in_place=memory.in_place_kernels(in_place),
            views=views,
            all_inside=all_inside,
            share=share_patterns(share),
            runs_dead_nodes=True,
            alignment=alignment,
            capacity=_bytes_or_none(capacity),
            seconds=time_limit,
            progress=progress,
        )
        ordered, plan = memory.reordered_with_plan(self._state, request)
        graph = self if ordered is self._state else Graph(ordered)
        return graph, plan

    @checked(InputError)
    @collector_paused()
    def fit(
        self,
        capacity: int | str | None = None,
        *,
        extra_arithmetic: float = EXTRA_ARITHMETIC,
        unroll: bool = False,
        in_place: bool | Names = True,
        views: bool = True,
        all_inside: bool = False,
        progress: Callable[[int], None] | None = None,
    ) -> Graph:
        """Return the graph simplified, and with the regions around its peak rewritten to work in parts.

        It slices until `capacity` is met, or else until nothing more is gained, and `fitting` says how that
        went. The arithmetic grows by at most the share `extra_arithmetic`. With `unroll` there are no loops.
        `in_place`, `views` and `all_inside` are as for `plan`. `progress` gets each lower estimate in bytes.
        """
        from pyanalyzer.operations.fitting import fit  # this imports the planner, which is slow

        request = FitRequest(
            capacity=_bytes_or_none(capacity),
            extra_arithmetic=extra_arithmetic,
            unroll=unroll,
            plan=PlanRequest(in_place=memory.in_place_kernels(in_place), views=views, all_inside=all_inside),
            progress=progress,
        )
        return Graph(fit(self._state, request))

    @property
    def fitting(self) -> Fitting:
        """What `fit` did to make this graph."""
        fitting: Fitting = self._state.report_of("fit")
        return fitting

    def fit_report(self) -> Page:
        """Show `fitting` on a page, with the live bytes before and after."""
        from pyanalyzer.report.fit import fit_html

        return Page(fit_html(self._state.title, self.fitting), self._state.files())

    @property
    def plan_note(self) -> str | None:
        """What the edit that made this graph did with the model's own memory plan."""
        return self._state.plan_note

    # Output

    @checked(InputError)
    def save(self, path: PathLike) -> list[str]:
        """Write the model in its own format, whole or not at all. Return notes on its weights and plan."""
        return saving.save(self._state, Path(path))

    @checked(InputError)
    @collector_paused()
    def save_facts(self, folder: PathLike) -> None:
        """Write a fact folder, which `load` accepts as a model. It holds the shapes as inferred now."""
        saving.save_facts(self._state, Path(folder))

    def to_onnx(self) -> onnx.ModelProto:
        """Return a copy of the model. External weights still have their places beside the source file."""
        proto: onnx.ModelProto = self._state.model.in_memory("ONNX")
        return proto

    def to_torch(self) -> Any:
        """Return the ExportedProgram or GraphModule, which shares its weights with the loaded one."""
        return self._state.model.in_memory("torch")
