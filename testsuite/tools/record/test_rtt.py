"""Captures from small boards: collecting them through OpenOCD, and reading what may be cut, wrapped or of another kernel."""
import contextlib
import os
import re
import signal
import socket
import subprocess

import pytest

from captures import METADATA, SYSCALLS, WRAP, capture, named, record
from debug_probe import Probe
from harness import SUITE, children, controller_of, failure, output, run, start, wait_until, words
from traces import ask_perfetto, babeltrace, replay

TIMES = 'probe event("*") { printf("%d %d %s\\n", gettimeofday_us(), cpu(), $$name) }'
CONFIG = """bindto 127.0.0.1
gdb_port disabled
tcl_port disabled
telnet_port disabled
adapter driver remote_bitbang
remote_bitbang host 127.0.0.1
remote_bitbang port {probe}
transport select jtag
jtag newtap board cpu -irlen 4 -expected-id 0x4ba00477
dap create board.dap -chain-position board.cpu
# OpenOCD 0.12 has the rtt commands only once there is a Cortex-M target.
target create board.core cortex_m -dap board.dap -ap-num 0 -defer-examine
target create board.memory mem_ap -dap board.dap -ap-num 0
init
targets board.memory
rtt setup 0x2100ff00 256 "SEGGER RTT"
rtt start
for {{set channel 0}} {{$channel < 4}} {{incr channel}} {{ rtt server start [expr {{{port} + $channel}}] $channel }}
"""


def times_of(folder):
    return [(int(time), int(cpu)) for time, cpu, _ in map(str.split, replay(folder, TIMES).splitlines())]


@pytest.fixture
def ports():
    """The first of four free ports. The collector tries the fifth too, so that one is held, and refuses it."""
    while True:
        with contextlib.ExitStack() as stack, socket.socket() as fence:
            fence.bind(("127.0.0.1", 0))
            first = fence.getsockname()[1] - 4
            try:
                for port in range(first, first + 4):
                    stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            except OSError:
                continue
            stack.close()
            yield first
            return


@pytest.fixture
def board(tmp_path, ports):
    """OpenOCD's configuration for a Cortex-M guest that is running the firmware."""
    firmware, ram = tmp_path / "firmware.elf", tmp_path / "ram"
    subprocess.run(words("clang-19", "--target=thumbv7m-none-eabi", "-O1", "-ffreestanding", "-nostdlib", "-fuse-ld=lld-19",
                         "-Wl,-n,--entry=0,--section-start=.vectors=0,-Ttext=0x400", "-o", firmware,
                         SUITE / "targets/tools/firmware.c"), check=True)
    with subprocess.Popen(words("nice", "qemu-system-arm", "-M", "mps2-an385,memory-backend=ram", "-object",
                                f"memory-backend-file,id=ram,size=16M,mem-path={ram},share=on", "-display", "none",
                                "-monitor", "none", "-serial", "none", "-nic", "none", "-kernel", firmware),
                          stderr=subprocess.DEVNULL) as qemu:
        try:
            wait_until(lambda: ram.exists() and ram.read_bytes()[0xFF00:].startswith(b"SEGGER RTT"))
            (tmp_path / "board.cfg").write_text(CONFIG.format(probe=Probe(ram).port, port=ports))
            yield tmp_path / "board.cfg"
        finally:
            qemu.kill()


def collect(config, folder, port):
    """Presses Ctrl-C once all has come and the rate has been shown. Returns the messages, and the collector's children."""
    sizes = {"channel_meta0": 276, "channel_event0": 460, "channel_meta1": 276, "channel_event1": 460}
    with start("rtt", "--port", port, config, folder) as process:
        wait_until(lambda: process.poll() is not None or {path.name: path.stat().st_size for path in folder.glob("*")} == sizes, 90)
        said = ""
        while (line := process.stderr.readline()) and not re.fullmatch(r"[\d.]+ KiB/s, 1.4 KiB from 4 channels\n", line):
            said += line
        assert line, said
        started = children(controller_of(process))
        os.kill(controller_of(process), signal.SIGINT)
        totals, _ = process.communicate()
    assert (process.returncode, totals) == (0, "".join(f"{folder / name}: {size} bytes\n" for name, size in sizes.items()))
    return said, started


