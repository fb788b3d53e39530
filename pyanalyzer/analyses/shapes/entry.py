"""What `analyze`, `batch` and the report know of shape inference."""

from functools import partial
from pathlib import Path

from pyanalyzer.analyses.shapes.provider import SHAPES, inference_task
from pyanalyzer.analyses.shapes.results import shape_report
from pyanalyzer.analyses.shapes.summary import shape_lines
from pyanalyzer.core.analysis import (
    Analysis,
    AnalysisInput,
    Figures,
    PageSection,
    RelationFigures,
    SummarySection,
)
from pyanalyzer.datalog.syntax import Rows


def _coverage(given: AnalysisInput, shapes: Rows) -> Figures:
    report = shape_report(given.session)
    return {"shape_coverage": report["known"] / max(report["values"], 1)}


SHAPE_INFERENCE = Analysis(
    name="shapes",
    computations=[SHAPES],
    summary=[
        SummarySection(
            key="shapes", figures=shape_report, lines=partial(shape_lines, most=3), early_task=inference_task
        )
    ],
    page=[PageSection(Path(__file__).with_name("section.html"))],
    batch_choices={"shapes": ["value_dtype", "value_shape", "value_bytes"]},
    relation_figures=[
        RelationFigures(relation="value_shape", summary_columns={"shape_coverage": float}, compute=_coverage)
    ],
    size_inputs=[
        "value_shape",
        "value_dim",
        "value_dim_name",
        "value_dim_bound",
        "value_bytes",
        "value_most_bytes",
    ],
)
