"""Put the report of `fit` into words, as pairs of a heading and a text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyanalyzer.analyses.slicing.report import Fitting, Footprint, SlicedRegion
from pyanalyzer.util.messages import counted, size_text

Line = tuple[str, str]
_MOST_PEAK_TENSORS = 5


def region_lines(fitting: Fitting) -> Iterator[Line]:
    """Yield a line for each region, with those inside it indented. Equal regions share their lines."""
    if not fitting.regions:
        reason = "the model fits without slicing" if _fits_capacity(fitting) else "slicing gains nothing"
        yield "Regions", f"none, since {reason}"
    yield from _grouped_lines(fitting.regions, depth=0)


def _fits_capacity(fitting: Fitting) -> bool:
    return fitting.capacity is not None and bool(fitting.fits)


def _grouped_lines(regions: Sequence[SlicedRegion], depth: int) -> Iterator[Line]:
    families: list[list[SlicedRegion]] = []
    for region in regions:
        if region.depth == depth:
            families.append([])
        families[-1].append(region)
    alike: dict[tuple[SlicedRegion, ...], list[list[SlicedRegion]]] = {}
    for family in families:
        nameless = tuple(region._replace(result="", first_node="") for region in family)
        alike.setdefault(nameless, []).append(family)
    for (region, *inner), *others in alike.values():
        text = (
            f"{counted(region.nodes, 'node')} from {region.first_node} to {region.result}: "
            f"axis {region.axis} of {region.length:,} in {region.parts} parts, as {region.form}"
        )
        if others:
            text += f"; {len(others):,} more like it"
        yield ("Region" if depth == 0 else "  within"), "  " * max(depth - 1, 0) + text
        yield from _grouped_lines(inner, depth + 1)


def summary_lines(fitting: Fitting) -> Iterator[Line]:
    """Yield the needs before and after, the new peak, and whether the capacity is met."""
    before, after = fitting.before, fitting.after
    gain = f", {before.bytes / after.bytes:.2f}x less" if 0 < after.bytes < before.bytes else ""
    yield "Memory", f"from {_memory_text(before)} to {_memory_text(after)}{gain}"
    growth = f" ({after.operations / before.operations - 1:+.1%})" if before.operations else ""
    yield "Arithmetic", f"from {before.operations:,} to {counted(after.operations, 'operation')}{growth}"
    yield "Nodes", f"from {before.nodes:,} to {after.nodes:,}"
    if fitting.new_operators:
        yield "Operators", f"the runtime now also needs {', '.join(fitting.new_operators)}"
    if fitting.peak_tensors:
        yield "Peak", _peak_text(fitting)
    if not _fits_capacity(fitting):
        for sentence in fitting.advice:
            yield "Floor", sentence
    if fitting.capacity is not None:
        yield "Capacity", f"{fitting.capacity:,} bytes: {_capacity_text(fitting)}"


def _memory_text(footprint: Footprint) -> str:
    text = counted(footprint.bytes, "byte")
    parts = []
    if footprint.constant_bytes:
        parts.append(f"{size_text(footprint.constant_bytes)} of computed constants")
    if footprint.persistent_bytes:
        parts.append(f"an estimated {size_text(footprint.persistent_bytes)} that the runtime keeps")
    return f"{text} (with {' and '.join(parts)})" if parts else text


def _peak_text(fitting: Fitting) -> str:
    tensors = fitting.peak_tensors
    shown = [f"{each.name} ({each.role}, {size_text(each.bytes)})" for each in tensors[:_MOST_PEAK_TENSORS]]
    more = f" and {len(tensors) - len(shown):,} more" if len(tensors) > len(shown) else ""
    return f"at {fitting.peak_node}: {', '.join(shown)}{more}"


def _capacity_text(fitting: Fitting) -> str:
    if fitting.fits:
        return "it fits"
    excess = counted(fitting.after.bytes - (fitting.capacity or 0), "byte")
    if fitting.fits is None:
        return f"no fit was found, and none is ruled out; the best model is {excess} over"
    return f"the best model that was found cannot fit, and is {excess} over"
