"""Long work shows its progress on a terminal, and leaves no trace among the results."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from support import EXAMPLE, Capture, cli, wait_until

from pyanalyzer.cli.output import progress, text

ERASE_LINE = "\x1b[2K"
CURSOR_UP = "\x1b[1A"


@pytest.fixture(autouse=True)
def ordinary_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")


def screen_of(output):
    """Return what stays to be seen on a terminal that has been sent `output`."""
    lines, row = [""], 0
    for piece in re.split(r"(\n|\x1b\[[\d;?]*[a-zA-Z])", output.replace("\r", "")):
        if piece == "\n":
            row += 1
            lines.append("")
        elif piece == CURSOR_UP:
            row -= 1
        elif piece == ERASE_LINE:
            lines[row] = ""
        elif not piece.startswith("\x1b"):
            lines[row] += piece
    return "\n".join(lines).rstrip("\n")


def test_many_models_show_a_bar_and_results_still_go_to_their_pipe(monkeypatch):
    pipe, terminal = Capture(), Capture(is_terminal=True)
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    message = "[bold]a message[/] :smile: " + "long " * 30 + "end"
    with progress.shown():
        progress.show_count(250, 1000)
        wait_until(lambda: "250 of 1,000" in terminal.text())
        text.tell(message)
        print("from a user's function")
        text.print_lines(["a result"])
        assert screen_of(terminal.text()) == message
    assert pipe.text() == "from a user's function\na result\n"


@pytest.mark.parametrize(("is_terminal", "delay"), [(True, 3600), (False, 0)], ids=["quick", "no terminal"])
def test_nothing_is_shown(monkeypatch, is_terminal, delay):
    messages = Capture(is_terminal=is_terminal)
    monkeypatch.setattr(sys, "stderr", messages)
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    with progress.shown():
        progress.show_count(1, 2)
    assert messages.text() == ""


@pytest.mark.slow
def test_a_real_terminal_is_left_with_only_messages_and_results(tmp_path):
    # The command waits twice for the test, which goes on when it sees the time.
    (tmp_path / "slow.py").write_text(
        """import sys, pyanalyzer
sys.stdin.readline(); print("a message", file=sys.stderr); sys.stdin.readline()
@pyanalyzer.infers("Unused")
def unused(node): ..."""
    )
    command = [sys.executable, "-m", "pyanalyzer", "analyze", EXAMPLE, "--functions", tmp_path / "slow.py"]
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=theirs, stderr=theirs, bufsize=0) as process:
        os.close(theirs)
        output = b""
        for sign in (rb"0:\d\d:\d\d", rb"(?s)a message.*0:\d\d:\d\d"):
            while not re.search(sign, output):
                output += os.read(ours, 4096)
            process.stdin.write(b"\n")
        with suppress(OSError):  # a terminal whose other end is closed gives an error, not an end of file
            while piece := os.read(ours, 4096):
                output += piece
    os.close(ours)
    assert process.returncode == 0
    assert screen_of(output.decode()) == "a message\n" + cli("analyze", EXAMPLE).stdout.rstrip("\n")
