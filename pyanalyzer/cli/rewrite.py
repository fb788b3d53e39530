"""The `rewrite` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pyanalyzer.cli.options import common, edited_model
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.matches import match_lines
from pyanalyzer.util.messages import counted

if TYPE_CHECKING:
    from pyanalyzer.analyses.patterns.rewriter import Rewrites
    from pyanalyzer.graph import Graph


@on_model
def rewrite(
    graph: "Graph",
    patterns: common.PatternArguments,
    output: edited_model.Output = None,
    opset: common.Opset = None,
    outline: Annotated[
        bool,
        Option("--outline", help="Make each match of a pattern with no replacement a call of a function."),
    ] = False,
    tolerance: common.ConstantTolerance = 0.0,
    max_rounds: Annotated[int, Option(metavar="N", help="Stop after this many rounds.")] = 20,
    dry_run: edited_model.DryRun = False,
    verify: edited_model.Verify = False,
    inputs: edited_model.Inputs = None,
    rtol: edited_model.Rtol = None,
    atol: edited_model.Atol = None,
    full: common.AllMatches = False,
    as_json: common.Json = False,
) -> None:
    """Replace the matches of patterns, until none is left."""
    verification = edited_model.verify_options(verify, inputs=inputs, rtol=rtol, atol=atol)
    path = edited_model.destination(graph, output, verification, dry_run=dry_run)
    result = graph.rewrite(patterns, opset=opset, outline=outline, tolerance=tolerance, max_rounds=max_rounds)
    edited_model.verify_and_write(result, path, verification)
    if as_json:
        text.print_json(_as_data(result.rewrites))
    else:
        text.print_lines(_rewrite_lines(result.rewrites, dry_run=dry_run, full=full))


def _as_data(rewrites: "Rewrites") -> dict[str, Any]:
    return {
        **vars(rewrites),
        "replaced": list(map(vars, rewrites.replaced)),
        "passed_over": list(map(vars, rewrites.passed_over)),
        "blocked": list(map(vars, rewrites.blocked)),
    }


def _rewrite_lines(rewrites: "Rewrites", *, dry_run: bool, full: bool) -> Iterator[str]:
    verb = "Would replace" if dry_run else "Replaced"
    yield from match_lines(verb, rewrites.replaced, examples=0, full=full)
    yield from match_lines("Passed over", rewrites.passed_over, examples=1, full=full)
    yield from match_lines("Blocked", rewrites.blocked, examples=1, full=full)
    sizes = f"From {rewrites.nodes_before:,} to {counted(rewrites.nodes_after, 'node')}"
    total = f"{sizes} in {counted(rewrites.rounds, 'round')}."
    if not rewrites.is_finished:
        total += " More could be replaced; --max-rounds sets the limit."
    yield total
