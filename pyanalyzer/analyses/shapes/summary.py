"""The results of inference in words, for `analyze` and `infer`."""

from __future__ import annotations

from collections.abc import Iterator

from pyanalyzer.core.analysis import Figures, SummaryLine
from pyanalyzer.util.messages import counted


def shape_lines(report: Figures, most: int) -> Iterator[SummaryLine]:
    """Say how many shapes are known, and give the `most` commonest causes of the unknown ones."""
    known, total = report["known"], report["values"]
    texts = [f"{known:,} of {total:,} values known ({100 * known // max(total, 1)}%)"]
    if report["bounded"]:
        texts.append(f"{report['bounded']:,} more bounded")
    if report["failures"]:
        texts.append(counted(len(report["failures"]), "failure"))
    if report["findings"]:
        texts.append(counted(len(report["findings"]), "finding"))
    yield "Shapes", "; ".join(texts)

    causes = report["causes"]
    for each in causes[:most]:
        yield "Waiting", f"{counted(each['values'], 'value')}, since {each['cause']}: {each['advice']}"
    if len(causes) > most:
        yield "Waiting", f"on {counted(len(causes) - most, 'more cause')}; infer --json lists all"
