"""Put the outcome of a policy into plain text, and into Markdown."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pyanalyzer.core.unknowns import first_of_causes
from pyanalyzer.lint.findings import Finding, describe_cells
from pyanalyzer.lint.outcome import Outcome
from pyanalyzer.util.messages import counted, printable

_TITLES = {
    "clean": "The policy holds",
    "violations": "The policy is violated",
    "undecided": "The policy is undecided",
}


def headline(outcome: Outcome) -> str:
    """Give the verdict and the totals in one line."""
    return f"{_TITLES[outcome.status]}. {_totals(outcome)}"


def text_lines(outcome: Outcome, *, in_full: bool) -> Iterator[str]:
    """Yield a line for each violation, and for each group of other rows. `in_full` lists undecided ones."""
    for _, lines in text_sections(outcome, in_full=in_full):
        yield from lines
    yield _totals(outcome)


def text_sections(outcome: Outcome, *, in_full: bool) -> list[tuple[str, list[str]]]:
    """Group the lines of the text under headings. A section with no lines is left out."""
    sections = {
        "Violations": [line for finding in outcome.violations for line in _violation_lines(finding)],
        "Undecided": [
            f"{model}: {rule} is undecided{words}"
            for model, rule, words in _undecided_rows(outcome, in_full=in_full)
        ],
        "Failed": [f"{model}: failed: {error}" for model, error in outcome.failures.items()],
        "Waived": [
            f"{place}: waives {counted(count, 'row')} of {rule}: {reason}"
            for place, rule, count, reason in _used_waivers(outcome)
        ],
        "Waivers that no longer apply": [
            f"{waiver.place}: this waiver of {waiver.rule} no longer applies, since {why}"
            for waiver, why in outcome.unused_waivers
        ],
    }
    return [(heading, lines) for heading, lines in sections.items() if lines]


def _violation_lines(finding: Finding) -> Iterator[str]:
    yield f"{finding.model}: {finding.rule}: {finding.message}"
    if finding.proof:
        yield from (f"    {line}" for line in finding.proof.split("\n"))


def markdown_lines(outcome: Outcome, *, in_full: bool) -> Iterator[str]:
    """Yield the same as `text_lines`, as tables for a pull request or the summary of a job."""
    yield f"## {_TITLES[outcome.status]}"
    yield from ("", _totals(outcome))
    violations = [(each.model, each.rule, each.message) for each in outcome.violations]
    yield from _table("Violations", ("Model", "Rule", "Finding"), violations)
    for finding in outcome.violations:
        if finding.proof:
            yield from ("", f"Proof for {_escaped(finding.model)}:", "")
            yield from (f"    {line}" for line in finding.proof.split("\n"))
    undecided = [
        (model, rule, f"Undecided{words}") for model, rule, words in _undecided_rows(outcome, in_full=in_full)
    ]
    yield from _table("Undecided", ("Model", "Rule", "Finding"), undecided)
    yield from _table("Failed", ("Model", "Error"), list(outcome.failures.items()))
    yield from _table("Waived", ("Waiver", "Rule", "Rows", "Reason"), _used_waivers(outcome))
    unused = [(waiver.place, waiver.rule, why) for waiver, why in outcome.unused_waivers]
    yield from _table("Waivers that no longer apply", ("Waiver", "Rule", "Why"), unused)


def _totals(outcome: Outcome) -> str:
    counts = [counted(len(outcome.violations), "violation")]
    others = {"undecided": outcome.undecided, "waived": outcome.waived, "failed": outcome.failures}
    counts += (f"{len(items):,} {word}" for word, items in others.items() if items)
    return f"{counted(len(outcome.models), 'model')}: {', '.join(counts)}."


def _undecided_rows(outcome: Outcome, *, in_full: bool) -> Iterator[tuple[str, str, str]]:
    """Yield a model, a rule, and the words to follow "undecided". An open dim leaves thousands of rows."""
    groups: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in outcome.undecided:
        groups[finding.model, finding.rule].append(finding)
    for (model, rule), findings in groups.items():
        if in_full:
            yield from ((model, rule, _doubt([finding])) for finding in findings)
        else:
            yield model, rule, _doubt(findings)


def _doubt(findings: Sequence[Finding]) -> str:
    cells = describe_cells(findings[0].row)
    subject = f" for {cells}" if cells else ""
    if len(findings) > 1:
        subject += f" and {len(findings) - 1:,} more"
    causes = Counter(cause for finding in findings for cause in finding.causes)
    return f"{subject}: {first_of_causes([cause for cause, _ in causes.most_common()])}"


def _used_waivers(outcome: Outcome) -> list[tuple[str, str, int, str]]:
    counts = Counter(waiver for _, waiver in outcome.waived)
    in_order = sorted(counts, key=lambda waiver: waiver.place)
    return [(str(waiver.place), waiver.rule, counts[waiver], waiver.reason) for waiver in in_order]


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    if rows:
        yield from ("", f"### {title}", "")
        yield f"| {' | '.join(header)} |"
        yield "|---" * len(header) + "|"
        yield from (f"| {' | '.join(map(_escaped, row))} |" for row in rows)


def _escaped(cell: object) -> str:
    """Keep a name from being read as Markdown or HTML. A `_` inside a word means nothing there."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", printable(cell))
