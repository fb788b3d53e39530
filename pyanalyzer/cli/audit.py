"""The `audit` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pyanalyzer.cli import display, options
from pyanalyzer.cli.batch import Config, Jobs, watching
from pyanalyzer.errors import AnalyzerError

_SIDE = "A folder of rules, a profile, or a git revision of one: REV or REV:PATH."


class Format(StrEnum):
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
    search_seconds: options.SearchSeconds = 300.0,
    output: options.Examples = None,
    fail_on: Annotated[FailOn, Option(help="What gives the status 1.")] = FailOn.CHANGE,
    format: Annotated[Format, Option(help="markdown is for a pull request.")] = Format.TEXT,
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
    from pyanalyzer.audit import auditing

    with watching() as progress:
        found = auditing.audit_rules(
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
            progress=progress,
            dims=options.sizes(dims, "--dim"),
        )
    if html:
        display.save(found.report(), html)
    if as_json or format == Format.JSON:
        display.write_json(found.data)
    else:
        display.print_lines(
            (found.markdown() if format == Format.MARKDOWN else str(found)).rstrip().split("\n")
        )
    if (
        found.is_risky
        if fail_on == FailOn.RISKY
        else found.is_changed and (found.is_settled or found.has_effect)
    ):
        raise Exit(1)
    raise Exit(0 if found.is_settled else AnalyzerError.exit_status)
