"""The `rules export` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from pyanalyzer.cli.options import common
from pyanalyzer.cli.output import text
from pyanalyzer.cli.rules.inputs import refuse_to_replace_rules
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import new_file

if TYPE_CHECKING:
    from pyanalyzer.datalog.program import Program


def export(
    relations: Annotated[
        common.Strings,
        Argument(
            metavar="[RELATION]...", help="What to output; by default all that is derived, but closures."
        ),
    ] = None,
    output: common.FileOutput = None,
    rules: common.Rules = None,
    profile: common.Profile = "default",
    operators: common.Operators = FORMATS.default.name,
) -> None:
    """Write one flat program, for `souffle -F FACTS -D OUT` on a fact folder."""
    from pyanalyzer.core.rulebook import load_rules
    from pyanalyzer.engines.export import export_program

    if output:
        refuse_to_replace_rules([output], operators=operators, profile=profile, rules=rules or ())
    program = load_rules(operators, profile, rules or ())
    source = export_program(program, relations or _default_outputs(program))
    if output:
        with new_file(output) as scratch:
            scratch.write_text(source, encoding="utf-8")
        text.tell_saved(output)
    else:
        text.result_stream().write(source)


def _default_outputs(program: "Program") -> list[str]:
    """List the derived relations, except those marked `magic`, which are too large to derive in full."""
    return [
        name
        for name, relation in program.relations.items()
        if name in program.derived and "magic" not in relation.hints
    ]
