"""top on a terminal: tmux presses its keys, and the tests read the screen."""
import os
import re
import signal

import pytest

from harness import command, is_gone, wait_until
from tops import Story, by_name, screen_rows, top_in_tmux
from traces import lttng_trace

LONG_PATH = "/var/lib/" + "deep/" * 30 + "table.dat"


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """Three seconds. In the last, `server` uses most CPU, `backup` does most I/O, and `compiler` takes most faults."""
    story = Story()
    story.exists(100, "server", files={3: "/var/log/access", 4: "socket:[1]", 5: "/idle/file"})
    story.exists(101, "worker", pid=100)
    story.exists(200, "backup", files={7: LONG_PATH})
    story.exists(300, "compiler")
    story.exists(400, "asleep")
    for second in 1, 2, 3:
        story.run(100, 10 * second, faults=1)
        story.call("write", 300, fd=3)
        story.run(101, 100 * second, faults=2)
        story.call("read", 4000, fd=4)
        story.run(200, 50, faults=10)
        story.call("read", 5 << 20, fd=7)
        story.run(300, 200, faults=900)
        story.idle_until(1000 * second)
    return story.write(tmp_path_factory.mktemp("top") / "trace")


@pytest.fixture
def top(trace):
    with top_in_tmux(trace) as terminal:
        terminal.shows(r"^playing \d/3")
        terminal.press("End", "^ended 3/3")
        yield terminal


def test_the_views(top):
    lines = top.lists("server", "compiler", "backup", "asleep")
    assert lines[0] == "ended 3/3  2023-11-14 22:13:22.000 +1.000 s  testbed"
    assert lines[1] == "CPU 58.0% of 100%  threads 5 (+0 -0)  files 4 (+0 -0)  read 5.0M  written 300"
    assert screen_rows(lines)[0] == {"CPU%": 33, "CPU-MS": 330, "PID": 100, "THREADS": 2, "PPID": 1, "NAME": "server"}
    for keys in "F3 F4 F2", "3 4 2":
        counters, files, cpu = keys.split()
        top.press(counters, "Counters by process, sorted by page-fault")
        assert [row["page-fault"] for row in screen_rows(top.lists("compiler", "backup", "server", "asleep"))] == [900, 10, 3, 0]
        top.press(files, r"5\.0M +5\.0M +0 +200 +7 +\.\..*/deep/table\.dat$")
        top.shows(r"4300 +4000 +300 +100 +- server\n +4000 +4000 +0 +100 +4 +socket:\[1\]\n +300 +0 +300 +100 +3 +/var/log/access")
        top.press(cpu, "CPU by process")
    top.press("t", "CPU by thread")
    assert [(row["TID"], row["CPU%"]) for row in screen_rows(top.lists("worker", "compiler", "backup", "server", "asleep"))] == [
        (101, 30), (300, 20), (200, 5), (100, 3), (400, 0)]
    top.press("F4", "I/O by thread")
    top.press("t", "I/O by process")
    for key in "?", "h", "F1":
        top.press(key, "^Home, End +the oldest")
        top.press(key, "I/O by process")
    top.press("q", "top left with 0")


