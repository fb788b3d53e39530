"""The `rules export` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from pyanalyzer.cli.options import common
from pyanalyzer.cli.output import text
from pyanalyzer.cli.rules.inputs import refuse_to_replace_rules
from pyanalyzer.errors import InputError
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
    unanswerable = _beyond_fact_folders(program, operators)
    for name in relations or ():
        if program.relation(name).name in unanswerable:
            raise InputError(
                f"{name} rests on facts that no fact folder holds; use query on the model itself"
            )
    by_default = [name for name in _default_outputs(program) if name not in unanswerable]
    source = export_program(program, relations or by_default)
    if output:
        with new_file(output) as scratch:
            scratch.write_text(source, encoding="utf-8")
        text.tell_saved(output)
    else:
        text.result_stream().write(source)


def _beyond_fact_folders(program: "Program", operators: str) -> set[str]:
    """Return the relations that depend on a computation whose rows are not exported."""
    from pyanalyzer.analyses.registry import ANALYSES
    from pyanalyzer.core.rulebook import providers_of
    from pyanalyzer.datalog.strata import reachable

    computations = {each.name for each in ANALYSES.computations if not each.is_exported}
    absent = {name for name, provider in providers_of(operators).items() if provider in computations}
    return {name for name in program.relations if not absent.isdisjoint(reachable(program.uses, [name]))}


def _default_outputs(program: "Program") -> list[str]:
    """List the derived relations, except those marked `magic`, which are too large to derive in full."""
    return [
        name
        for name, relation in program.relations.items()
        if name in program.derived and "magic" not in relation.hints
    ]
