"""A MemSet clears the memory of an atomic kernel before that kernel runs."""

import pytest
from ge_graphs import op

import pyanalyzer


def listed(name, *numbers):
    return f'attr {{ key: "{name}" value {{ list {{ i: {list(numbers)} }} }} }} '


def at(offset, name, type, *inputs, more=""):
    tensor = "dtype: DT_FLOAT shape { dim: 8 } size: 64"
    return op(name, type, *inputs, outputs=[tensor], more=f"output_i: {offset} {more}")


def atomic_sum(load, *, a=512, b=1024, cleared=2048, clearer="MemSet", **options):
    """The nodes run in the order x, a, clear, b, c, sum, and the output of sum is atomic at 2048."""
    ranges = listed("automic_add_addr_start", 2048)
    if cleared is not None:
        ranges += f"workspace: {cleared} workspace_bytes: 512"
    return load(
        at(0, "x", "Data"),
        at(a, "a", "Neg", "x:0"),
        op("clear", clearer, outputs=(), more=ranges),
        at(b, "b", "Neg", "a:0"),
        at(1536, "c", "Neg", "b:0"),
        at(2048, "sum", "ReduceSum", "c:0", "clear:-1", more=listed("atomic_output_index", 0)),
        op("out", "NetOutput", "sum:0", outputs=()),
        **options,
    )


@pytest.mark.parametrize("clearer", ["MemSet", "AtomicAddrClean"])
@pytest.mark.parametrize(
    ("offsets", "reason"),
    [
        ({}, "The plan is valid"),
        ({"a": 2048}, "clear:workspace0 overwrites a:0"),
        ({"b": 2048}, "may be written after clear has cleared the same bytes for sum:0"),
        ({"cleared": 2560}, "is atomic, but does not lie within the memory that is cleared for it"),
        ({"cleared": None, "a": 2048}, "the memory that clear clears is not listed among its workspaces"),
    ],
)
def test_cleared_memory_must_be_free_and_stay_clear(load, engine, clearer, offsets, reason):
    verdict = atomic_sum(load, clearer=clearer, engine=engine, **offsets).check()
    assert reason in verdict.reason and bool(verdict) == (not offsets)


def test_a_plan_file_cannot_move_an_atomic_output_without_its_range(load, tmp_path):
    blocks = {"x:0": 0, "a:0": 1, "b:0": 2, "c:0": 3, "clear:workspace0": 4, "sum:0": 5}
    (tmp_path / "p.csv").write_text("".join(f"{name},{512 * at},512\n" for name, at in blocks.items()))
    assert "is atomic, but does not lie within" in atomic_sum(load).check(tmp_path / "p.csv").reason


def test_exported_facts_are_checked_too(load, tmp_path):
    atomic_sum(load, b=2048).save_facts(tmp_path / "facts")
    assert "has cleared the same bytes" in pyanalyzer.load(tmp_path / "facts").check().reason