def test_from_the_board_to_perfetto(board, ports, tmp_path):
    _, (openocd,) = collect(board, tmp_path / "capture", ports)
    assert not os.path.exists(f"/proc/{openocd}")
    assert {path.stat().st_mode & 0o077 for path in [tmp_path / "capture", *(tmp_path / "capture").iterdir()]} == {0}
    assert replay(tmp_path / "capture", """global n probe event("syscall_enter") { n[execname(), pid(), $name]++ }
        probe end { foreach (count = [thread+, pid, call] in n) printdln(" ", thread, pid, call, count) }""").splitlines() == [
            "logger 2 sys_write 10", "motor 1 sys_write 10", "sensor 2 sys_write 10", "shell 1 sys_write 10"]
    running, calls = ask_perfetto(
        tmp_path / "capture", tmp_path, "select cpu, ts, name from sched join thread using (utid) order by cpu, ts",
        "select thread.name, slice.name, dur, count(*) from slice join thread_track on track_id = thread_track.id "
        "join thread using (utid) group by 1, 2, 3")
    assert running == [(cpu, 100000 * (turn + 1), names[turn % 2])
                       for cpu, names in enumerate([("motor", "shell"), ("sensor", "logger")]) for turn in range(20)]
    assert calls == [(name, "sys_write", 30000, 10) for name in ("logger", "motor", "sensor", "shell")]


def test_joining_an_openocd_that_is_running(board, ports, tmp_path):
    with subprocess.Popen(words("openocd", "-f", board, "-c", "rtt polling_interval 5; echo serving"), stderr=subprocess.PIPE,
                          text=True) as openocd:
        try:
            assert "serving\n" in openocd.stderr
            said, started = collect(board, tmp_path / "capture", ports)
            assert ("joined" in said, started, openocd.poll()) == (True, [], None)
        finally:
            openocd.kill()


def test_what_keeps_the_collector_from_starting(ports, tmp_path):
    config = tmp_path / "board.cfg"
    assert "cannot read" in failure("rtt", "-p", ports, config, tmp_path / "new")
    config.write_text("no_such_command\n")
    assert "OpenOCD ended before it served port" in run("rtt", "-p", ports, config, tmp_path / "new").stderr
    old = capture(tmp_path / "old", event0=[b"precious"])
    assert "holds a capture already" in failure("rtt", "-p", ports, config, old)
    assert (old / "channel_event0").read_bytes() == b"precious"


def test_threads_locks_and_interrupts_in_perfetto(tmp_path):
    folder = capture(
        tmp_path / "capture",
        meta0=[record(0, "thread_create", 3, 7, 4, named("pump", 128)), record(0, "thread_create", 3, 8, 2, named("valve", 128)),
               record(0, "lock_name", 0x2000, named("bus", 16))],
        event0=[record(10, "thread_scheduling", 7), record(12, "lock_set_enter", 7, 0x2000), record(15, "lock_set_acquired", 7, 0x2000),
                record(16, "lock_set_exit", 7, 0x2000), record(20, "interrupt_enter", 9), record(22, "interrupt_exit", 9),
                record(25, "thread_priority", 7, 1), record(30, "lock_clear", 7, 0x2000), record(39, "thread_enqueued", 7),
                record(40, "thread_scheduling", 8), record(50, "thread_waking", 7), record(60, "thread_scheduling", 7),
                record(70, "thread_scheduling", 8)])
    slices, states, priorities, names = ask_perfetto(
        folder, tmp_path, "select name, ts / 1000, dur / 1000 from slice order by ts",
        "select state, ts / 1000 from thread_state join thread using (utid) where tid = 7 order by ts",
        "select ts / 1000, value from counter order by ts, value",
        "select tid, thread.name, pid, process.name from thread join process using (upid) where tid in (7, 8) order by tid")
    assert slices == [("waits for bus", 12, 3), ("holds bus", 15, 15), ("interrupt", 20, 2)]
    assert states == [("Running", 10), ("S", 40), ("R", 50), ("Running", 60), ("R", 70)]
    assert priorities == [(0, 2), (0, 4), (25, 1)]
    assert names == [(7, "pump", 100003, "pump"), (8, "valve", 100003, "pump")]


