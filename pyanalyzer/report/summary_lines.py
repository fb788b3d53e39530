"""The summary of `analyze` in words. Each line is a heading and a text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from pyanalyzer.analyses.prune.pruner import declaration_of_purity
from pyanalyzer.util.messages import counted, size_text

Line = tuple[str, str]
Figures = Mapping[str, Any]


def summary_lines(summary: Figures) -> Iterator[Line]:
    yield from _model_lines(summary["model"])
    yield from _liveness_lines(summary["liveness"])
    yield from shape_lines(summary["shapes"], most=3)
    yield "Memory", _memory_text(summary["memory"])
    yield "Arena", _arena_text(summary["arena"])


def _model_lines(model: Figures) -> Iterator[Line]:
    inner = [counted(model[f"{noun}s"], noun) for noun in ("subgraph", "function") if model[f"{noun}s"]]
    sizes = [counted(model[f"{noun}s"], noun) for noun in ("node", "input", "output")]
    commonest = ", ".join(f"{op} {number:,}" for op, number in islice(model["operators"].items(), 5))
    yield "Model", f"{model['description']}: {', '.join(sizes + inner)}"
    if model["initializers"]:
        yield (
            "Weights",
            f"{counted(model['initializers'], 'initializer')}, {size_text(model['initializer_bytes'])}",
        )
    if commonest:
        yield "Operators", f"{counted(len(model['operators']), 'kind')}; most used: {commonest}"


def _liveness_lines(liveness: Figures) -> Iterator[Line]:
    nouns = ("node", "initializer", "function", "inner parameter", "inner result")
    dead = [
        counted(number, noun) for noun in nouns if (number := liveness[f"dead_{noun.replace(' ', '_')}s"])
    ]
    weights = f"; {size_text(liveness['dead_weight_bytes'])} of weights"
    yield "Dead code", ", ".join(dead) + weights if dead else "none"
    for op, number in liveness["unknown_operators"].items():
        cure = declaration_of_purity(op)
        yield "Unknown", f"{op} ({counted(number, 'node')}) may have an effect; if it has none: {cure}"


def shape_lines(report: Figures, most: int) -> Iterator[Line]:
    known, total, causes = report["known"], report["values"], report["causes"]
    extras = [f"{report['bounded']:,} more bounded"] * bool(report["bounded"])
    extras += [counted(len(report[key]), key[:-1]) for key in ("failures", "findings") if report[key]]
    yield (
        "Shapes",
        "; ".join([f"{known:,} of {total:,} values known ({100 * known // max(total, 1)}%)", *extras]),
    )
    for each in causes[:most]:
        yield "Waiting", f"{counted(each['values'], 'value')}, since {each['cause']}: {each['advice']}"
    if len(causes) > most:
        yield "Waiting", f"on {counted(len(causes) - most, 'more cause')}; query cause_advice lists all"


def _memory_text(memory: Figures) -> str:
    plan, found = memory["plan"], "no plan in the model"
    if plan:
        found = f"its plan puts {counted(plan['tensors'], 'tensor')} in {plan['bytes']:,} bytes and "
        found += "is valid" if plan["valid"] else "is invalid; check says why"
    return f"{counted(memory['streams'], 'stream')}; {found}"


def _arena_text(arena: Figures) -> str:
    if "reason" in arena:
        return f"none: {arena['reason']}"
    size, peak, bound = arena["bytes"], arena["peak"], arena["lower_bound_bytes"]
    if "node" not in peak:  # a list of buffers has no order to choose
        return f"{size:,} bytes in a quick plan; the lower bound is {bound:,}"
    return (
        f"{size:,} bytes in a quick plan, whose order peaks at {peak['bytes']:,}; "
        f"the lower bound over all allowed orders is {bound:,}"
    )
