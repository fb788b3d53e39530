"""The options that say what the user's runtime can do with memory."""

from typing import Annotated

from typer import Option

from pyanalyzer.cli.options.common import Strings
from pyanalyzer.errors import InputError

InPlace = Annotated[Strings, Option(metavar="norms|OP", help="Your kernels can run this in place too.")]
NoInPlace = Annotated[bool, Option("--no-in-place", help="Your kernels run nothing in place.")]
NoViews = Annotated[bool, Option("--no-views", help="Your runtime copies at each Reshape.")]
AllInside = Annotated[
    bool, Option("--all-inside", help="Put the inputs and computed constants into the arena too.")
]


def in_place_argument(in_place: Strings, no_in_place: bool) -> bool | list[str]:
    """Turn the two options into the argument `in_place` of the API."""
    if in_place and no_in_place:
        raise InputError("--in-place and --no-in-place contradict each other")
    return in_place or not no_in_place