@pytest.mark.parametrize("base", [100, 0x28000000 + 200_000_000, WRAP - 20])
@pytest.mark.parametrize("first", ["thread_create", "syscall_enter", "lock_name"])
def test_a_capture_cut_anywhere(tmp_path, first, base):
    """Each cut is a core of its own. The call's number is also an id, so the rest of that record can pass for a whole one."""
    fields = {"thread_create": (1, 2, 3, named("init", 128)), "syscall_enter": (0x22, 5), "lock_name": (0x20202020, named("a.b", 16))}
    records = [record(base, first, *fields[first])]
    records += [record(base + 7 * turn, *[("thread_scheduling", 0x22), ("lock_clear", 5, 0x20002828)][turn % 2]) for turn in range(1, 30)]
    records += [record(base + 1000, first, *fields[first])]
    size = len(records[0])
    cuts = {f"event{cut}": [b"".join(records)[cut:-cut or None]] for cut in range(size)}
    result = run("--replay", capture(tmp_path, **cuts), "-e", TIMES)
    seen = {}
    for time, core, _ in map(str.split, result.stdout.splitlines()):
        seen.setdefault(int(core), []).append(int(time) - base)
    whole = [0, *range(7, 210, 7), 1000]
    assert (result.returncode, seen) == (0, {cut: whole[1:-1] if cut else whole for cut in range(size)})
    assert result.stderr.count("begins inside a record") == result.stderr.count("ends inside a record") == size - 1


