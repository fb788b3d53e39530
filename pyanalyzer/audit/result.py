"""The result of `audit_rules`, in each of its forms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pyanalyzer.audit.findings import Findings
from pyanalyzer.audit.messages import as_markdown, as_text
from pyanalyzer.audit.page import as_html
from pyanalyzer.report.page import Page
from pyanalyzer.util.messages import paragraph


class Audit(Findings):
    """The findings of an audit. It prints as text."""

    input_files: Sequence[Path] = ()
    """The files that the audit read, which its page may not replace."""
    made_with: Mapping[str, str]
    """The dims, bounds and profiles in words, as its page states them."""

    @property
    def data(self) -> dict[str, Any]:
        """The findings as `audit --json` prints them. `risky` is None where it is not known."""
        is_risk_known = self.is_risky or self.is_cleared
        return {
            "changed": self.is_changed,
            "risky": self.is_risky if is_risk_known else None,
            "settled": self.is_settled,
            **asdict(self),
        }

    def __str__(self) -> str:
        return paragraph(as_text(self))

    def report(self) -> Page:
        """Return the findings as one page of HTML."""
        return Page(as_html(self, self.made_with), self.input_files)

    def markdown(self) -> str:
        """Return the findings as Markdown, for a pull request."""
        return "\n".join(as_markdown(self)) + "\n"
