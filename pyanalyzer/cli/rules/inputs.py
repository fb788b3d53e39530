"""Protect the files that a command's rules come from."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pyanalyzer.util.files import recording_reads, refuse_to_replace


def refuse_to_replace_rules(
    outputs: Iterable[Path], *, operators: str, profile: str, rules: Sequence[Path]
) -> None:
    """Refuse an output that is a rule file, or a file that the rules include or read."""
    from pyanalyzer.core.input_files import files_of_program
    from pyanalyzer.core.rulebook import load_rules

    with recording_reads() as files_read:
        program = load_rules(operators, profile, rules)
    inputs = files_read | files_of_program(program)
    for output in outputs:
        refuse_to_replace(output, inputs)
