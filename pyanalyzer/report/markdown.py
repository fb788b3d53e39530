"""Put text from a model into Markdown, where it must stay text."""

import re
from collections.abc import Iterable

from pyanalyzer.util.messages import paragraph


def code_block(lines: Iterable[str], language: str = "text") -> str:
    """Return a block of code whose fence none of the lines can close."""
    text = paragraph(lines)
    most_backticks = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, most_backticks + 1)
    return f"{fence}{language}\n{text}\n{fence}"
