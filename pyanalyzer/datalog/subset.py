"""Recognise the parts of Soufflé's language that we do not support, so that an error can name them."""

import re

_FEATURES = {
    r"\.(?:comp|init)(?=\s)": "components",
    r"\.functor(?=\s)|@(?!!?\[)": "user-defined functors",
    r"@!?\[": "annotations",
    r"\.lattice(?=\s)": "lattices",
    r"\.limitsize(?=\s)": "size limits",
    r"#[ \t]*(?!include\b|pragma[ \t]+once\b)[a-z]+|\b__(?:FILE|LINE|INCL)__\b": "preprocessor macros",
    r"\[|\bnil\b": "records",
    r"\$[A-Za-z]\w*|[=|]\s*(?!count\b)[A-Za-z]\w*\s*\{": "algebraic data types",
    r"\$|\bautoinc\b|\brecursive_iteration_cnt\b|\bdebug_delta\b": "counters",
    r"\b\d+\.\d+|\b(?:to_float|mean)\b": "floats",
    r"\b(?:\d+|0x[0-9a-fA-F]+|0b[01]+)u\b|\bto_unsigned\b": "unsigned numbers",
    r"\b(?:band|bor|bxor|bnot|bshl|bshr|bshru)\b": "bitwise operators",
    r"\b(?:land|lor|lxor|lnot)\b": "logical operators on numbers",
    r"\beqrel\b": "equivalence relations",
    r"\bchoice-domain\b": "choice domains",
    r"\b(?:ord|range|to_number)(?=\s*\()": "the functions ord, range and to_number",
}
# Comments and strings, even unclosed ones: otherwise their words would be taken for code.
_SKIPPED = r'//[^\n]*|/\*(?:[\s\S]*?\*/)?|"(?:\\.|[^"\\\n])*"?'
_SCANNER = re.compile("|".join([_SKIPPED, *(f"({pattern})" for pattern in _FEATURES)]))
# Soufflé's preprocessor joins the next line to such a comment, which matters if that line has code.
_CONTINUED_COMMENT = re.compile(r"//.*\\[ \t]*\n[ \t]*(?!//)\S")

# Pragmas that only tune Soufflé and cannot change a row.
HARMLESS_PRAGMAS = {
    "disable-transformers",
    "jobs",
    "legacy",
    "magic-transform",
    "magic-transform-exclude",
    "no-warn",
    "suppress-warnings",
}


def refusal(feature: str, spelling: str) -> str:
    """Word the error for an unsupported feature. `spelling` is what the user wrote."""
    return f"{feature} ({spelling}) are part of Soufflé that pyanalyzer does not support"


def first_unsupported(text: str) -> tuple[int, str] | None:
    """Return the line and the message for the first unsupported feature in `text`, if any."""
    for found in _SCANNER.finditer(text):
        if found.lastindex:
            cause = refusal(list(_FEATURES.values())[found.lastindex - 1], found.group())
        elif found.group() == "/*":
            cause = "this comment has no closing */"
        elif _CONTINUED_COMMENT.match(text, found.start()):
            cause = (
                "this comment ends in a backslash, so Soufflé would skip the next line; remove the backslash"
            )
        else:
            continue
        return text.count("\n", 0, found.start()) + 1, cause
    return None
