"""The Python API."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike as OsPath
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pyanalyzer import rulebook
from pyanalyzer import shapes as shape_results
from pyanalyzer.arguments import checked, listed
from pyanalyzer.collector import collector_paused
from pyanalyzer.cutting import Cutting
from pyanalyzer.datalog.explain.explanation import DEPTH, Explanation
from pyanalyzer.edits import Edits
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.solving import Solver
from pyanalyzer.errors import InputError
from pyanalyzer.files import PathLike, refuse_to_replace
from pyanalyzer.formats.facts.folder import write_folder
from pyanalyzer.formats.model import Model
from pyanalyzer.formats.opening import open_model
from pyanalyzer.inference.functions import collect_functions
from pyanalyzer.inference.inferred import Inferred
from pyanalyzer.inference.settings import Settings
from pyanalyzer.memory.checking import under_test, verdict_on
from pyanalyzer.memory.plans import read_plan
from pyanalyzer.memory.requests import ELEMENTWISE, Request
from pyanalyzer.memory.reuse import can_reuse
from pyanalyzer.memory.schedule import Schedule
from pyanalyzer.memory.wording import Verdict
from pyanalyzer.pruning import Changes, Pruning
from pyanalyzer.reasoner import Reasoner
from pyanalyzer.report.checks import PlanVerdict
from pyanalyzer.report.page import Page
from pyanalyzer.summary import quick_plan, summarise
from pyanalyzer.texts import suggestion

if TYPE_CHECKING:
    import onnx
    import pandas as pd

    from pyanalyzer.memory.planned import MemoryPlan
    from pyanalyzer.patterns.matches import Matches
    from pyanalyzer.patterns.rewriting import Rewrites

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
    model = open_model(source)
    rules = listed(rules)
    program = rulebook.load_rules(model.operators, profile, rules)
    for name in dims or ():
        if name not in (known := model.dim_names()):
            own = f"its dims are {', '.join(known)}" if known else "it has no named dims"
            raise InputError(f"the model has no dim called {name!r}{suggestion(name, known)}; {own}")
    settings = Settings(
        dict(dims or {}),
        dict(shapes or {}),
        dict(bounds or {}),
        collect_functions(listed(functions)),
        keep_going,
        Schedule.of(schedule),
        profile,
        rules,
    )
    path = Path(source) if isinstance(source, str | OsPath) else None
    return Graph(Inferred(Reasoner(model, program, solver), settings), Source(model, path))


def _kernels(in_place: bool | Names) -> list[str]:
    if isinstance(in_place, bool):
        return [ELEMENTWISE] * in_place
    return list(dict.fromkeys([ELEMENTWISE, *listed(in_place)]))


class Source(NamedTuple):
    """What was loaded, before any rewrite."""

    model: Model
    path: Path | None


@dataclass(frozen=True, repr=False, eq=False)
class Graph:
    """A model with its rules. It never changes: a rewrite returns another."""

    inferred: Inferred
    source: Source
    rounds: Sequence[Pruning | Cutting] = ()
    """The rounds of pruning that made it from another graph."""
    made_by: tuple[Model, Rewrites] | None = None
    """The model that it is a rewrite of, and what was done."""

    @property
    def reasoner(self) -> Reasoner:
        return self.inferred.reasoner

    @property
    def settings(self) -> Settings:
        return self.inferred.settings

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
        return summarise(self.inferred, self._quick_plan)

    @cached_property
    def _quick_plan(self) -> MemoryPlan | InputError:
        return quick_plan(self.inferred)

    @collector_paused()
    def report(self, patterns: object = None) -> Page:
        """The analyses as one page, with the matches of `patterns`: by default, of the format's library."""
        from pyanalyzer.memory.results import confirm
        from pyanalyzer.patterns.finding import library_of
        from pyanalyzer.report.analysis import analysis_html

        plan = None if isinstance(self._quick_plan, InputError) else self._quick_plan
        if plan:
            confirm(self.inferred.safe_reasoner, plan)
        if patterns is None and library_of(self.reasoner.model.operators, self.settings.rules):
            patterns = "all"
        matches = None if patterns is None else self.match(patterns)
        html = analysis_html(self._title, self.inferred.lenient.reasoner, self.analyze(), plan, matches)
        return Page(html, self.files())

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
            Cutting.of(self.reasoner, start, must_delete) if start else Pruning.of(self.inferred, keep, drop)
        )

    def pruned_by(self, first: Pruning | Cutting) -> Graph:
        rounds = [first]
        while following := rounds[-1].next_round(pruned := self.inferred.on(rounds[-1].apply())):
            rounds.append(following)
        return Graph(pruned, self.source, rounds)

    @cached_property
    def changes(self) -> Changes:
        """What `prune` removed to make this graph."""
        if not self.rounds:
            raise InputError("this graph was not made by prune()")
        first, *later = (each.changes() for each in self.rounds)
        return sum(later, first)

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
        read = None if plan is None else read_plan(getattr(plan, "data", plan))
        reasoner = under_test(
            self.reasoner, read, Request(_kernels(in_place), alignment=alignment, capacity=capacity)
        )
        return PlanVerdict(
            **vars(verdict_on(reasoner)), title=self._title, reasoner=reasoner, protected=self.files()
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
        from pyanalyzer.memory.results import confirm, unchecked_plan

        request = Request(
            _kernels(in_place), views, keep_order, False, alignment, capacity, time_limit, progress
        )
        plan = unchecked_plan(self.inferred.safe_reasoner, request, self.settings.schedule)
        confirm(self.inferred.safe_reasoner, plan)
        if self.reasoner is not self.inferred.safe_reasoner:
            confirm(self.reasoner, plan)
        return replace(plan, protected=self.files())

    @checked(InputError)
    @collector_paused()
    def reordered(self, *, in_place: bool | Names = True, views: bool = True) -> Graph:
        """With its nodes in an order that lowers the peak, if one is found."""
        from pyanalyzer.memory.results import unchecked_plan

        request = Request(_kernels(in_place), views, runs_dead_nodes=True)
        plan = unchecked_plan(self.inferred.safe_reasoner, request, self.settings.schedule)
        return self._edited(Edits(order=plan.edits.order)) if plan.is_reordered else self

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
        from pyanalyzer.patterns import requests

        return requests.match(
            self.inferred, listed(pattern), (const_values, attributes, cross_subgraph), tolerance
        )

    def with_patterns(self, patterns: Sequence[object]) -> Reasoner:
        if not patterns:
            return self.reasoner
        from pyanalyzer.patterns import requests

        return requests.matcher(self.inferred, patterns).reasoner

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
        from pyanalyzer.patterns import requests

        model, rewrites = requests.rewrite(
            self.inferred, listed(pattern), opset, outline, tolerance, max_rounds
        )
        return Graph(self.inferred.on(model), self.source, made_by=(self.reasoner.model, rewrites))

    @property
    def rewrites(self) -> Rewrites:
        """What `rewrite` did to make this graph."""
        if not self.made_by:
            raise InputError("this graph was not made by rewrite()")
        return self.made_by[1]

    def verify(self) -> str:
        """Run this graph and the one it was made from in onnxruntime. Raises RewriteError if they differ."""
        if not self.made_by and not self.rounds:
            raise InputError("this graph was not made by prune() or rewrite(), so it has no original")
        original = self.made_by[0] if self.made_by else self.rounds[0].reasoner.model
        return original.verify(
            self.reasoner.model, self.settings.dims, self.settings.shapes, exactly=not self.made_by
        )

    @collector_paused()
    def shapes(self) -> pd.DataFrame:
        """Per value: dtype, shape, bytes and most_bytes, each missing where it is unknown."""
        return shape_results.shape_table(self.inferred)

    @collector_paused()
    def inference_report(self) -> dict[str, Any]:
        """Coverage, the causes of unknown shapes, failures, and the nodes that do not fit their schemas."""
        return shape_results.shape_report(self.inferred)

    @collector_paused()
    def infer(self) -> Graph:
        """With the inferred shapes written into the model."""
        return self._edited(Edits(types=shape_results.value_types(self.inferred)))

    @checked(InputError)
    @collector_paused()
    def with_op(self, node: str, op: str) -> Graph:
        """With another operator at one node. Its attributes and attached functions go, and the types
        declared for what depends on it are inferred anew."""
        return Graph(shape_results.with_op(self.inferred, node, op), self.source)

    def _edited(self, edits: Edits) -> Graph:
        return Graph(self.inferred.on(self.reasoner.model.edited(edits)), self.source)

    def files(self) -> list[Path]:
        """The model's file, its weights and the rule files: what an output must not replace."""
        own = [self.source.path] if self.source.path else []
        return [*own, *self.source.model.data_files(), *rulebook.rule_files(self.reasoner.program)]

    @checked(InputError)
    @collector_paused()
    def save(self, path: PathLike) -> list[str]:
        """Write the model in its own format, all at once. Returns notes on its external weights."""
        if Path(path).exists():
            refuse_to_replace(Path(path), (file for file in self.files() if file != self.source.path))
        self.reasoner.model.refuse_name(Path(path))
        return self.reasoner.model.save(Path(path))

    @checked(InputError)
    @collector_paused()
    def save_facts(self, folder: PathLike) -> None:
        """Write a fact folder, which `load` accepts as a model.

        It holds the shapes as they are inferred now.
        """
        write_folder(self.reasoner.model, Path(folder), self.inferred.lenient.reasoner.rows)

    def to_onnx(self) -> onnx.ModelProto:
        """A copy of the model. External weights still have their places beside the source file."""
        proto: onnx.ModelProto = self.reasoner.model.in_memory("ONNX")
        return proto

    def to_torch(self) -> Any:
        """The ExportedProgram or GraphModule. It shares its weights and buffers with the loaded one."""
        return self.reasoner.model.in_memory("torch")
