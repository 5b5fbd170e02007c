"""The flight recorder: snapshots by a command, and by a script."""
import os
import pathlib
import re
import signal
import time

import pytest

import lttng
from harness import TSCRIPT, children, command, is_gone, stopped, wait_until
from numbering import counting, flooding, spans
from recordings import say
from traces import babeltrace, count_events, count_lost, read_events

TICK = 'process.mark("tick")'
MESSAGE = 'process.provider("lttng_ust_tracef").mark("event")'
KIB = 1024


def create(user, *options, events="tracef", subbuffer=None):
    """Returns the folder of snapshots."""
    folder = user.home / "snapshots"
    user.output("create", "demo", "--snapshot", "-o", folder, *options)
    if subbuffer:
        user.output("enable-channel", "-u", "--overwrite", "--subbuf-size", subbuffer // os.sysconf("SC_NPROCESSORS_CONF"),
                    "--num-subbuf", 1, "ring")
    user.output("enable-event", "-u", events)
    return folder


def snapshot(user, *options):
    return pathlib.Path(re.search(" is in (.*)", user.output("snapshot", "record", *options))[1])


def messages_in(trace):
    return [event.fields["msg"] for event in read_events(trace)]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def memory_of(user):
    link, = user.home.glob(".tscript-*/demo.user-memory")
    return link.resolve()


def written(folder):
    """Those that are complete."""
    return sorted(folder.glob("[!.]*"), key=lambda path: int(path.name.split("-")[-1]))


def test_nothing_is_written_until_it_is_asked_for(owner, talker):
    folder = create(owner)
    assert "has no events yet" in owner.failure("snapshot", "record")
    owner.output("start")
    assert "no event in memory" in owner.run("snapshot", "record").stderr
    ended, crashed, running = (owner.converse(talker) for _ in range(3))
    say(ended, "before the end")
    ended.communicate()
    say(crashed, "before the crash")
    crashed.kill()
    crashed.communicate()
    say(running, "before the change")
    owner.output("add-context", "-u", "-t", "vpid")
    say(running, "after the change")
    assert list(folder.iterdir()) == []
    assert "only in memory" in owner.failure("view")

    first = snapshot(owner)
    expected = ["before the end", "before the crash", "before the change", "after the change"]
    assert re.fullmatch(r"snapshot-1-\d{8}-\d{6}-0", first.name) and first.parent == folder
    assert messages_in(first) == expected
    assert read_events(first)[-1].context == {"vpid": running.pid}

    say(running, "before the stop")
    assert "5 events recorded and 0 lost" in owner.output("stop")
    running.communicate()
    second = snapshot(owner, "--name", "late", f"file://{owner.home}/elsewhere")
    assert re.fullmatch(r"late-\d{8}-\d{6}-1", second.name) and second.parent.name == "elsewhere"
    assert messages_in(second) == [*expected, "before the stop"]
    assert len(owner.output("view").splitlines()) == 5

    memory = memory_of(owner)
    assert memory.stat().st_mode & 0o777 == 0o600
    owner.output("destroy")
    assert not memory.exists() and first.exists()


def test_snapshots_under_load(owner, build_target):
    create(owner, events="test:tick", subbuffer=512 * KIB)
    taken = []
    with flooding(owner, TSCRIPT, "start", "-c", command(build_target("flood"))) as process:
        wait_until(lambda: sum(process.progress()) > 500000)
        for options in ((), (), (), ("--max-size", "100k")):
            taken.append((process.progress(), snapshot(owner, *options)))
    owner.output("stop")
    taken.append(([len(numbers) for numbers in process.numbers.values()], snapshot(owner)))
    for progress, trace in taken:
        kept = spans(trace, TICK)
        assert kept and all(numbers.stop >= progress[thread] for thread, numbers in kept.items())
        assert (count_events(trace), count_lost(trace)) == (sum(map(len, kept.values())), 0)
    assert 99 * KIB < size_of(taken[3][1]) <= 100 * KIB
    assert 300 * KIB < size_of(taken[4][1]) <= 512 * KIB
    assert "cannot fit in 100 bytes" in owner.failure("snapshot", "record", "-m", 100)


