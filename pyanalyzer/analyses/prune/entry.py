"""What `analyze`, `batch`, `audit` and the report know of pruning."""

from functools import partial
from pathlib import Path

from pyanalyzer.analyses.prune import reads, summary
from pyanalyzer.core.analysis import (
    Analysis,
    AnalysisInput,
    Metric,
    PageSection,
    RelationFigures,
    RequestKind,
    SummarySection,
    WrittenModel,
)
from pyanalyzer.core.metrics import describe_names, gains_names
from pyanalyzer.core.rulebook import NODE


def _removed_nodes(given: AnalysisInput) -> list[str]:
    names = given.session.model.names(NODE)
    rows = given.session.reasoner.read("removed_node")["removed_node"]
    return [names[row.node] for row in sorted(rows)]


PRUNE = Analysis(
    name="prune",
    summary=[
        SummarySection(
            key="liveness", figures=summary.figures, lines=summary.lines, reads=[*reads.REPORT, "unknown_op"]
        )
    ],
    page=[PageSection(Path(__file__).with_name("section.html"), summary.page_variables)],
    batch_choices={"liveness": ["dead_node"]},
    relation_figures=[
        RelationFigures(
            relation="dead_node",
            summary_columns={"dead_nodes": int},
            compute=lambda given, rows: {"dead_nodes": len(rows)},
        )
    ],
    written_models=[
        WrittenModel(name="pruned", transform=lambda given: given.graph.prune(), reads=reads.EDITS)
    ],
    metrics=[
        Metric(
            name="removed",
            depends_on=["removed_node"],
            measure=_removed_nodes,
            permits_more=gains_names,
            describe=partial(describe_names, lost="no longer removed", gained="newly removed"),
        )
    ],
    requests=[
        RequestKind(option="prune --keep", given=["kept_value"], reads=reads.REMOVALS),
        RequestKind(option="prune --drop", given=["dropped_output"], reads=reads.REMOVALS),
        RequestKind(
            option="prune --input", given=["new_input"], reads=["removed_input", *reads.INPUT_REFUSALS]
        ),
        RequestKind(option="prune --from", given=["cut_start"], reads=["cut_node"]),
    ],
)
