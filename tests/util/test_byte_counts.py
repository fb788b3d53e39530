"""Capacities as users write them."""

import numpy as np
import pytest

from pyanalyzer.errors import InputError
from pyanalyzer.util.byte_counts import parse_bytes


@pytest.mark.parametrize(
    ("written", "count"),
    [
        (0, 0),
        (np.int64(7), 7),
        ("1048576", 2**20),
        ("1,048,576 bytes", 2**20),
        ("512B", 512),
        ("64MB", 64_000_000),
        (" 64 mib ", 64 * 2**20),
        ("1.5GiB", 3 * 2**29),
        (".5kB", 500),
        ("0.1KiB", 102),
        ("4.35MB", 4_350_000),  # floats make this one byte less
        (str(2**63 - 1), 2**63 - 1),
    ],
)
def test_a_capacity_is_read_exactly(written, count):
    assert parse_bytes(written) == count


@pytest.mark.parametrize(
    "written", ["", "MiB", "1.5", "1,5GiB", "1,500GiB", "-1", "1e6", "3 cows", "9000000TiB", -1, 1.5, True]
)
def test_anything_else_is_refused_by_name(written):
    with pytest.raises(InputError, match=r"^the budget must be"):
        parse_bytes(written, "budget")


def test_a_unit_of_one_letter_gets_both_readings():
    with pytest.raises(InputError, match=r"write 64MiB for powers of 1024, or 64MB$"):
        parse_bytes("64M")