def test_selecting_highlighting_and_details(top):
    top.shows("^> .* server$")
    for key, name in [("Down", "compiler"), ("j", "backup"), ("NPage", "asleep"), ("Down Up", "backup"), ("k", "compiler"),
                      ("PPage Up", "server")]:
        top.press(key, f"^> .* {name}$")
    top.press("Space Down", r"^ \*.* server\n> .* compiler$")
    assert any(re.search(r"\x1b\[33m.*server", line) for line in top.lines("-e"))
    top.press("t", r"^ \*.* worker\n> .* compiler\n  .* backup\n \*.* server$")
    top.press("Up Enter", r"Thread 101 of process 100, child of 1: worker\n +CPU% +30\.0$")
    top.press("Escape", "CPU by thread")
    top.press("t Space", "^>  .* server$")

    # The selection stays with its row when that moves.
    top.press("Left Left", r"compiler\n>  .* server$")
    lines = top.press("Enter", r"Process 100, child of 1: server(?s:.*)Threads\n.*\n.* worker\n.* server$")
    assert [line.split() for line in lines[4:10]] == [
        ["CPU%", "11.0"], ["CPU-MS", "110.000"], ["page-fault", "3"], ["BYTES", "4300"], ["READ", "4000"], ["WRITTEN", "300"]]
    top.lists("socket:[1]", "/var/log/access", "/idle/file")
    top.press("> >", "Files, sorted by WRITTEN")
    top.lists("/var/log/access", "socket:[1]", "/idle/file")
    top.press("Right", r"CPU% +22\.0")
    top.press("Enter Left", r"CPU by process, sorted by CPU%(?s:.*)^> .* server$")
    top.press("Escape", "^> .* compiler$")


def test_sorting_and_preferences(top):
    top.press("< > >", "sorted by PID")
    top.lists("server", "backup", "compiler", "asleep")
    top.press("> > > >", "sorted by NAME")
    top.lists("asleep", "backup", "compiler", "server")
    top.press("<", "sorted by PPID")
    top.press("r", r"^> \[x\] CPU%\n  \[x\] CPU-MS\n(?s:.*)PPID \(sorts\)")
    top.press("Space Down s Down Space", r"^  \[ \] CPU%\n  \[x\] CPU-MS \(sorts\)\n> \[ \] PID")
    top.press("r", "sorted by CPU-MS\n +CPU-MS THREADS +PPID NAME$")
    top.lists("server", "compiler", "backup", "asleep")
    top.press(">", "sorted by THREADS")
    top.press("F4", "sorted by BYTES\n.* PID ")
    top.press("F2 r Space Enter", r"^ +CPU% +CPU-MS THREADS")


def test_moving_through_time(trace):
    with top_in_tmux(trace, "-d", "0.1") as top:
        top.shows("^playing")
        top.press("Home", r"^paused 1/30 .*:20\.000 \+0\.100 s")
        top.press("Left Right Right", "^paused 3/30")
        top.lists("compiler", "server", "backup", "asleep")
        top.press("Left", r"^paused 2/30 .*\nCPU 100\.0%")
        top.press("p", r"^playing ([4-9]|\d\d)/30")
        stopped = top.press("p", "^paused")[0]
        with top_in_tmux(trace, "-d", "0.1") as clock:
            clock.shows(r"^(playing|ended) ([4-9]|\d\d)/30")
        assert top.lines()[0] == stopped
        top.press("End Right", "^ended 30/30")
        top.press("C-c", "top left with 0")


def test_every_size(top):
    top.press("F4")
    top.resize(40, 12)
    top.shows(r"^ +BYTES +READ +PID NAME\n>.* backup\n.* \.\..*table\.dat$(?s:.*)^q quit  \? help")
    top.resize(24, 5)
    top.press("F2 Down Down Down", r"\Aended 3/3\n.*\n +CPU% NAME\n +5\.0 backup\n> +0\.0 asleep\Z")
    for size in (1, 1), (2, 3), (7, 10), (300, 2):
        top.resize(*size)
        top.press("F3 F4 Enter Down r Down r ? NPage ? Enter Left Right F2")
    top.resize(120, 40)
    assert len(top.shows(r"CPU% +CPU-MS +PID THREADS +PPID NAME(?s:.*)^q quit.*r columns\Z")) == 40
    top.press("C-l q", "top left with 0")


