"""The `fit` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pyanalyzer.analyses.slicing.report import Fitting
from pyanalyzer.analyses.slicing.request import EXTRA_ARITHMETIC
from pyanalyzer.cli.options import common, edited_model, kernels
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.status import exit_with_answer
from pyanalyzer.util.files import refuse_shared_outputs, refuse_to_replace

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph


@on_model
def fit(
    graph: "Graph",
    output: edited_model.Output = None,
    capacity: common.Capacity = None,
    extra_arithmetic: Annotated[
        float, Option(metavar="PERCENT", help="How much more arithmetic the result may have.")
    ] = 100 * EXTRA_ARITHMETIC,
    unroll: Annotated[bool, Option("--unroll", help="Write no loops; copy the nodes for each part.")] = False,
    in_place: kernels.InPlace = None,
    no_in_place: kernels.NoInPlace = False,
    no_views: kernels.NoViews = False,
    all_inside: kernels.AllInside = False,
    dry_run: edited_model.DryRun = False,
    verify: edited_model.Verify = False,
    inputs: edited_model.Inputs = None,
    rtol: edited_model.Rtol = None,
    atol: edited_model.Atol = None,
    html: common.Html = None,
    as_json: common.Json = False,
) -> None:
    """Run the peak in slices, so that the model needs less memory."""
    from pyanalyzer.graph import state_of

    verification = edited_model.verify_options(verify, inputs=inputs, rtol=rtol, atol=atol)
    path = edited_model.destination(graph, output, verification, dry_run=dry_run)
    if html:
        refuse_to_replace(html, state_of(graph).files())
        refuse_shared_outputs([html, path] if path else [html])
    tell_progress = text.progress_teller(after_seconds=3.0)
    result = graph.fit(
        capacity,
        extra_arithmetic=extra_arithmetic / 100,
        unroll=unroll,
        in_place=kernels.in_place_argument(in_place, no_in_place),
        views=not no_views,
        all_inside=all_inside,
        progress=lambda size: tell_progress(f"about {size:,} bytes"),
    )
    fitting = result.fitting
    edited_model.verify_and_write(result, path, verification)
    if html:
        text.save_and_tell(result.fit_report(), html)
    if as_json:
        text.print_json(fitting.data)
    else:
        text.print_headed(_lines(fitting))
    if fitting.is_interrupted:
        text.tell("the search was interrupted; this is the best model so far")
    exit_with_answer(fitting.fits)


def _lines(fitting: Fitting) -> Iterator[tuple[str, str]]:
    from pyanalyzer.analyses.slicing import report_lines

    yield from report_lines.region_lines(fitting)
    yield from report_lines.summary_lines(fitting)
