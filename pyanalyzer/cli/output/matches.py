"""List the matches of patterns as text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyanalyzer.analyses.patterns.matches import Match


def match_lines(title: str, matches: Iterable["Match"], *, examples: int, full: bool) -> Iterator[str]:
    """Yield the number of each pattern's matches, and a line for the first few or, with `full`, for all."""
    by_pattern: dict[str, list[Match]] = defaultdict(list)
    for match in matches:
        by_pattern[match.pattern].append(match)
    for pattern, group in sorted(by_pattern.items()):
        yield f"{title} {len(group):,} of {pattern}"
        shown = group if full else group[:examples]
        for match in shown:
            yield f"  {match.root}: {match.reason or ', '.join(match.nodes)}"
        if 0 < len(shown) < len(group):
            yield f"  and {len(group) - len(shown):,} more; --full lists all"