@pytest.mark.parametrize("channels, expected", [
    ({"event0": [WRAP - 9, WRAP + 1, WRAP + 5], "event1": [WRAP - 4, WRAP + 3]}, [WRAP - 9, WRAP - 4, WRAP + 1, WRAP + 3, WRAP + 5]),
    ({"event0": [WRAP - 9, WRAP - 8, WRAP + 5], "event1": [WRAP + 3]}, [WRAP - 9, WRAP - 8, WRAP + 3, WRAP + 5]),
    ({"event0": [WRAP // 2, WRAP - 9, WRAP + 5, 2 * WRAP - 1, 2 * WRAP + 1], "meta0": [WRAP // 2 - 1, WRAP + 3]},
     [WRAP // 2 - 1, WRAP // 2, WRAP - 9, WRAP + 3, WRAP + 5, 2 * WRAP - 1, 2 * WRAP + 1]),
    ({"event0": [50, 9000, 20, 30], "event1": [60, 7000, 25]}, [50, 60, 7000, 9000, 9021, 9026, 9031]),
    ({"event0": [3_000_000_000, 3_000_000_100, 20], "meta0": [10, 5]}, [10, 3_000_000_000, 3_000_000_100, 3_000_000_106, 3_000_000_121]),
    ({"event0": [5_000_000, 5_000_009, 5_000_007, 5_000_020]}, [5_000_000, 5_000_009, 5_000_009, 5_000_020]),
], ids=["wrap", "starts-across-a-wrap", "two-wraps-and-a-quiet-channel", "restart", "late-restart", "race"])
def test_the_clock(tmp_path, channels, expected):
    folder = capture(tmp_path, **{name: [record(time, "lock_clear", 1, 2) for time in times] for name, times in channels.items()})
    assert [time for time, _ in times_of(folder)] == expected


def test_equal_times_keep_their_order(tmp_path):
    folder = capture(tmp_path, meta0=[record(5, "thread_create", 1, 9, 4, named('say "hi"', 128))],
                     event0=[record(5, "thread_scheduling", 9), record(5, "syscall_exit", 0, 9), record(5, "syscall_enter", 1, 9)])
    assert output("view", folder).splitlines() == [
        '[00:00:00.000005000] (+?.?????????) thread_create: { cpu = 0 }, { pid = 1, tid = 9, prio = 4, name = "say \\"hi\\"" }',
        "[00:00:00.000005000] (+0.000000000) thread_scheduling: { cpu = 0 }, { tid = 9 }",
        '[00:00:00.000005000] (+0.000000000) syscall_exit: { cpu = 0 }, { n = 0, tid = 9, name = "debug" }',
        '[00:00:00.000005000] (+0.000000000) syscall_enter: { cpu = 0 }, { n = 1, tid = 9, name = "sys_mmap" }']


@pytest.fixture
def other_kernel(tmp_path):
    """A capture with an event and system calls that the built-in tables lack, and the options that describe them."""
    (tmp_path / "tsdl").write_text(METADATA)
    (tmp_path / "syscalls.h").write_text(SYSCALLS)
    calls = [record(10 * turn + side, ["syscall_enter", "syscall_exit"][side], turn % 4, 6) for turn in range(40) for side in (0, 1)]
    folder = capture(tmp_path / "capture",
                     event0=[*calls, record(500, "battery", -12, 0xABC, b"A1\0x"), record(600, "syscall_enter", 1, 6)])
    return folder, ["--metadata", tmp_path / "tsdl", "--syscalls", tmp_path / "syscalls.h"]


def test_a_kernel_with_an_added_event_and_other_system_calls(other_kernel, tmp_path):
    folder, options = other_kernel
    assert re.search(r"no known record at byte 640, where the id is 0x40.*--metadata", failure("view", folder))
    assert replay(folder, 'probe event("battery") { printdln(" ", $current, $charge, $cell) }', *options) == "-12 2748 A1\n"
    slices, = ask_perfetto(folder, tmp_path, "select name, count(*) from slice group by name", options=options)
    assert slices == [("added", 11), ("battery", 1), ("first", 10), ("syscall_3", 10), ("third", 10)]

    # With a packet's context before it, the channel is CTF. Babeltrace 2.1 aborts unless that has times.
    context = bytes(4) + (600).to_bytes(4, "little") + bytes(1)
    capture(tmp_path / "ctf", event0=[context, (folder / "channel_event0").read_bytes()])
    (tmp_path / "ctf" / "metadata").write_text(METADATA.replace("u8 cpu;", "u32 timestamp_begin; u32 timestamp_end; u8 cpu;"))
    assert re.sub(r', name = "\w+"', "", output("view", folder, *options)) == babeltrace("--clock-gmt", tmp_path / "ctf").stdout


@pytest.mark.parametrize("save", [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n"), str.rstrip],
                         ids=["byte-order-mark", "crlf", "no-last-newline"])
def test_descriptions_as_editors_save_them(other_kernel, save):
    folder, options = other_kernel
    expected = output("view", folder, *options)
    for path in options[1::2]:
        path.write_bytes(save(path.read_text()).encode())
    assert output("view", folder, *options) == expected


@pytest.mark.parametrize("old, new, complaint", [
    ("i16 current", "i17 current", "tsdl:19: no type 'i17'"), ("cell[4]", "cell[current]", "fixed length"),
    ("id = 64", "id = 0x28", "same id as syscall_enter"), ("size = 64", "size = 5", "whole bytes"),
    ("u32 timestamp;", "", "'timestamp' and 'id'"), ("cell[4]; };\n};", "", "the end of the file"), ("cell[4]", "cell[99999]", "too large"),
    ("freq = 1000000", "freq = 0", "frequency is 0"), ("/* CTF", "\0", "NUL bytes")])
def test_bad_metadata(other_kernel, old, new, complaint):
    folder, options = other_kernel
    options[1].write_text(METADATA.replace(old, new))
    assert complaint in failure("view", folder, *options)


def test_a_file_without_system_calls(other_kernel):
    folder, options = other_kernel
    assert "lists no system call" in failure("view", folder, "--syscalls", options[1])
