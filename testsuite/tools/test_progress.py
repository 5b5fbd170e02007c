"""The line that a long step shows on a terminal. A pipe that nobody reads makes a step last as long as a test needs."""
import contextlib
import fcntl
import os
import pty
import re
import select
import struct
import termios
import time

import pytest

from captures import capture, record
from harness import start, wait_until

ERASE = "\r\033[K"


@contextlib.contextmanager
def on_terminal(*arguments, columns=80, term="xterm", **options):
    """The run's standard error is a terminal, and `seen()` is all that has reached it."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with start(*arguments, stderr=terminal, env={**os.environ, "TERM": term}, **options) as process:
        text = bytearray()

        def seen():
            while select.select([screen], [], [], 0)[0]:
                text.extend(os.read(screen, 4096))
            return text.decode()

        process.seen = seen
        try:
            yield process
        finally:
            process.terminate()
            os.close(screen)
            os.close(terminal)


def left_on_screen(text):
    return [line.split(ERASE)[-1] for line in text.split("\r\n")]


@pytest.fixture
def blocked_conversion(tmp_path):
    """Its arguments, and the pipe to which it writes. Its trace ends inside a record, which makes a note."""
    folder = capture(tmp_path / "capture", event0=[record(turn, "thread_scheduling", turn % 2) for turn in range(300000)] + [b"\0"])
    os.mkfifo(tmp_path / "out")
    return ["convert", folder, "-o", tmp_path / "out"], tmp_path / "out"


@pytest.mark.parametrize("columns, line", [(80, r"tscript: converting events: \d+ \(\d+ s\)"), (20, "tscript: converting")])
def test_a_long_step_shows_itself_and_leaves_nothing(blocked_conversion, columns, line):
    arguments, pipe = blocked_conversion
    with on_terminal(*arguments, columns=columns) as process, open(pipe, "rb") as converted:
        wait_until(lambda: process.seen().count(ERASE) > 1)
        assert re.fullmatch(line, process.seen().split(ERASE)[1])
        assert converted.read() and process.wait() == 0
        assert left_on_screen(process.seen()) == [
            f"tscript: '{arguments[1]}/channel_event0' ends inside a record, whose 1 bytes are left out", ""]


def test_no_progress_in_a_pipe_or_on_a_dumb_terminal(blocked_conversion, tmp_path):
    arguments, pipe = blocked_conversion
    os.mkfifo(tmp_path / "other")
    with start(*arguments) as piped, open(pipe, "rb") as first:
        with on_terminal(*arguments[:-1], tmp_path / "other", term="dumb") as dumb, open(tmp_path / "other", "rb") as second:
            assert first.read(1) and second.read(1)
            time.sleep(1.5)
            assert first.read() == second.read() and dumb.wait() == 0
            assert "converting" not in piped.communicate()[1] + dumb.seen()


def test_a_short_step_shows_nothing(tmp_path):
    folder = capture(tmp_path / "short", event0=[record(turn, "thread_scheduling", 1) for turn in range(30)])
    began = time.monotonic()
    with on_terminal("convert", folder, "-o", tmp_path / "short.pftrace") as process:
        assert process.wait() == 0
        assert process.seen() == "" or time.monotonic() - began > 1


def test_a_replay_that_prints_is_left_alone(blocked_conversion):
    (_, folder, *_), _ = blocked_conversion
    with on_terminal("--replay", folder, "-e", 'probe event("thread_scheduling") { println($tid) }') as process:
        assert process.stdout.readline() == "0\n"
        before = process.seen()
        time.sleep(1.5)
        assert process.seen() == before and left_on_screen(before) == [""]
