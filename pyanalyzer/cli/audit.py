"""The `audit` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pyanalyzer.cli.options import common
from pyanalyzer.cli.options.parsers import chosen_format, parse_dims
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.progress import show_count
from pyanalyzer.cli.output.status import exit_with_answer
from pyanalyzer.engines.limits import SEARCH_SECONDS
from pyanalyzer.util.files import refuse_to_replace

_RULES_HELP = "A folder of rules, a profile, or a git revision of one: REV or REV:PATH."


class ReportFormat(StrEnum):
    """The ways to print an audit or a diff."""

    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


class FailOn(StrEnum):
    """What makes the command exit with 1: any change of a result, or only a risky one."""

    CHANGE = "change"
    RISKY = "risky"


def audit(
    old: Annotated[str, Argument(metavar="OLD", help=_RULES_HELP)],
    new: Annotated[str, Argument(metavar="NEW", help="Likewise.")],
    paths: Annotated[common.Strings, Argument(metavar="[PATH]...", help="Models, folders and globs.")] = None,
    search: Annotated[int | None, Option(metavar="N", help="Also try all graphs of up to N nodes.")] = None,
    search_seconds: common.SearchSeconds = SEARCH_SECONDS,
    output: common.ExamplesOutput = None,
    fail_on: Annotated[FailOn, Option(help="What gives the status 1.")] = FailOn.CHANGE,
    format: Annotated[
        ReportFormat | None, Option(help="By default text; markdown is for a pull request.")
    ] = None,
    config: common.ConfigFile = None,
    dims: common.Dims = None,
    jobs: common.Jobs = None,
    cache: Annotated[Path | None, Option(metavar="DIR", help="Keeps results between audits.")] = None,
    profile: common.Profile = "default",
    engine: common.Engine = "auto",
    html: common.Html = None,
    as_json: common.Json = False,
) -> None:
    """Show what a change of rules does to models, which edit did it, and the smallest graph that shows it."""
    from pyanalyzer.audit import api
    from pyanalyzer.audit.input_files import audit_inputs
    from pyanalyzer.batch.progress import Progress

    if html:
        refuse_to_replace(html, audit_inputs(old, new, paths or (), config))
    chosen = chosen_format(format, as_json)
    result = api.audit_rules(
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
        dims=parse_dims(dims),
    )
    if html:
        text.save_and_tell(result.report(), html)
    if chosen == ReportFormat.JSON:
        text.print_json(result.data)
    elif chosen == ReportFormat.MARKDOWN:
        text.print_paragraph(result.markdown().rstrip())
    else:
        text.print_paragraph(str(result).rstrip())
    if fail_on == FailOn.RISKY:
        has_failed, is_complete = result.is_risky, result.is_cleared
    else:
        has_failed, is_complete = result.has_effect, result.is_settled
    if has_failed:
        exit_with_answer(False)
    exit_with_answer(True if is_complete else None)
