"""The commands `match` and `rewrite`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pyanalyzer.cli import display
from pyanalyzer.cli.options import Atol, DryRun, Inputs, Json, ModelOutput, Opset, Rtol, Verify, on_model
from pyanalyzer.cli.rewriting import finish, require_output, verify_options
from pyanalyzer.util.messages import counted

if TYPE_CHECKING:
    from pyanalyzer.analyses.patterns.matches import Match
    from pyanalyzer.graph import Graph

Patterns = Annotated[
    list[str], Argument(metavar="PATTERN...", help="A file, a folder, a name from the library, or all.")
]
Tolerance = Annotated[float, Option(metavar="X", help="Constants may differ by this share of their value.")]
Full = Annotated[bool, Option("--full", help="List every match, not the first few of each kind.")]
_MOST_SHOWN = 5


@on_model
def match(
    graph: "Graph",
    patterns: Patterns,
    why_not: Annotated[
        str | None, Option(metavar="NODE", help="Say where the nearest attempt failed.")
    ] = None,
    tolerance: Tolerance = 0.0,
    const_values: Annotated[bool, Option(help="Compare the values of constants.")] = True,
    attributes: Annotated[bool, Option(help="Compare attributes.")] = True,
    cross_subgraph: Annotated[bool, Option(help="Accept constants from an outer graph.")] = True,
    show_rules: Annotated[bool, Option("--show-rules", help="Print what the patterns compile to.")] = False,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """List where patterns occur, and why some of those places cannot be fused."""
    found = graph.match(
        patterns,
        const_values=const_values,
        attributes=attributes,
        cross_subgraph=cross_subgraph,
        tolerance=tolerance,
    )
    if show_rules or why_not is not None:
        key, text = ("rules", found.rules) if why_not is None else ("why_not", found.why_not(why_not))
        if as_json:
            display.write_json({key: text})
        else:
            display.print_lines(text.removesuffix("\n").split("\n"))
    elif as_json:
        display.write_json({"matches": list(map(vars, found)), "blocked": list(map(vars, found.blocked))})
    else:
        display.print_lines([*_lines("Found", found, full), *_lines("Blocked", found.blocked, full)])
        display.print_lines([f"{len(found):,} legal and {len(found.blocked):,} blocked."])


@on_model
def rewrite(
    graph: "Graph",
    patterns: Patterns,
    output: ModelOutput = None,
    opset: Opset = None,
    outline: Annotated[
        bool,
        Option("--outline", help="Make each match of a pattern with no replacement a call of a function."),
    ] = False,
    tolerance: Tolerance = 0.0,
    max_rounds: Annotated[int, Option(metavar="N", help="Stop after this many rounds.")] = 20,
    dry_run: DryRun = False,
    verify: Verify = False,
    inputs: Inputs = None,
    rtol: Rtol = None,
    atol: Atol = None,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Replace the matches of patterns, until none is left."""
    verification = verify_options(verify, inputs, rtol, atol)
    require_output(graph, output, dry_run, verification)
    result = graph.rewrite(patterns, opset=opset, outline=outline, tolerance=tolerance, max_rounds=max_rounds)
    finish(result, None if dry_run else output, verification)
    done = result.rewrites
    groups = {"replaced": done.replaced, "passed_over": done.passed_over, "blocked": done.blocked}
    if as_json:
        display.write_json(vars(done) | {key: list(map(vars, each)) for key, each in groups.items()})
        return
    display.print_lines(_lines("Would replace" if dry_run else "Replaced", done.replaced, full, most=0))
    display.print_lines(
        [
            *_lines("Passed over", done.passed_over, full, most=1),
            *_lines("Blocked", done.blocked, full, most=1),
        ]
    )
    limit = "" if done.is_finished else " More could be replaced; --max-rounds sets the limit."
    sizes = f"From {done.nodes_before:,} to {counted(done.nodes_after, 'node')}"
    print(f"{sizes} in {counted(done.rounds, 'round')}.{limit}")


def _lines(title: str, matches: Sequence["Match"], full: bool, most: int = _MOST_SHOWN) -> Iterator[str]:
    matches = list(matches)
    for pattern, number in sorted(Counter(each.pattern for each in matches).items()):
        yield f"{title} {number:,} of {pattern}"
        shown = [each for each in matches if each.pattern == pattern][: None if full else most]
        yield from (f"  {each.root}: {each.reason or ', '.join(each.nodes)}" for each in shown)
        if 0 < len(shown) < number:
            yield f"  and {number - len(shown):,} more; --full lists all"
