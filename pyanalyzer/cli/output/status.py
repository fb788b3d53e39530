"""The exit status of a command that answers a question."""

from typing import NoReturn

from typer import Exit

from pyanalyzer.errors import AnalyzerError


def exit_with_answer(answer: bool | None) -> NoReturn:
    """End the command with 0 for yes, 1 for no, and 3 for None, which means that it is not settled."""
    if answer is None:
        raise Exit(AnalyzerError.exit_status)
    raise Exit(0 if answer else 1)
