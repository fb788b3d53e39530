"""An audit as a page."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pyanalyzer.audit import phrases
from pyanalyzer.audit.findings import Findings
from pyanalyzer.audit.sides import Side
from pyanalyzer.batch.config import Config
from pyanalyzer.core.settings import Settings
from pyanalyzer.report.made_with import made_with
from pyanalyzer.report.page import rendered

_OPEN_MODELS = 3
_MODELS_IN_FULL = 20
"""Beyond these, a model shows only its leading rows, so that the page of a large zoo stays small."""
_SAMPLE_ROWS = 5


def as_html(audit: Findings, settings: Mapping[str, str]) -> str:
    """Render the report as a page. `settings` are those that `audit_settings` gives."""
    return rendered(
        "audit.html",
        title=f"{audit.old} → {audit.new}",
        made_with=settings,
        audit=audit,
        parts=phrases.parts_in_order(audit),
        risky_edits=audit.risky_edits,
        remarks=phrases.edit_remarks(audit),
        words=phrases,
        open_models=_OPEN_MODELS,
        models_in_full=_MODELS_IN_FULL,
        sample_rows=_SAMPLE_ROWS,
    )


def audit_settings(old: Side, new: Side, config: Config) -> dict[str, str]:
    """Put into words what an audit is made with: the settings of all models, then those of only some."""
    profile = old.profile if old.profile == new.profile else f"{old.profile} → {new.profile}"
    stated = made_with(_settings(config.common, profile))
    defaults = made_with(Settings(profile=profile))
    for glob, options in config.sections.items():
        for heading, text in made_with(_settings(options, profile)).items():
            if text != defaults.get(heading):
                stated[f"{heading} for {glob}"] = text
    return stated


def _settings(options: Mapping[str, Any], profile: str) -> Settings:
    sizes = {key: options.get(key, {}) for key in ("dims", "shapes", "bounds")}
    return Settings(**sizes, profile=profile)
