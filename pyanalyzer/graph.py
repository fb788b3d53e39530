"""The Python API."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller
from os import PathLike as OsPath
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pyanalyzer.analyses.memory.checker import under_test, verdict_on
from pyanalyzer.analyses.memory.messages import Verdict
from pyanalyzer.analyses.memory.plan_files import read_plan
from pyanalyzer.analyses.memory.replanner import with_safe_plan
from pyanalyzer.analyses.memory.request import ELEMENTWISE, PlanRequest
from pyanalyzer.analyses.memory.reuse import can_reuse
from pyanalyzer.analyses.prune.cutter import Cutting
from pyanalyzer.analyses.prune.pruner import Changes, Pruning
from pyanalyzer.analyses.registry import COMPUTATIONS
from pyanalyzer.analyses.shapes import results as shape_results
from pyanalyzer.analyses.shapes.functions import collect_functions
from pyanalyzer.analyses.verify.options import VerifyOptions
from pyanalyzer.core import rulebook
from pyanalyzer.core.edits import Edits
from pyanalyzer.core.history import Round, Step
from pyanalyzer.core.input_files import files_of_functions, files_of_program
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.core.session import Session
from pyanalyzer.core.settings import Settings
from pyanalyzer.datalog.explain.explanation import DEPTH, Explanation
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.formats.tables.folder import write_folder
from pyanalyzer.report.checks import PlanVerdict
from pyanalyzer.report.page import Page
from pyanalyzer.report.summary import quick_plan, summarise
from pyanalyzer.util.arguments import checked, listed
from pyanalyzer.util.files import PathLike, is_same_entry, recording_reads, refuse_to_replace
from pyanalyzer.util.gc_pause import collector_paused
from pyanalyzer.util.messages import suggestion

if TYPE_CHECKING:
    import onnx
    import pandas as pd

    from pyanalyzer.analyses.memory.plan import MemoryPlan
    from pyanalyzer.analyses.patterns.matches import Matches
    from pyanalyzer.analyses.patterns.rewriter import Rewrites

Names = str | Iterable[str]


@checked(InputError)
@collector_paused()
def load(
    source: object,
    *,
    dims: Mapping[str, int] | None = None,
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

    `dims` sizes named dimensions, `shapes` whole inputs, and `bounds` says the most that a size can be.
    `functions` are your own inference functions, or files of them; with `keep_going`, a node where
    inference fails has unknown outputs. `schedule` is "any", or a file of streams and order.
    `rules` names files or folders of your own rules. One run of
    an engine may take `max_seconds`, and `max_memory` megabytes.
    """
    solver = Solver(engine, Limits(max_seconds, max_memory))
    solver.start_early()
    model = FORMATS.open(source)
    rules, functions = listed(rules), listed(functions)
    with recording_reads() as read:
        program = rulebook.load_rules(model.operators, profile, rules)
        order = Schedule.of(schedule)
    for name in dims or ():
        if name not in (known := model.dim_names()):
            own = f"its dims are {', '.join(known)}" if known else "it has no named dims"
            raise InputError(f"the model has no dim called {name!r}{suggestion(name, known)}; {own}")
    settings = Settings(
        dict(dims or {}),
        dict(shapes or {}),
        dict(bounds or {}),
        collect_functions(functions),
        keep_going,
        order,
        profile,
        rules,
    )
    path = Path(source).absolute() if isinstance(source, str | OsPath) else None
    others = read | files_of_functions(functions)
    return Graph(
        Session(Reasoner(model, program, solver), settings, FORMATS, COMPUTATIONS),
        Source(model, path, others),
    )


def _kernels(in_place: bool | Names) -> list[str]:
    if isinstance(in_place, bool):
        return [ELEMENTWISE] * in_place
    return list(dict.fromkeys([ELEMENTWISE, *listed(in_place)]))


class Source(NamedTuple):
    """What was loaded, before any rewrite."""

    model: Model
    path: Path | None
    other_files: Collection[Path] = ()
    """The rules, the schedule and the functions that were loaded with it."""

    def own_files(self) -> list[Path]:
        """List the model's file, or its folder and the files in that."""
        if self.path is None:
            return []
        return [self.path, *self.path.iterdir()] if self.path.is_dir() else [self.path]


