"""Rotation, channels, and settings that are saved."""
import os
import re
import shutil

import pytest

from harness import SUITE, TSCRIPT, children, command, stopped, wait_until
from numbering import counting, flooding, spans
from recordings import say
from traces import count_events, count_lost, read_events

TICK = 'process.mark("tick")'
DATE = r"\d{8}T\d{6}[+-]\d{4}"


def chunks_of(trace):
    return sorted(trace.glob("archives/*"), key=lambda path: int(path.name.split("-")[-1]))


def messages_in(trace):
    return [event.fields["msg"] for event in read_events(trace)]


def test_chunks_hold_every_event_once(owner, build_target):
    """They are cut by commands, by size and by time, across a change of rules."""
    trace = owner.create("test:tick")

    def await_chunks(count):
        goal = len(chunks_of(trace)) + count
        wait_until(lambda: len(chunks_of(trace)) >= goal)

    with counting(owner, TSCRIPT, "start", "-c", command(build_target("counting"), 20)) as process:
        owner.output("rotate")
        owner.output("enable-rotation", "--size", "64k")
        await_chunks(2)
        owner.output("disable-rotation", "--size")
        owner.output("add-context", "-u", "-t", "vtid")
        owner.output("enable-rotation", "--timer", "50ms")
        await_chunks(2)
        owner.output("disable-rotation", "--timer")
    owner.output("stop")
    assert spans(trace, TICK) == process.numbers
    owner.output("destroy")
    assert [path.name for path in trace.iterdir()] == ["archives"]
    chunks = chunks_of(trace)
    assert all(re.fullmatch(f"{DATE}-{DATE}-{number}", chunk.name) for number, chunk in enumerate(chunks))
    assert spans(trace, TICK) == process.numbers
    assert sum(map(count_events, chunks)) == sum(map(len, process.numbers.values()))


def test_a_chunk_has_all_that_came_before_the_command(owner, talker):
    trace = owner.create("tracef")
    assert "has no events yet" in owner.failure("rotate")
    owner.output("start")
    ended, running = owner.converse(talker), owner.converse(talker)
    say(ended, "one")
    ended.communicate()
    say(running, "two")
    assert owner.output("rotate") == f"The events so far are archived in {chunks_of(trace)[0]}\n"
    say(running, "three")
    owner.output("stop")
    running.communicate()
    assert re.findall('msg = "(.*)"', owner.output("view")) == ["one", "two", "three"]
    assert owner.output("--replay", "demo", "-e", 'probe event("*") { print($msg) }') == "onetwothree"
    owner.output("rotate", "--no-wait", "demo")
    assert [messages_in(chunk) for chunk in chunks_of(trace)] == [["one", "two"], ["three"]]
    assert "no chunk was made" in owner.run("rotate").stderr


