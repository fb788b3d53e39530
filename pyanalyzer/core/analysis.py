"""The entry through which `analyze`, `batch`, `audit` and the report learn of an analysis.

Each package in analyses/ has an entry.py that fills in one `Analysis`, and analyses/registry.py lists them.
Every command imports the entries, so they import slow modules only inside their functions.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pyanalyzer.core.format import FormatRegistry
from pyanalyzer.core.session import Computation, Session
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import Literal, Row, Rows, Term
from pyanalyzer.util.files import PathLike

Figures = Mapping[str, Any]
"""Results by name, in a form that JSON can hold."""
SummaryLine = tuple[str, str]
"""A heading and its text."""
Columns = Sequence[tuple[str, str]]
"""The columns of a data set: each a name, with "number" or "symbol"."""
SummaryColumns = Mapping[str, type]
"""Columns of a batch run's summary table: each a name, with int, float or str."""


@dataclass(frozen=True)
class AnalysisInput:
    """One loaded model, with what the user asked for it."""

    graph: Any
    """The public `Graph`. Its class imports the analyses, so it cannot be named here."""
    session: Session
    patterns: Sequence[object] = ()
    """The patterns that apply to the model's format."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The model's options in a batch run or an audit."""


# For `analyze` and its page


@dataclass(frozen=True)
class SummarySection:
    """One key of `analyze --json`, with the lines that `analyze` prints for it."""

    key: str
    figures: Callable[[Session], Figures]
    lines: Callable[[Figures], Iterable[SummaryLine]]
    reads: Sequence[str] = ()
    """Relations to derive in advance, so that all the sections share one run of the engine."""
    is_on_request: bool = False
    """Whether it costs so much that the summary has it only if its key is asked for."""
    early_task: Callable[[Session], Callable[[], object]] | None = None
    """Gives a part of its work that needs no engine, to be done while that shared run goes on."""


@dataclass(frozen=True)
class PageSection:
    """One section of the page of `analyze --html`."""

    template: Path
    """A Jinja template. It sees the whole `summary`, and can import the macros of parts.html."""
    variables: Callable[[AnalysisInput], Mapping[str, Any]] | None = None
    """Computes the template's other variables."""
    comes_first: bool = False


# For `batch`


class ComputedRows(NamedTuple):
    """One model's rows of a data set, and its cells of the summary table."""

    rows: Sequence[Row]
    figures: Figures


@dataclass(frozen=True)
class DataSet:
    """A table that Python computes for each model, and that a run stores like a relation."""

    name: str
    columns: Columns
    compute: Callable[[AnalysisInput], ComputedRows]
    reads: Sequence[str]
    """Every relation that `compute` derives. A run redoes the data set when a rule behind one changes."""
    summary_columns: SummaryColumns = field(default_factory=dict)
    needs_patterns: bool = False
    """Whether it is about patterns. A run then stores it whenever the user names one."""
    uses_default_profile: bool = False
    """Whether `compute` also runs the rules without the user's profile."""


@dataclass(frozen=True)
class RelationFigures:
    """Columns of the summary table, which a run fills whenever it stores a certain relation."""

    relation: str
    summary_columns: SummaryColumns
    compute: Callable[[AnalysisInput, Rows], Figures]
    """Is given the rows of the relation."""


@dataclass(frozen=True)
class WrittenModel:
    """A transformation whose result `batch --write NAME` saves.

    The summary table gets the columns NAME, NAME_nodes and NAME_plan for it.
    """

    name: str
    transform: Callable[[AnalysisInput], Any]
    """Returns the transformed `Graph`."""
    reads: Sequence[str]
    """Every relation that `transform` derives, apart from the `reads_after_edit` of any analysis."""
    needs_patterns: bool = False


@dataclass(frozen=True)
class ModelOption:
    """An option that the TOML file of a run can set for each model."""

    name: str
    types: tuple[type, ...]
    description: str
    """What it takes, for messages: "a whole number"."""
    check: Callable[[Any], object] | None = None
    """Raises InputError for a bad value of the right type."""
    in_audits: object = None
    """The value that an audit gives it, if any."""


class PatternRules(Protocol):
    """The rules of one format with the user's patterns compiled into them."""

    def __hash__(self) -> int: ...

    @property
    def program(self) -> Program: ...

    @property
    def files(self) -> Sequence[Path]:
        """The files of the patterns."""

    @property
    def sources(self) -> Sequence[PathLike]:
        """The patterns as `match` and `rewrite` take them."""

    @property
    def uses(self) -> Mapping[str, Collection[str]]:
        """For each given relation that depends on the patterns, the relations that Python makes it from."""

    @property
    def digests(self) -> Mapping[str, str]:
        """For each pattern, a digest of what its compiled rules do not show."""


class PatternCompiler(Protocol):
    """Turns the `--pattern` arguments of a run into rules."""

    candidates: str
    """The given relation that numbers the places where the patterns fit."""
    reads_beside: Sequence[str]
    """Compiled patterns may read any relation that is declared in the same file as one of these."""

    def checked_source(self, source: PathLike, formats: FormatRegistry, rules: Sequence[str]) -> str:
        """Spell a source so that it means the same in any folder. Raises InputError if it does not exist."""

    def compile(
        self,
        program: Program,
        sources: Sequence[str],
        formats: FormatRegistry,
        operators: str,
        rules: Sequence[str],
    ) -> PatternRules:
        """Add to `program` those of the patterns that are of the format `operators`."""


