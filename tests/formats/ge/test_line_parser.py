"""The fast reader of GE text, with protobuf's own parser as its oracle."""

from random import Random

import pytest
from google.protobuf import text_format
from support import GE_EXAMPLE

from pyanalyzer.formats.ge.line_parser import parse_lines
from pyanalyzer.formats.ge.schema import ModelDef

DUMP = r"""name: "é \303\251 \"quoted\" } {"
version: 3
graph {
  op {
    name: "LONG"
    id: -9223372036854775808
    input_i: 010
    input_i: 0
    is_input_const: true
    attr {
      key: ""
      value {
        list {
          f: 1e-05
          f: -inf
          s: "\000\377"
          val_type: VT_LIST_FLOAT
        }
      }
    }
    output_desc {
      shape {
      }
    }
  }
}
""".replace("LONG", "n" * 200)


def by_protobuf(text):
    try:
        return text_format.Parse(text, ModelDef()).SerializeToString()
    except text_format.ParseError:
        return None


@pytest.mark.parametrize(
    "text",
    [DUMP, text_format.MessageToString(text_format.Parse(GE_EXAMPLE.read_text(), ModelDef()))],
    ids=["edge cases", "example"],
)
def test_a_dump_is_read_as_protobuf_reads_it(text):
    assert parse_lines(text, ModelDef).SerializeToString() == by_protobuf(text)


@pytest.mark.parametrize(
    "line",
    [
        "id: 1",
        'name: "again"',
        "stream_id: 9223372036854775808",
        "stream_id: 1 id: 2",
        "type: 3",
        "attr: 3",
        "type {",
        "}",
    ],
)
def test_a_fault_is_left_to_protobuf(line):
    text = DUMP.replace("    input_i: 0\n", f"    {line}\n")
    assert by_protobuf(text) is None
    assert parse_lines(text, ModelDef) is None


def test_damaged_text_is_never_read_otherwise_than_by_protobuf():
    random, accepted = Random(0), 0
    for _ in range(300):
        lines = DUMP.split("\n")
        moved = lines[random.randrange(len(lines))]
        start = random.randrange(len(lines))
        lines[start : start + random.randrange(2)] = random.choice([[], [moved], [moved[:-1]], [moved * 2]])
        text = "\n".join(lines)
        if (proto := parse_lines(text, ModelDef)) is not None:
            accepted += 1
            assert proto.SerializeToString() == by_protobuf(text), text
    assert 30 < accepted < 270