@pytest.mark.parametrize("count", [0, 3])
def test_files_of_a_size(count, owner, build_target):
    size = 16 * os.sysconf("SC_PAGESIZE")
    trace = owner.create()
    owner.output("enable-channel", "-u", "--tracefile-size", size, "--tracefile-count", count, "--subbuf-size=256k", "small")
    owner.output("enable-event", "-u", "-c", "small", "test:tick")
    # Each CPU loses its oldest files by itself, so only on one CPU do the threads keep all their latest events.
    with flooding(owner, "taskset", "-c", min(os.sched_getaffinity(0)), TSCRIPT, "start", "-c",
                  command(build_target("flood"), size // 4)) as process:
        process.progress()
    owner.output("stop")
    sizes = [path.stat().st_size for path in trace.rglob("channel0_*")]
    kept = spans(trace, TICK)
    assert max(sizes) == size and count_lost(trace) == 0
    assert kept and all(numbers.stop == size // 4 for numbers in kept.values())
    if count:
        assert count_events(trace) > 2 * size // 30 and len(sizes) <= count + 1
    else:
        assert kept == process.numbers


@pytest.mark.parametrize("option", ["--discard", "--blocking-timeout=1000"])
def test_a_program_need_not_wait(option, owner, talker):
    trace = owner.create("tracef")
    owner.output("enable-channel", "-u", option, "--subbuf-size=4k", "channel0")
    owner.output("start")
    process = owner.converse(talker, 50000)
    with stopped(*children(owner.recorder())):
        say(process, "more than a buffer holds")
    process.communicate()
    owner.run("stop")
    assert count_lost(trace) > 40000 and count_events(trace) + count_lost(trace) == 50000


def test_channels_are_disabled_one_by_one(owner, talker):
    trace = owner.create()
    owner.output("enable-channel", "-u", "--buffers-pid", "--switch-timer=1000", "--output=mmap", "made,idle")
    owner.output("enable-event", "-u", "-c", "unmade", "tracef")
    owner.output("start")
    process = owner.converse(talker)
    for verb, channel, message in [("disable", "made", "one"), ("disable", "unmade", "two"), ("enable", "unmade", "three")]:
        owner.output(f"{verb}-channel", "-u", channel)
        say(process, message)
    process.communicate()
    for arguments, complaint in [
            (["disable-channel", "-u", "other"], "no user channel 'other'"), (["enable-channel", "a"], "--kernel"),
            (["enable-channel", "-u", "--subbuf-size=8M", "a"], "stop it first"),
            (["enable-channel", "-u", "--subbuf-size=4G", "a"], "at most 4G"),
            (["enable-channel", "-u", "--tracefile-count=2", "a"], "needs --tracefile-size"),
            (["enable-channel", "-k", "--blocking-timeout=inf", "a"], "cannot wait"), (["snapshot", "record"], "create --snapshot"),
            (["enable-rotation"], "--size, --timer"), (["enable-rotation", "--timer=1.5s"], "takes a time"),
            (["enable-rotation", "--size=99999999999999999999"], "takes a size"), (["disable-rotation", "--size"], "does not rotate")]:
        assert complaint in owner.failure(*arguments)
    owner.output("stop")
    assert messages_in(trace) == ["one", "three"]


def test_save_and_load(owner, talker):
    first = owner.create("tracef")
    owner.output("add-context", "-u", "-t", "vpid")
    owner.output("enable-channel", "-u", "--blocking-timeout=inf", "wide")
    owner.output("enable-rotation", "--size=1G")
    settings = owner.output("status").splitlines()[2:]
    owner.output("save")
    assert "--force replaces it" in owner.failure("save", "demo")
    assert "--force replaces it" in owner.failure("load")
    owner.output("start", "-c", command(talker, 0))
    owner.output("load", "--force", "demo")
    heading, folder, *rest = owner.output("status").splitlines()
    assert (heading, rest) == ("Recording demo: inactive", settings) and folder != f"  Trace: {first}"
    assert messages_in(first) == ["I said: Hello World"]

    owner.output("create", "own", "-U", f"file://{owner.home}/own")
    owner.output("save", "-a", "-o", owner.home / "kept")
    assert owner.run("destroy", "-a").returncode == 0
    (owner.home / "own" / "earlier").mkdir(parents=True)
    owner.output("load", "-i", owner.home / "kept")
    owner.output("load", "-i", owner.home / "kept/demo.recording", "--override-name=copy", "--override-url", owner.home / "copy")
    assert re.findall(r"Recording (\w+)", owner.output("list")) == ["copy", "demo", "own"]
    assert f"Trace: {owner.home}/own-2\n" in owner.output("list", "own")
    assert "no recording 'other' is saved" in owner.failure("load", "other")
    (owner.home / "theirs.lttng").write_text('<?xml version="1.0" encoding="UTF-8"?>\n<sessions/>\n')
    assert "is XML, as LTTng saves it" in owner.failure("load", "-i", owner.home)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_settings_load_and_save_as_they_are(version, owner):
    sample = shutil.copy(SUITE / f"formats/v{version}.recording", owner.home / "sample.txt")
    owner.output("load", "-i", sample, "--override-url", owner.home / "trace")
    owner.output("save", "-o", owner.home)
    saved = (owner.home / "sample.recording").read_text().splitlines()
    assert saved[:3] == ["tscript recording 2", "name sample", f"output {owner.home}/trace"]
    assert saved[3:] == sample.read_text().splitlines()[version + 1:]


@pytest.mark.slow
def test_top_follows_rotations_and_files(guest):
    """It must add up to what the stored trace does."""
    result = guest.shell(f"""set -e; export HOME=/tmp/rotating; mkdir $HOME; cd; cp {guest.tscript} .; PATH=$HOME:$PATH
        tscript create demo -o trace >/dev/null
        tscript enable-channel -k --tracefile-size 32k small >/dev/null
        tscript enable-event -k sched_switch,sched_process_fork,sched_process_exec,sched_process_exit >/dev/null
        tscript enable-event -k --syscall write,openat,close >/dev/null
        tscript add-context -k -t pid -t tid -t procname >/dev/null
        tscript start >/dev/null
        tscript top -b --total --view io demo >followed 2>/dev/null & top=$!
        until ls -l /proc/$top/fd | grep -q channel0; do sleep 0.1; done
        for turn in 1 2 3; do
            dd if=/dev/zero of=file bs=1 count=1000 status=none
            tscript rotate >/dev/null
            until ls -l /proc/$top/fd | grep -q 'trace/kernel.*/channel0'; do sleep 0.1; done
            [ $turn != 1 ] || tscript enable-event -k --syscall read >/dev/null
        done
        tscript stop >/dev/null; wait $top
        grep -w dd followed; echo =====; tscript top --total --view io demo 2>/dev/null | grep -w dd; echo =====
        tscript create flight --snapshot -o snapshots >/dev/null
        tscript enable-event -k --syscall write >/dev/null
        tscript start >/dev/null
        dd if=/dev/zero of=file bs=7 count=1000 status=none
        tscript snapshot record >/dev/null
        tscript view | grep -c 'syscall_entry_write.*count = 7 '
        tscript destroy -a >/dev/null""", 600)
    assert result.returncode == 0, result.stderr
    followed, stored, in_snapshot = result.stdout.split("=====\n")
    assert followed == stored and [row.split()[2] for row in stored.splitlines()] == ["1000"] * 3
    assert int(in_snapshot) >= 1000
