"""A toy analysis: it finds the Neg nodes, and turns them into Abs."""

from pathlib import Path

from pyanalyzer.core.analysis import (
    Analysis,
    ComputedRows,
    DataSet,
    PageSection,
    SummarySection,
    WrittenModel,
)
from pyanalyzer.core.metrics import operator_counts


def negations(session):
    return [name for (name,) in session.reasoner.ask("toy_negation").rows]


def rows(given):
    names = negations(given.session)
    return ComputedRows([(name, len(name)) for name in names], {"negations": len(names)})


def made_positive(given):
    graph = given.graph
    for name in negations(given.session):
        graph = graph.with_op(name, "Abs")
    return graph


POSITIVE = WrittenModel(name="positive", transform=made_positive, reads=["toy_negation", "depends_on"])
TOY = Analysis(
    name="toy",
    summary=[
        SummarySection(
            key="toy",
            figures=lambda session: {"names": negations(session)},
            lines=lambda figures: [("Negations", ", ".join(figures["names"]))],
        )
    ],
    page=[PageSection(Path(__file__).with_name("section.html"))],
    batch_choices={"toy": ["toy_name"]},
    data_sets=[
        DataSet(
            name="toy_name",
            columns=[("node", "symbol"), ("letters", "number")],
            compute=rows,
            reads=["toy_negation"],
            summary_columns={"negations": int},
        )
    ],
    written_models=[POSITIVE],
    metrics=[operator_counts(POSITIVE)],
)
