"""The settings that a page was made with, as the top of every page states them."""

from __future__ import annotations

from collections.abc import Mapping

from pyanalyzer.core.settings import Settings
from pyanalyzer.util.messages import counted


def made_with(settings: Settings) -> dict[str, str]:
    """Put settings into words, by heading. Dims, bounds and profile are stated even if none were given."""
    stated = {"Dims": _listed(settings.dims, "="), "Bounds": _listed(settings.bounds, "≤")}
    if settings.shapes:
        shapes = {name: f"[{','.join(map(str, shape))}]" for name, shape in settings.shapes.items()}
        stated["Shapes"] = _listed(shapes, "=")
    stated["Profile"] = settings.profile
    if settings.rules:
        stated["Rules"] = ", ".join(map(str, settings.rules))
    if settings.schedule.is_any:
        stated["Schedule"] = "any order"
    elif settings.schedule.listed:
        stated["Schedule"] = settings.schedule.listed[0].place.file
    if settings.functions:
        stated["Inference"] = f"{counted(len(settings.functions), 'function')} of your own"
    return stated


def _listed(sizes: Mapping[str, object], sign: str) -> str:
    return ", ".join(f"{name}{sign}{size}" for name, size in sizes.items()) or "none given"
