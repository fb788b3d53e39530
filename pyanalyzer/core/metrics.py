"""Building blocks for the metrics that an audit compares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from pyanalyzer.core.analysis import AnalysisInput, Metric, WrittenModel

MOST_LISTED = 6


def first_few(items: Sequence[object]) -> str:
    """List the first few items, and say how many more there are."""
    text = ", ".join(map(str, items[:MOST_LISTED]))
    if len(items) > MOST_LISTED:
        text += f" and {len(items) - MOST_LISTED:,} more"
    return text


def gains_names(only_old: Sequence[str], only_new: Sequence[str]) -> bool:
    """Say whether a set of names has a member that only the new rules give it."""
    return bool(only_new)


def describe_names(only_old: Sequence[str], only_new: Sequence[str], *, lost: str, gained: str) -> str:
    """List the names that a set lost and gained, under the headings `lost` and `gained`."""
    texts = []
    if only_old:
        texts.append(f"{lost}: {first_few(only_old)}")
    if only_new:
        texts.append(f"{gained}: {first_few(only_new)}")
    return "; ".join(texts)


def operator_counts(written: WrittenModel) -> Metric:
    """Make a metric that counts the operators of a transformed model.

    A result that differs is risky unless it has more nodes, since the transformation has then done less.
    """

    def measure(given: AnalysisInput) -> dict[str, int]:
        return dict(Counter(written.transform(given).query("node_op")["op"]))

    def permits_more(old: Mapping[str, int], new: Mapping[str, int]) -> bool:
        return sum(new.values()) <= sum(old.values())

    def describe(old: Mapping[str, int], new: Mapping[str, int]) -> str:
        changed = [op for op in sorted({*old, *new}) if old.get(op) != new.get(op)]
        counts = [f"{op} {old.get(op, 0):,} -> {new.get(op, 0):,}" for op in changed]
        return f"the {written.name} model differs: {first_few(counts)}"

    return Metric(
        name=written.name,
        depends_on=[written.name],
        measure=measure,
        permits_more=permits_more,
        describe=describe,
        needs_patterns=written.needs_patterns,
    )
