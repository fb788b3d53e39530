"""The modules of a model as a tree, for the page of `analyze`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pyanalyzer.analyses.costs.summary import Costs, cost_figures
from pyanalyzer.analyses.costs.summary_lines import count_text
from pyanalyzer.core.analysis import AnalysisInput

_MOST_MODULES = 2000
_MOST_DEPTH = 24
"""The template calls itself for each level, so it cannot take a tree of any depth."""


@dataclass
class Branch:
    """A module with those directly inside it. `label` is the end of its name."""

    module: str
    label: str
    costs: Costs
    parts: list[Branch] = field(default_factory=list)


def page_variables(given: AnalysisInput) -> dict[str, Any]:
    """Give the tree of modules, whose root is the whole model. Of too many, the deepest are left out."""
    total = dict(cost_figures(given.session))
    modules = total.pop("modules")
    shallow = [module for module in modules if module.count(".") < _MOST_DEPTH]
    shown = sorted(shallow, key=lambda module: module.count("."))[:_MOST_MODULES]
    root = Branch("", "Whole model", Costs(**total))
    branches = {"": root}
    for module in shown:
        parent_module, _, label = module.rpartition(".")
        parent, costs = branches[parent_module], Costs(**modules[module])
        if parent is not root and costs == parent.costs:
            # A module that holds nothing but this one shares a row with it.
            parent.module, parent.label = module, f"{parent.label}.{label}"
            branches[module] = parent
        else:
            if label.isdecimal() and parent_module:  # a number alone is hard to read as a name
                label = ".".join(module.split(".")[-2:])
            branches[module] = Branch(module, label, costs)
            parent.parts.append(branches[module])
    return {"root": root, "left_out": len(modules) - len(shown), "count_text": count_text}
