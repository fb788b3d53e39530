"""String literals and regular expressions as Soufflé spells them."""

import re
import warnings
from functools import lru_cache

_ESCAPES = dict(zip("\"'\\abfnrtv", "\"'\\\a\b\f\n\r\t\v", strict=True))
_QUOTING = str.maketrans({plain: f"\\{letter}" for letter, plain in _ESCAPES.items() if plain != "'"})

_REGEX_TOKEN = re.compile(r"\\.|\[\^?(?:\\.|[^\]\\])*\]?|\(\?.?|\{\d+(?:,\d*)?\}\+?|[*+?]\+|.", re.DOTALL)
# Python and C++ disagree on the meaning of these, or only one of them knows them.
_UNPORTABLE = re.compile(r"\\[ABZaczuUN0-9]|\[\^?\]|\[.*\[[:.=].*|\(\?[^:=!]?|[*+?]\+|\{.*\+|\{", re.DOTALL)
# Without these, Python's "." would match a carriage return, and its "$" before a final line break.
_RESPELLED = {".": r"[^\n\r]", "$": r"\Z"}


def quote(text: str) -> str:
    """Write a text as a string literal."""
    return f'"{text.translate(_QUOTING)}"'


def unquote(literal: str) -> str:
    """Read a string literal. Raises KeyError, with the letter, for an unknown escape."""
    return re.sub(r"\\(.)", lambda found: _ESCAPES[found[1]], literal[1:-1])


def encode(text: str) -> bytes:
    """Encode a text as UTF-8. Half a character, which Soufflé's string functions can leave, is kept."""
    return text.encode("utf-8", "surrogateescape")


def decode(data: bytes) -> str:
    """Reverse `encode`."""
    return data.decode("utf-8", "surrogateescape")


@lru_cache(maxsize=1024)
def regex(pattern: str) -> re.Pattern[bytes]:
    """Compile a pattern of `match`. Raises ValueError unless it means the same on both engines."""
    tokens = _REGEX_TOKEN.findall(pattern)
    for token in tokens:
        if _UNPORTABLE.fullmatch(token):
            raise ValueError(f"{token} is not supported in the pattern {quote(pattern)}")
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(encode("".join(_RESPELLED.get(token, token) for token in tokens)))
    except re.error as error:
        raise ValueError(f"{quote(pattern)} is not a regular expression ({error.msg})") from error
    except (OverflowError, RecursionError):
        raise ValueError("the pattern repeats too often, or is nested too deeply") from None
