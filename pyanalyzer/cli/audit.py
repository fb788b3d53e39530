"""The `audit` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pyanalyzer.cli import display, options
from pyanalyzer.cli.batch import Config, Jobs
from pyanalyzer.cli.progress import show_count
from pyanalyzer.engines.limits import SEARCH_SECONDS
from pyanalyzer.errors import AnalyzerError
from pyanalyzer.util.files import refuse_to_replace

_SIDE = "A folder of rules, a profile, or a git revision of one: REV or REV:PATH."


class AuditFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


class FailOn(StrEnum):
    CHANGE = "change"
    RISKY = "risky"


def audit(
    old: Annotated[str, Argument(metavar="OLD", help=_SIDE)],
    new: Annotated[str, Argument(metavar="NEW", help="Likewise.")],
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="Models, folders and globs.")
    ] = None,
    search: Annotated[int | None, Option(metavar="N", help="Also try all graphs of up to N nodes.")] = None,
    search_seconds: options.SearchSeconds = SEARCH_SECONDS,
    output: options.Examples = None,
    fail_on: Annotated[FailOn, Option(help="What gives the status 1.")] = FailOn.CHANGE,
    format: Annotated[
        AuditFormat | None, Option(help="By default text; markdown is for a pull request.")
    ] = None,
    config: Config = None,
    dims: options.Dims = None,
    jobs: Jobs = None,
    cache: Annotated[Path | None, Option(metavar="DIR", help="Keeps results between audits.")] = None,
    profile: options.Profile = "default",
    engine: options.Engine = "auto",
    html: options.Html = None,
    as_json: options.Json = False,
) -> None:
    """Show what a change of rules does to models, which edit did it, and the smallest graph that shows it."""
    from pyanalyzer.audit import api
    from pyanalyzer.audit.input_files import audit_inputs
    from pyanalyzer.batch.runner import Progress

    if html:
        refuse_to_replace(html, audit_inputs(old, new, paths or (), config))
    form = options.chosen_format(format, as_json)
    found = api.audit_rules(
        old,
        new,
        paths or (),
        search=search,
        search_seconds=search_seconds,
        output=output,
        config=config,
        profile=profile,
        engine=engine,
        jobs=jobs,
        cache=cache,
        progress=Progress(show_count),
        dims=options.sizes(dims, "--dim"),
    )
    if html:
        display.save(found.report(), html)
    if form == AuditFormat.JSON:
        display.write_json(found.data)
    else:
        text = found.markdown() if form == AuditFormat.MARKDOWN else str(found)
        display.print_lines(text.rstrip().split("\n"))
    if fail_on == FailOn.RISKY:
        fails, passes = found.is_risky, found.is_cleared
    else:
        fails, passes = found.has_effect, found.is_settled
    raise Exit(1 if fails else 0 if passes else AnalyzerError.exit_status)
