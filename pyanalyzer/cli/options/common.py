"""The types of the options that several commands take. Each holds the option's flag and its help."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pyanalyzer.cli.options.destinations import file_to_write, folder_to_write, page_to_write
from pyanalyzer.util.byte_counts import parse_bytes

Strings = list[str] | None
"""The values of an option that can be repeated."""

# Rules and engines
Rules = Annotated[
    list[Path] | None, Option("--rules", metavar="PATH", help="A file or folder of your own rules.")
]
Profile = Annotated[str, Option(metavar="default|ge", help="The safe rules, or GE's own answers.")]
Engine = Annotated[str, Option(metavar="auto|clingo|souffle", help="What runs the rules.")]
MaxSeconds = Annotated[float, Option(metavar="N", help="Stop an engine after this time.")]
MaxMemory = Annotated[int, Option(metavar="MB", help="Stop an engine at this much memory.")]
Operators = Annotated[str, Option(metavar="FORMAT", help="Whose table of operators to use.")]
SearchSeconds = Annotated[float, Option(metavar="N", help="Stop the search after this time.")]

# Sizes
Dims = Annotated[
    Strings, Option("--dim", metavar="NAME=N", help="Size a dimension; N may be a formula: seq+past.")
]
Bounds = Annotated[
    Strings, Option("--bound", metavar="NAME=N", help="The most that a dim, VALUE[AXIS] or VALUE can be.")
]
KeepGoing = Annotated[bool, Option("--keep-going", help="Where inference fails, leave the shapes unknown.")]
Capacity = Annotated[
    int | None,
    Option(metavar="BYTES", parser=parse_bytes, help="The memory there is, such as 1048576, 64MB or 1.5GiB."),
]

# Patterns
PatternArguments = Annotated[
    list[str], Argument(metavar="PATTERN...", help="A file, a folder, a name from the library, or all.")
]
PatternRelations = Annotated[
    Strings, Option("--pattern", metavar="PATTERN", help="Add the relations of this pattern.")
]
ConstantTolerance = Annotated[
    float, Option(metavar="X", help="Constants may differ by this share of their value.")
]
AllMatches = Annotated[bool, Option("--full", help="List every match, not the first few of each kind.")]
Opset = Annotated[int | None, Option(metavar="N", help="Convert the model to this opset before rewriting.")]

# Many models
ConfigFile = Annotated[Path | None, Option(metavar="FILE.toml", help="Dims and other options, per model.")]
Jobs = Annotated[
    int | None, Option("-j", "--jobs", metavar="N", help="Models at once; by default one per core.")
]

# Outputs
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Html = Annotated[
    Path | None,
    Option(metavar="FILE.html", parser=page_to_write, help="Also write a page that works offline."),
]
FileOutput = Annotated[
    Path | None,
    Option("-o", "--output", metavar="FILE", parser=file_to_write, help="Write to a file instead."),
]
ExamplesOutput = Annotated[
    Path | None,
    Option(
        "-o", "--output", metavar="DIR", parser=folder_to_write, help="Save the graphs that the search finds."
    ),
]
