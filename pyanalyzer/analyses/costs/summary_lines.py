"""The costs of a model in a few lines: its arithmetic, and the modules that account for most."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pyanalyzer.analyses.costs.summary import Costs
from pyanalyzer.core.analysis import Figures, SummaryLine
from pyanalyzer.util.messages import counted, size_text

_MOST_MODULES = 5
_MOST_NUMBERED_APART = 4
"""More numbered modules in one list than this, such as the layers of a transformer, are shown as one."""
_LARGEST_SHARE = 0.5
"""A module with a larger share of the model is shown as its parts."""
_LEAST_COVERED = 0.9
"""The share of a module that its parts must account for, to be shown in its place."""
_UNITS = (("T", 10**12), ("G", 10**9), ("M", 10**6))


class _Group(NamedTuple):
    """Modules that are shown in one line. `label` has a * where their numbers differ."""

    label: str
    modules: Sequence[str]
    costs: Costs


def cost_lines(figures: Figures) -> Iterator[SummaryLine]:
    """Give the model's arithmetic, and a line for each of its costliest modules."""
    total = Costs(**{key: value for key, value in figures.items() if key != "modules"})
    if total.uncounted_nodes:
        text = f"unknown for {total.uncounted_nodes:,} of {counted(total.nodes, 'node')}"
        if total.operations:
            text += f"; the others do {_operations_text(total.operations)}"
        yield "Arithmetic", text
    elif total.nodes:
        yield "Arithmetic", f"{_operations_text(total.operations)}, counting a multiply-add as one"
    tree = _ModuleTree({module: Costs(**costs) for module, costs in figures["modules"].items()}, total)
    for group in tree.costliest():
        yield "Module", f"{group.label}: {_costs_text(group.costs, total)}"


class _ModuleTree:
    """Picks the level at which each part of a model is shown."""

    def __init__(self, costs: Mapping[str, Costs], total: Costs) -> None:
        self._costs, self._total = costs, total
        self._children: dict[str, list[str]] = defaultdict(list)
        for module in costs:
            parent, _, _ = module.rpartition(".")
            self._children[parent].append(module)

    def costliest(self) -> list[_Group]:
        """List a few groups, of which none lies in another: the largest, and one with the highest peak."""
        groups = []
        waiting = self._parts(_Group("", [""], self._total))
        while waiting:
            group = waiting.pop(0)
            parts = self._parts(group)
            share = self._share(group.costs)
            if (
                share > _LARGEST_SHARE
                and self._share(_sum([x.costs for x in parts])) >= _LEAST_COVERED * share
            ):
                waiting += parts
            elif share or group.costs.peak_bytes:
                groups.append(group)
        groups.sort(key=lambda group: self._share(group.costs), reverse=True)
        shown = groups[:_MOST_MODULES]
        highest = max(groups, key=lambda group: group.costs.peak_bytes or 0, default=None)
        if highest and highest not in shown:
            shown[-1] = highest
        return shown

    def _share(self, costs: Costs) -> float:
        """Return the mean of the shares of the weights and of the arithmetic, where those are known."""
        total = self._total
        shares = []
        if total.weight_bytes:
            shares.append(costs.weight_bytes / total.weight_bytes)
        if total.operations and not total.uncounted_nodes:
            shares.append(costs.operations / total.operations)
        return sum(shares) / len(shares) if shares else 0

    def _parts(self, group: _Group) -> list[_Group]:
        """Group the modules directly inside those of `group` by their own names."""
        by_name: dict[str, list[str]] = defaultdict(list)
        for module in group.modules:
            for child in self._children[module]:
                _, _, name = child.rpartition(".")
                by_name[name].append(child)
        numbers = [name for name in by_name if name.isdecimal()]
        if len(numbers) > _MOST_NUMBERED_APART:
            by_name["*"] = [module for number in numbers for module in by_name.pop(number)]
        prefix = f"{group.label}." if group.label else ""
        return [
            _Group(prefix + name, modules, _sum([self._costs[module] for module in modules]))
            for name, modules in by_name.items()
        ]


def _sum(parts: Sequence[Costs]) -> Costs:
    total = Costs()
    for costs in parts:
        total.add(costs)
    return total


def _costs_text(costs: Costs, total: Costs) -> str:
    texts = []
    if not costs.uncounted_nodes:
        share = "" if total.uncounted_nodes else _percent(costs.operations, total.operations)
        texts.append(_operations_text(costs.operations) + share)
    texts.append(
        f"{size_text(costs.weight_bytes)} of weights{_percent(costs.weight_bytes, total.weight_bytes)}"
    )
    if costs.peak_bytes is not None:
        texts.append(f"peak {size_text(costs.peak_bytes)}")
    return ", ".join(texts)


def _percent(part: int, whole: int) -> str:
    if not part:
        return ""
    return " (<1%)" if 100 * part < whole else f" ({part / whole:.0%})"


def _operations_text(count: int) -> str:
    return "1 operation" if count == 1 else f"{count_text(count)} operations"


def count_text(count: int) -> str:
    """Shorten a number of millions or more, as in "1.5 G"."""
    for unit, unit_count in _UNITS:
        if count >= unit_count:
            return f"{count / unit_count:,.1f} {unit}"
    return f"{count:,}"