@pytest.mark.parametrize("environment, wide", [("", "日本語"), ("LC_ALL=C TERM=vt100", r"\xe6\x97\xa5\xe6\x9c\xac\xe8\xaa\x9e")])
def test_names_cannot_steer_the_terminal(tmp_path, environment, wide):
    story = Story()
    for tid, name in enumerate(["\x1b[2J\x1b]0;owned\a", "a\nb\r\t%s", b"\xff\xc2\x9b", "\u202eevil", "日本語"], 10):
        story.exists(tid, name, files={3: "/tmp/\x1b[H" + "語" * 60 + "end"})
        story.run(tid, 100 - tid)
        story.call("read", 1, fd=3)
    with top_in_tmux(story.write(tmp_path / "trace"), environment=environment) as top:
        top.lists(r"\x1b[2J\x1b]0;owned\x07", r"a\x0ab\x0d\x09%s", r"\xff\xc2\x9b", r"\xe2\x80\xaeevil", wide)
        top.press("4", r"(^.* \.\.\S+end\n.*\n){4}")
        assert "owned" not in top.tmux("display", "-p", "#{pane_title}")


def test_a_terminal_that_cannot_draw(trace):
    with top_in_tmux(trace, size=(140, 30), environment="TERM=dumb") as top:
        top.shows("type 'dumb'; set TERM, install its terminfo description, or use --batch\ntop left with 1")


def test_the_history_is_bounded_and_a_trace_waits_for_its_reader(tmp_path):
    story = Story()
    for tid in range(1, 101):
        story.exists(tid, f"task{tid}")
    for step in range(30000):
        story.run(step % 100 + 1, 10)
    with top_in_tmux(story.write(tmp_path / "trace"), "--history", 1) as top:
        top.shows(r"^playing \d+/\d\d ")
        top.press("Home", r"^paused 1/\d\d ")
        top.press("NPage NPage", "^> .* task49$")
        top.press("End", "^ended 300/300")
        top.press("Home", r"^paused 2[4-7]\d/300")


def test_a_trace_of_lttngs():
    with top_in_tmux(lttng_trace("bug446190")) as top:
        top.shows("^playing")
        top.press("Home F4", r"^paused 1/7(?s:.*) lttng-consumerd\n(?s:.*)/tmp/kernel/")
        top.press("F3", "These events carry no counters")


def test_a_known_load_live(host_bpf, build_target, tmp_path):
    work = command("sh", "-c", f"echo said by the command; cat; {build_target('loads', '-static')} {tmp_path}")
    with top_in_tmux("--total", "-c", work) as top:
        assert 396 <= by_name(screen_rows(top.shows("^ended 1/1(?s:.*) spinner$")))["spinner"]["CPU-MS"] <= 500
        assert 20000 <= screen_rows(top.press("F3", "page-faults .*\n> .* toucher$"))[0]["page-faults"] <= 20050
        top.press("F4 Enter", r"mover\n(?s:.*)READ +31560\n +WRITTEN +1030560$")
        top.press("q", "said by the command\ntop left with 0")


def test_pausing_live_and_losing_the_terminal(host_bpf, tmp_path):
    with top_in_tmux("-d", "0.05", "-c", command("sh", "-c", f"while [ -e {tmp_path} ]; do sleep 0.05; done")) as top:
        top.shows(r"^live [3-9]")
        place = int(re.match(r"paused (\d+)/", top.press("Left", "^paused")[0])[1])
        top.until(lambda lines: int(re.match(rf"paused {place}/(\d+)", lines[0])[1]) > place + 3)
        top.press("p", r"^live (\d+)/\1 ")
        pid = top.top_pid()
    wait_until(lambda: is_gone(pid))


def test_a_remote_host(host_bpf, hosts):
    work = command("sh", "-c", "echo said there; echo and moaned >&2; for i in $(seq 40); do sleep 0.05; done")
    with top_in_tmux("-d", "0.1", "-r", "here", "-c", work, environment="PATH=" + command(hosts.env["PATH"])) as top:
        assert "moaned" not in "".join(top.shows(r"^(live|ended) (?s:.*) sh$"))
        top.shows("^ended")
        top.press("q", "(said there\nand moaned|and moaned\nsaid there)\ntop left with 0")


def test_a_signal_gives_the_terminal_back(top):
    os.kill(top.top_pid(), signal.SIGTERM)
    top.shows("top left with 0")
