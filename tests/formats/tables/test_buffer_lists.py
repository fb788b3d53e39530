"""MiniMalloc's CSV, in and out."""

import signal
import subprocess
from random import Random

import pytest
from support import COMMAND, cli, interruptible

import pyanalyzer
from pyanalyzer import InputError

CLEAN = "id,lower,upper,size\nb1,0,3,4\nb2,3,9,4\nb3,0,9,4\nb4,9,21,4\nb5,0,21,4\n"


@pytest.fixture
def listed(in_tmp):
    def loaded(text):
        (in_tmp / "in.csv").write_bytes(text.encode())
        return pyanalyzer.load("in.csv")

    return loaded


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", " ; ").replace("id", "ID").replace("size", "Size"),
        "\n,,,\n" + CLEAN.replace("\n", "\n\n").replace("b3,", '"b3", ').replace(",9,", ', "9",'),
        CLEAN.partition("\n")[2].replace(",", "\t"),
    ],
)
def test_a_list_as_people_save_it_gives_the_same_plan(listed, text):
    clean = listed(CLEAN).plan()
    assert (clean.arena_bytes, clean.is_optimal) == (12, True) and listed(text).plan().data == clean.data


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b6,4,4,1", "upper end must be above"),
        ("b6,0,4,-1", "the size '-1'"),
        ("b6,0,4,1.5", "the size '1.5'"),
        ("b6,0,4", "expected the columns"),
        ("Total,12,63,20", "sums the others"),
        ("b1,0,4,1", "b1 is used twice"),
        (f"b6,0,4,{2**62}", r"below 2\^61"),
    ],
)
def test_a_bad_row_is_named_by_line(listed, row, cause):
    with pytest.raises(InputError, match=f"in.csv:7: .*{cause}"):
        listed(f"{CLEAN}{row}\n")


def test_alignments_and_fixed_offsets_are_kept_and_checked(listed, in_tmp):
    graph = listed("id,lower,upper,size,alignment,offset\n-a,0,2,3,,2\nb,1,3,3,4,\nc,-5,1,2,,\n")
    plan = graph.plan()
    assert [each.offset for each in plan.tensors] == [2, 8, 0] and plan.is_optimal
    plan.save("out.csv")
    assert pyanalyzer.load("out.csv").check() and graph.check("out.csv")
    assert "ends beyond the arena" in graph.check("out.csv", capacity=10).reason
    assert "b has no offset" in graph.check().reason
    (in_tmp / "moved.csv").write_text("id,offset\n-a,0\nb,2\nc,8\n")
    reason = graph.check("moved.csv").reason
    assert all(part in reason for part in ("fixed offset", "misaligned", "b overwrites -a in bytes 2 to 3"))
    with pytest.raises(InputError, match=r"the fixed offsets are not safe: .* both are live at 1"):
        listed("id,lower,upper,size,offset\na,0,2,3,2\nb,1,3,3,4\nc,0,1,1,\n").plan()


def hard_list():
    random = Random(1)
    starts = [random.randrange(300) for _ in range(600)]
    return "".join(
        f"{i},{at},{at + random.randint(1, 60)},{random.randint(100, 9999)}\n" for i, at in enumerate(starts)
    )


def test_capacity_has_three_answers(listed):
    graph = listed(hard_list())
    quick = graph.plan(time_limit=0)
    for capacity, status, answer in (
        (quick.arena_bytes, 0, "it fits"),
        (quick.lower_bound_bytes - 1, 1, "it cannot fit"),
        (quick.lower_bound_bytes, 3, "no fit was found in the time given"),
    ):
        result = cli("plan", "in.csv", "--capacity", capacity, "--time-limit", 0)
        assert result.returncode == status and answer in result.stdout


@pytest.mark.slow
def test_ctrl_c_keeps_the_best_plan(listed):
    listed(hard_list())
    command = [*COMMAND, "plan", "in.csv", "--time-limit", "600", "-o", "out.csv"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=interruptible) as process:
        assert "the lower bound is" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.stderr.read()
    assert process.returncode == 0 and pyanalyzer.load("out.csv").check()