def test_programs_that_come_and_go_share_the_memory(owner, talker):
    """Each has over half of it in events."""
    create(owner, "--shm-path", owner.home / "memory", subbuffer=256 * KIB)
    owner.output("start")
    for turn in range(5):
        process = owner.converse(talker, 5000)
        say(process, f"program {turn}")
        process.communicate()
        wait_until(lambda: not children(owner.recorder()))
    kept = messages_in(snapshot(owner))
    assert kept == sorted(kept) and kept.count("program 4") == 5000 and set(kept) == {"program 3", "program 4"}
    assert 255 * KIB < size_of(owner.home / "memory") <= 256 * KIB
    assert "cannot change" in owner.failure("enable-channel", "-u", "--subbuf-size=8M", "ring")


def test_the_memory_outlasts_a_killed_recorder(owner, talker):
    create(owner)
    owner.output("start")
    process = owner.converse(talker)
    say(process, "kept")
    process.communicate()
    recorder = owner.recorder()
    wait_until(lambda: not children(recorder))
    os.kill(recorder, signal.SIGKILL)
    wait_until(lambda: "inactive" in owner.output("status"))
    assert messages_in(snapshot(owner)) == ["kept"]


def test_the_memory_outlasts_its_file(owner, talker):
    """As when systemd cleans up after a user who has logged out."""
    create(owner)
    owner.output("start", "-c", command(talker, 0))
    memory_of(owner).unlink()
    owner.output("start", "-c", command(talker, 1))
    expected = ["I said: Hello World", "I said: Hello World", "0 and a half is 0.5"]
    assert messages_in(snapshot(owner)) == expected
    owner.output("stop")
    assert messages_in(snapshot(owner)) == expected


def test_providers_are_as_in_a_whole_trace(owner, build_target):
    """Their types come while the program runs."""
    program = command(build_target("providers", *lttng.PROVIDER_FLAGS), 20)
    whole = owner.create("web:*,store:*,wire:*", name="whole")
    owner.output("start", "-c", program)
    owner.output("stop")
    create(owner, events="web:*,store:*,wire:*")
    owner.output("start", "-c", program)
    expected, kept = (re.findall(r" (\w+:\w+): \{ cpu_id = \d+ \}(.*)", babeltrace(trace).stdout) for trace in (whole, snapshot(owner)))
    assert kept == expected and len(kept) > 60


def test_outputs(owner, talker):
    owner.output("create", "demo", "--snapshot", "--no-output")
    owner.output("enable-event", "-u", "tracef")
    owner.output("start", "-c", command(talker, 1000))
    assert owner.output("snapshot", "list-output").endswith("None\n")
    assert "no folder for snapshots" in owner.failure("snapshot", "record")
    owner.output("snapshot", "add-output", "-n", "small", "-m", "8k", owner.home / "out")
    assert f"[1] small: {owner.home}/out (at most 8192 bytes)" in owner.output("snapshot", "list-output")
    trace = snapshot(owner)
    assert trace.name.startswith("small-") and size_of(trace) <= 8192
    assert messages_in(trace)[-1] == "999 and a half is 999.5"
    for arguments, complaint in [
            (["snapshot", "del-output", 2], "no output '2'"), (["snapshot", "take"], "no action 'take'"),
            (["snapshot", "record", "-n", "../up"], "no slash"), (["snapshot", "record", "-m", "1x"], "takes a size"),
            (["snapshot", "record", "net://localhost"], "no relay daemon"), (["snapshot", "record", "/proc/none"], "cannot write"),
            (["rotate"], "no trace to rotate"), (["enable-channel", "-u", "--discard", "a"], "always overwrites"),
            (["create", "--live"], "top NAME"), (["create", "--no-output"], "only with --snapshot"),
            (["create", "-U", "net://localhost"], "no relay daemon"), (["create", "--shm-path", "x"], "only with --snapshot")]:
        assert complaint in owner.failure(*arguments)
    owner.output("snapshot", "del-output", 1)
    assert owner.output("snapshot", "list-output").endswith("None\n")


