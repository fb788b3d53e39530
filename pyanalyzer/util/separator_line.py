"""Excel's way to state the delimiter of a CSV file: a first line such as `sep=;`."""

import re

# A spreadsheet that saves such a file again may quote the line, and fill it up with empty cells.
_SEPARATOR_LINE = re.compile(r'("?)sep=([^\r\n"])\1[,;\t ]*(?=[\r\n]|\Z)', re.IGNORECASE)


def split_separator_line(text: str) -> tuple[str | None, str]:
    """Return the delimiter that a text states, if any, and the text with that line left blank."""
    found = _SEPARATOR_LINE.match(text)
    if not found:
        return None, text
    return found[2], text[found.end() :]