@dataclass(frozen=True, repr=False, eq=False)
class Graph:
    """A model with its rules. It never changes: a rewrite returns another."""

    session: Session
    source: Source
    history: Sequence[Step] = ()
    """The steps that made it from what was loaded."""
    plan_note: str | None = None
    """What the edit that made it did with the model's own memory plan."""

    @property
    def reasoner(self) -> Reasoner:
        return self.session.reasoner

    @property
    def settings(self) -> Settings:
        return self.session.settings

    def __repr__(self) -> str:
        model = self.reasoner.model
        return f"<pyanalyzer.Graph: {model.description}, {model.count(rulebook.NODE):,} nodes>"

    @checked(InputError)
    @collector_paused()
    def query(self, goal: str) -> pd.DataFrame:
        """The rows of a relation, or those that satisfy a rule body such as `node_op(N, "Cast")`."""
        return self.reasoner.ask(goal).frame()

    @checked(InputError)
    @collector_paused()
    def why(self, atom: str, *, depth: int = DEPTH) -> Explanation:
        """A shortest proof of an atom such as `live_node("x")`, or why it has none.

        `depth` says how many levels of absent rows to explain.
        """
        return self.reasoner.why(atom, depth)

    @collector_paused()
    def analyze(self) -> dict[str, Any]:
        """A summary of every analysis, as `pyanalyzer analyze --json` prints it."""
        return summarise(self.session, self._quick_plan)

    @cached_property
    def _quick_plan(self) -> MemoryPlan | InputError:
        return quick_plan(self.session)

    @collector_paused()
    def report(self, patterns: object = None) -> Page:
        """The analyses as one page, with the matches of `patterns`: by default, of the format's library."""
        from pyanalyzer.analyses.memory.results import confirm
        from pyanalyzer.analyses.patterns.library import library_of
        from pyanalyzer.report.analysis import analysis_html

        plan = None if isinstance(self._quick_plan, InputError) else self._quick_plan
        if plan:
            confirm(self.session.safe_reasoner, plan)
        if patterns is None and library_of(self.reasoner.model.operators, self.settings.rules):
            patterns = "all"
        patterns = None if patterns is None else listed(patterns)
        matches = None if patterns is None else self.match(patterns)
        html = analysis_html(self._title, self.session.lenient.reasoner, self.analyze(), plan, matches)
        return Page(html, self.files(patterns or ()))

    @property
    def _title(self) -> str:
        return self.source.path.name if self.source.path else self.reasoner.model.description

    @checked(InputError)
    @collector_paused()
    def prune(
        self, keep: Names = (), *, drop: Names = (), start: Names = (), must_delete: bool = False
    ) -> Graph:
        """Without dead code. `keep` names the values to have as outputs; `drop`, outputs to do without.

        With `start`, only those nodes go, and what then has no reader. If one of them must stay,
        `must_delete` makes that a RewriteError.
        """
        return self.pruned_by(self.prune_request(keep, drop, start, must_delete))

    def prune_request(self, keep: Names, drop: Names, start: Names, must_delete: bool) -> Pruning | Cutting:
        keep, drop, start = map(listed, (keep, drop, start))
        if (start and (keep or drop)) or (must_delete and not start):
            raise InputError("--from goes with --must-delete, and not with --keep or --drop")
        return (
            Cutting.of(self.reasoner, start, must_delete) if start else Pruning.of(self.session, keep, drop)
        )

    def pruned_by(self, first: Pruning | Cutting) -> Graph:
        rounds = [first]
        while following := rounds[-1].next_round(pruned := self.session.on(rounds[-1].apply())):
            rounds.append(following)

        def changes() -> Changes:
            return sum((each.changes() for each in rounds[1:]), first.changes())

        model = pruned.model
        redone = Round.of_one_edit("the removal of dead code by prune", lambda _: model)
        return self._after(Step("prune", [redone], report=changes), pruned)

    @cached_property
    def changes(self) -> Changes:
        """What `prune` removed to make this graph."""
        changes: Changes = self._report_of("prune")
        return changes

    def _report_of(self, command: str) -> Any:
        last = self.history[-1] if self.history else None
        if last is None or last.command != command or last.report is None:
            raise InputError(f"this graph was not made by {command}()")
        return last.report()

    def _after(self, step: Step, result: Session) -> Graph:
        """Make the graph that a change of nodes leads to, with a safe plan if this one holds a plan."""
        settings = replace(self.settings, schedule=Schedule(), keep_going=True)

        def reasoner_for(model: Model) -> Reasoner:
            return self.session.changed(settings=settings).on(model).safe_reasoner

        model, note = with_safe_plan(self.reasoner.model, result.model, reasoner_for)
        return Graph(result.on(model), self.source, (*self.history, step), note)

    @checked(InputError)
    @collector_paused()
    def can_reuse(self, value: str, other: str) -> Verdict:
        """May `value` be written into the memory of `other`? The answer is true or false, with a `reason`."""
        return can_reuse(self.reasoner, value, other)

    @checked(InputError)
    @collector_paused()
    def check(
        self,
        plan: PathLike | Mapping[str, Any] | MemoryPlan | None = None,
        *,
        alignment: int | None = None,
        capacity: int | None = None,
        in_place: bool | Names = False,
    ) -> PlanVerdict:
        """Is the plan, or else the model's own, safe? The answer is true or false, with a `reason`.

        `in_place` is as for `plan`, and accepts such operators where the plan does not list them.
        """
        with recording_reads() as plan_files:
            read = None if plan is None else read_plan(getattr(plan, "data", plan))
        reasoner = under_test(
            self.reasoner, read, PlanRequest(_kernels(in_place), alignment=alignment, capacity=capacity)
        )
        return PlanVerdict(
            **vars(verdict_on(reasoner)),
            title=self._title,
            reasoner=reasoner,
            protected=[*self.files(), *plan_files],
        )

    @checked(InputError)
    @collector_paused()
    def plan(
        self,
        *,
        in_place: bool | Names = True,
        views: bool = True,
        keep_order: bool = False,
        alignment: int | None = None,
        capacity: int | None = None,
        time_limit: float | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> MemoryPlan:
        """The smallest safe arena that is found, once `check` has passed it.

        `in_place` may name more kernels than the elementwise ones: operators, or "norms". The search ends
        when `capacity` is settled. `time_limit` buys seconds of it; `progress` is told arena and bound.
        """
        from pyanalyzer.analyses.memory.results import confirm, unchecked_plan

        request = PlanRequest(
            _kernels(in_place), views, keep_order, False, alignment, capacity, time_limit, progress
        )
        plan = unchecked_plan(self.session.safe_reasoner, request, self.settings.schedule)
        confirm(self.session.safe_reasoner, plan)
        if self.reasoner is not self.session.safe_reasoner:
            confirm(self.reasoner, plan)
        return replace(plan, protected=self.files())

    @checked(InputError)
    @collector_paused()
    def reordered(self, *, in_place: bool | Names = True, views: bool = True) -> Graph:
        """With its nodes in an order that lowers the peak, if one is found."""
        from pyanalyzer.analyses.memory.results import unchecked_plan

        request = PlanRequest(_kernels(in_place), views, runs_dead_nodes=True)
        plan = unchecked_plan(self.session.safe_reasoner, request, self.settings.schedule)
        return self._edited("reordered", Edits(order=plan.edits.order)) if plan.is_reordered else self

    @checked(InputError)
    @collector_paused()
    def reordered_with_plan(
        self,
        *,
        in_place: bool | Names = True,
        views: bool = True,
        alignment: int | None = None,
        capacity: int | None = None,
        time_limit: float | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> tuple[Graph, MemoryPlan]:
        """The graph in the best order found, and a plan that runs all its nodes as they then stand."""
        from pyanalyzer.analyses.memory.results import confirm, for_written_model, unchecked_plan

        request = PlanRequest(
            _kernels(in_place), views, False, True, alignment, capacity, time_limit, progress
        )
        plan, ordered = unchecked_plan(self.session.safe_reasoner, request, self.settings.schedule), self
        if plan.is_reordered:
            ordered = self._edited("reordered", Edits(order=plan.edits.order))
            plan = for_written_model(plan, ordered.reasoner.model)
        confirm(ordered.session.safe_reasoner, plan)
        if ordered.reasoner is not ordered.session.safe_reasoner:
            confirm(ordered.reasoner, plan)
        return ordered, replace(plan, protected=self.files())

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
        """The legal matches of a pattern or a list of them: names from the library, paths or ModelProtos."""
        from pyanalyzer.analyses.patterns import api

        return api.match(self.session, listed(pattern), (const_values, attributes, cross_subgraph), tolerance)

    def with_patterns(self, patterns: Sequence[object]) -> Reasoner:
        if not patterns:
            return self.reasoner
        from pyanalyzer.analyses.patterns import api

        return api.matcher(self.session, patterns).reasoner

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
        """With the matches replaced, until none is left. Its `rewrites` says what was done.

        `opset` converts the model first. With `outline`, a match with no replacement becomes a function.
        """
        from pyanalyzer.analyses.patterns import api

        model, step = api.rewrite(self.session, listed(pattern), opset, outline, tolerance, max_rounds)
        return self._after(step, self.session.on(model))

    @property
    def rewrites(self) -> Rewrites:
        """What `rewrite` did to make this graph."""
        rewrites: Rewrites = self._report_of("rewrite")
        return rewrites

    @checked(InputError)
    def verify(self, *, inputs: object = None, rtol: float | None = None, atol: float | None = None) -> str:
        """Run this graph, written to a file, and the model as it was loaded. Returns what was compared.

        `inputs` is an .npz file, a folder of ONNX test data, a dict of arrays or a list of dicts; by default
        they are generated. A float may differ by `atol + rtol * abs(original)`. Raises RewriteError if an
        output differs, and UnverifiedError if one cannot be compared.
        """
        summary, _ = self.verify_and_save(VerifyOptions(inputs, rtol, atol), None)
        return summary

    def verify_and_save(self, options: VerifyOptions, path: Path | None) -> tuple[str, list[str]]:
        """Verify the very file that then becomes `path`. Returns what `verify` and `save` do."""
        from pyanalyzer.analyses.verify.verifier import Verifier

        if not self.history:
            raise InputError("this graph was not made by prune() or rewrite(), so it has no original")
        if path:
            self.refuse_to_save(path, options.files())
        runtime = self.session.format.runtime(self.source.model)
        verifier = Verifier(
            runtime, self.source.model, self.history, self.reasoner.model, self.settings, options
        )
        return verifier.verify(path)

    @collector_paused()
    def shapes(self) -> pd.DataFrame:
        """Per value: dtype, shape, bytes and most_bytes, each missing where it is unknown."""
        return shape_results.shape_table(self.session)

    @collector_paused()
    def inference_report(self) -> dict[str, Any]:
        """Coverage, the causes of unknown shapes, failures, and the nodes that do not fit their schemas."""
        return shape_results.shape_report(self.session)

    @collector_paused()
    def infer(self) -> Graph:
        """With the inferred shapes written into the model."""
        return self._edited("infer", Edits(types=shape_results.value_types(self.session)))

    @checked(InputError)
    @collector_paused()
    def with_op(self, node: str, op: str) -> Graph:
        """With another operator at one node. Its attributes and attached functions go, and the types
        declared for what depends on it are inferred anew."""
        result = shape_results.with_op(self.session, node, op)
        model = result.model
        redone = Round.of_one_edit(f"the change of {node!r} to {op}", lambda _: model)
        return self._after(Step("with_op", [redone], is_exact=False), result)

    def _edited(self, command: str, edits: Edits) -> Graph:
        apply = methodcaller("edited", edits)
        step = Step(command, [Round.of_one_edit(f"that of {command}()", apply)])
        return Graph(self.session.on(apply(self.reasoner.model)), self.source, (*self.history, step))

    def files(self, patterns: Sequence[object] = ()) -> list[Path]:
        """List the files that this graph and `patterns` were read from, which no output may replace."""
        files = [*self.source.own_files(), *self._files_beside_model()]
        if patterns:
            from pyanalyzer.analyses.patterns import api

            files += api.pattern_files(self.session, patterns)
        return files

    def _files_beside_model(self) -> list[Path]:
        read_by_steps = (file for step in self.history for file in step.files)
        rules = files_of_program(self.reasoner.program)
        return [*self.source.model.data_files(), *self.source.other_files, *rules, *read_by_steps]

    def refuse_to_save(self, path: Path, other_inputs: Iterable[Path] = ()) -> None:
        """Refuse a place for the model that is an input, or whose name says another format."""
        self._refuse_to_replace_inputs(path, other_inputs)
        self.reasoner.model.refuse_name(path)

    def _refuse_to_replace_inputs(self, path: Path, other_inputs: Iterable[Path] = ()) -> None:
        """A model may be edited in place, under the very name that it was loaded by."""
        if path.exists():
            is_in_place = self.source.path is not None and is_same_entry(path, self.source.path)
            refuse_to_replace(
                path, [*other_inputs, *(self._files_beside_model() if is_in_place else self.files())]
            )

    @checked(InputError)
    @collector_paused()
    def save(self, path: PathLike) -> list[str]:
        """Write the model in its own format, all at once. Returns notes on its weights and its plan."""
        self.refuse_to_save(Path(path))
        notes = self.reasoner.model.save(Path(path))
        return [self.plan_note, *notes] if self.plan_note else notes

    @checked(InputError)
    @collector_paused()
    def save_facts(self, folder: PathLike) -> None:
        """Write a fact folder, which `load` accepts as a model.

        It holds the shapes as they are inferred now.
        """
        if Path(folder).is_dir():
            self._refuse_to_replace_inputs(Path(folder))
        write_folder(self.reasoner.model, Path(folder), self.session.lenient.reasoner.rows)

    def to_onnx(self) -> onnx.ModelProto:
        """A copy of the model. External weights still have their places beside the source file."""
        proto: onnx.ModelProto = self.reasoner.model.in_memory("ONNX")
        return proto

    def to_torch(self) -> Any:
        """The ExportedProgram or GraphModule. It shares its weights and buffers with the loaded one."""
        return self.reasoner.model.in_memory("torch")
