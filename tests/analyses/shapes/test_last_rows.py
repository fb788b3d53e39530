"""A Slice that counts from the end is bounded by how far back it starts."""

from support import model, rows

import pyanalyzer


def test_the_last_rows_of_a_bounded_axis_take_little_memory():
    proto = model("""g (float[seq,4] x) => (float[?,4] y) <int64[1] start = {-2}, int64[1] end = {9223372036854775807}> {
        y = Slice(x, start, end) }""")
    assert rows(pyanalyzer.load(proto, bounds={"seq": 1000}), 'value_most_bytes("y", Bytes)') == {32}
