"""No code outside formats/ names a format, in a string or an identifier. lint-imports covers our imports."""

import ast
import re

import pytest
from support import ROOT

from pyanalyzer.formats.registry import FORMATS

PACKAGE = ROOT / "pyanalyzer"
# Fact folders and lists of buffers have no operators of their own, and shared code may use them.
GRAPH_FORMATS = [format for format in FORMATS if format.has_patterns or format.common_operators]
SUFFIXES = {suffix for format in GRAPH_FORMATS for suffix in format.suffixes} - {".txt"}  # any text has it
FORMAT_WORDS = {format.name for format in GRAPH_FORMATS} | {suffix.removeprefix(".") for suffix in SUFFIXES}
FORMAT_WORDS |= {"onnxruntime", "executorch"}

# The exceptions. Docstrings and comments are no code, and may say what they like.
PUBLIC_MODULES = {"executorch.py"}
PUBLIC_METHODS = {"to_onnx", "to_torch"}
HELP_ARGUMENTS = {"help", "metavar"}  # the profile "ge" is among the choices that these show
MESSAGES_WITH_EXAMPLES = ['[models."*.onnx"]', "or use a GE dump of the stage Build"]


def names_a_format(text):
    """Look for whole words, in prose, snake_case or CamelCase."""
    words = re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", text)
    return not FORMAT_WORDS.isdisjoint(word.lower() for word in words)


def is_exempt(node):
    match node:
        case ast.Expr(value=ast.Constant()):
            return True
        case ast.FunctionDef(name=name):
            return name in PUBLIC_METHODS
        case ast.keyword(arg=name):
            return name in HELP_ARGUMENTS
        case ast.If(test=ast.Name("TYPE_CHECKING")):  # it imports the types of the public methods
            return True
        case ast.Constant(value=str(text)):
            return any(message in text for message in MESSAGES_WITH_EXAMPLES)
    return False


def mentions(node):
    """Yield each string and identifier under `node` that names a format."""
    if is_exempt(node):
        return
    for _, value in ast.iter_fields(node):
        if isinstance(value, str) and names_a_format(value):
            yield value
    for child in ast.iter_child_nodes(node):
        yield from mentions(child)


def test_no_code_outside_formats_names_one():
    found = []
    for path in sorted(PACKAGE.rglob("*.py")):
        module = path.relative_to(PACKAGE)
        if module.parts[0] == "formats" or module.as_posix() in PUBLIC_MODULES:
            continue
        for text in mentions(ast.parse(path.read_text(encoding="utf-8"))):
            found.append(f"{module}: {text}")
    assert found == []


@pytest.mark.parametrize(
    "code",
    [
        'model.operators == "ge"',
        'path.suffix in (".pt2", ".x")',
        'name.endswith(".air")',
        'f"{name} is no ONNX model"',
        "isinstance(model, GeModel)",
        "is_torch = True",
        "import onnxruntime",
        "from onnx import helper",
        "graph.to_onnx()",
    ],
)
def test_each_way_to_name_a_format_is_noticed(code):
    assert list(mentions(ast.parse(code)))


def test_words_that_only_contain_a_name_pass():
    assert not list(mentions(ast.parse('merge(pair, "a large page", Generator)')))