# For `audit`


class Obstacle(NamedTuple):
    """Why a model gives no value for a metric, and what the user can do about that."""

    cause: str
    remedy: str


@dataclass(frozen=True)
class StoredMetric:
    """Says how to read a metric from a batch run, which an audit can keep for the next one."""

    data_set: str
    summary_columns: Sequence[str]
    value: Callable[..., Any]
    """Makes the metric's value from the cells of those columns."""
    rows_only_name: str
    """What the report calls a difference in the data set that leaves the value the same."""
    rows_only_text: str


@dataclass(frozen=True)
class Metric:
    """A result that an audit computes under the old and the new rules, and compares."""

    name: str
    depends_on: Sequence[str]
    """Relations, data sets and written models. The metric is computed only if one of them may differ."""
    measure: Callable[[AnalysisInput], Any]
    """Returns a value that JSON can hold, where a list holds names. Of a list, only the differences count."""
    permits_more: Callable[[Any, Any], bool]
    """Says whether a change from the old value to the new one is risky."""
    describe: Callable[[Any, Any], str]
    """Puts a change from the old value to the new one into words."""
    needs_patterns: bool = False
    obstacle: Callable[[Any], Obstacle | None] = lambda value: None
    """Recognises a value that only says why there is no result."""
    stored: StoredMetric | None = None


@dataclass(frozen=True)
class RequestKind:
    """An option of a command that gives rows to the rules, so that a model alone does not show its effect."""

    option: str
    """As the user types it: "prune --keep"."""
    given: Sequence[str]
    """The relations that it fills."""
    reads: Sequence[str]
    """The risky relations that the command then acts on. An audit tries edits to these under the request."""


RiskConditions = Callable[[Sequence[Term]], list[Literal]]
"""From the cells of a changed row to what else must hold for that change to be a risk."""


@dataclass(frozen=True)
class Analysis:
    """All that the rest of the program knows of one analysis. Everything but the name is optional."""

    name: str
    computations: Sequence[Computation] = ()
    summary: Sequence[SummarySection] = ()
    page: Sequence[PageSection] = ()
    batch_choices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each value of `batch --analysis`, the relations and data sets that it stores."""
    data_sets: Sequence[DataSet] = ()
    relation_figures: Sequence[RelationFigures] = ()
    written_models: Sequence[WrittenModel] = ()
    reads_after_edit: Sequence[str] = ()
    """The relations that it derives, without the profile, after any transformation of a model."""
    options: Sequence[ModelOption] = ()
    pattern_compiler: PatternCompiler | None = None
    metrics: Sequence[Metric] = ()
    requests: Sequence[RequestKind] = ()
    risk_conditions: Mapping[str, RiskConditions] = field(default_factory=dict)
    """By the name of a risky relation."""
    plan_inputs: Sequence[str] = ()
    """Given relations that it fills for a plan, so that a loaded model does not show what depends on them."""
    size_inputs: Sequence[str] = ()
    """Given relations whose rows depend on the sizes that the user sets."""


class AnalysisRegistry:
    """The known analyses, in the order in which they are reported."""

    def __init__(self, *analyses: Analysis) -> None:
        self.entries = list(analyses)

    def __iter__(self) -> Iterator[Analysis]:
        return iter(self.entries)

    @property
    def computations(self) -> list[Computation]:
        return [each for analysis in self for each in analysis.computations]

    @property
    def summary_sections(self) -> list[SummarySection]:
        return [each for analysis in self for each in analysis.summary]

    @property
    def batch_choices(self) -> dict[str, Sequence[str]]:
        return {name: parts for analysis in self for name, parts in analysis.batch_choices.items()}

    @property
    def data_sets(self) -> dict[str, DataSet]:
        return {each.name: each for analysis in self for each in analysis.data_sets}

    @property
    def written_models(self) -> dict[str, WrittenModel]:
        return {each.name: each for analysis in self for each in analysis.written_models}

    @property
    def reads(self) -> dict[str, Sequence[str]]:
        """For each data set and written model, all the relations that making it derives."""
        reads = {name: each.reads for name, each in self.data_sets.items()}
        after_edit = [name for analysis in self for name in analysis.reads_after_edit]
        for name, each in self.written_models.items():
            reads[name] = [*each.reads, *after_edit]
        return reads

    @property
    def options(self) -> dict[str, ModelOption]:
        return {each.name: each for analysis in self for each in analysis.options}

    @property
    def pattern_compiler(self) -> PatternCompiler:
        (compiler,) = (analysis.pattern_compiler for analysis in self if analysis.pattern_compiler)
        return compiler

    @property
    def metrics(self) -> list[Metric]:
        return [each for analysis in self for each in analysis.metrics]

    @property
    def requests(self) -> list[RequestKind]:
        return [each for analysis in self for each in analysis.requests]

    @property
    def plan_inputs(self) -> list[str]:
        return [name for analysis in self for name in analysis.plan_inputs]

    @property
    def size_inputs(self) -> list[str]:
        return [name for analysis in self for name in analysis.size_inputs]