def test_a_script_in_the_recording(owner, talker):
    """Its second request is too soon, so it waits for the stop, and the later ones join it."""
    script = owner.home / "third.tp"
    script.write_text(f"""global failures
        probe {MESSAGE} {{
            if (user_string($arg1) == "failure" && ++failures >= 3) snapshot("../third", 1)
            if (user_string($arg1) == "start") printf("#0 %d %d\\n", 1, 2)
        }}""")
    folder = create(owner, "--script", script, "--min-interval", "1h")
    owner.output("start")
    process = owner.converse(talker)
    for message in ("start", "failure", "failure"):
        say(process, message)
    time.sleep(1.1)
    assert written(folder) == []
    say(process, "failure")
    first, = wait_until(lambda: written(folder))
    assert first.name.startswith("___third-") and messages_in(first) == ["failure"]
    for message in ("failure", "failure", "failure", "end"):
        say(process, message)
    process.communicate()
    assert written(folder) == [first]
    result = owner.run("stop")
    assert "8 events recorded and 0 lost" in result.stdout
    assert "scripts: 4; snapshots for them: 2; merged into those: 2" in result.stdout
    assert result.stderr == "#0 1 2\n"
    assert messages_in(written(folder)[1])[-4:] == ["failure", "failure", "failure", "end"]


def test_a_mistake_in_a_script_is_shown_at_its_line(owner, talker):
    script = owner.home / "wrong.tp"
    script.write_text(f"\nprobe {MESSAGE} {{ snapshot(1, 2, 3) }}")
    assert f"{script}:2:" in owner.failure("create", "--snapshot", "--script", script)
    assert owner.output("list") == "There is no recording.\n"
    script.write_text(f'\nprobe {MESSAGE} {{ error("wrong") }}\nprobe process.mark("absent") {{}}')
    create(owner, "--script", script)
    owner.output("start", "-c", command(talker, 3))
    said = re.findall(rf"^{script}:(\d):\d+: (\w+)", owner.run("stop").stderr, re.M)
    assert sorted(said) == [("2", "error"), ("3", "warning")]


def test_a_separate_script(owner, talker):
    folder = create(owner)
    assert "no flight recorder 'demo' is running" in owner.run("-e", "probe oneshot { snapshot() }").stderr
    owner.output("start", "-c", command(talker, 1))
    owner.output("create", "other")
    assert owner.output("-e", 'probe oneshot {} probe end { snapshot_of("demo", "asked", 0) }') == ""
    trace, = wait_until(lambda: written(folder))
    assert trace.name.startswith("asked-") and messages_in(trace) == ["I said: Hello World", "0 and a half is 0.5"]


@pytest.mark.slow
def test_a_program_that_ran_before_does_not_wait_for_a_stopped_recorder(owner, build_target):
    create(owner, events="test:tick")
    with counting(owner, build_target("counting"), 100000) as process:
        owner.output("start", "-x", process.pid)
        writer, = children(owner.recorder())
        with stopped(writer):
            time.sleep(3)
            process.stdin.close()
            wait_until(lambda: process.poll() is not None or is_gone(process.pid))


def private_memory(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())[1]) * KIB


@pytest.mark.slow
@pytest.mark.parametrize("in_flight", [True, False])
def test_a_hundred_million_events_leave_memory_and_disk_at_their_sizes(in_flight, owner, build_target):
    each, size, files = 50_000_000, 1024 * KIB, 4
    if in_flight:
        folder = create(owner, events="test:tick", subbuffer=4 * size)
    else:
        folder = owner.create("test:tick")
        owner.output("enable-channel", "-u", "--tracefile-size", size, "--tracefile-count", files, "small")
    with flooding(owner, TSCRIPT, "start", "-c", command(build_target("flood"), each)) as process:
        recorder = owner.recorder()
        used = []
        for goal in (each // 10, 2 * each):
            wait_until(lambda: time.sleep(0.1) or sum(process.progress()) >= goal, 600)
            used.append(sum(map(private_memory, [recorder, *children(recorder)])))
    assert "100000000 events" in owner.output("stop") and used[1] - used[0] < size
    if in_flight:
        assert size_of(folder) == 0 and memory_of(owner).stat().st_blocks * 512 <= 4 * size
        folder = snapshot(owner)
    print(f"private memory {used}, disk {size_of(folder)}")
    assert 2 * size < size_of(folder) <= (4 * size if in_flight else size * files * os.cpu_count() + 8 * KIB)
    assert count_lost(folder) == 0
    last = owner.output("--replay", folder, "-e", f"global last probe {TICK} {{ last = $arg2 }} probe end {{ println(last) }}")
    assert int(last) == each - 1
