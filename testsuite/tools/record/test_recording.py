"""Recording: in one step, and with lttng's commands. Whatever is written is read back with babeltrace2."""
import os
import pathlib
import re
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

from harness import (NOBODY, SUITE, TSCRIPT, children, command, controller_of, failure, output, run, start, succeeded,
                     wait_until, words)
from needs import needs, own_namespace
from recordings import User, say
from traces import babeltrace, build_with_tracef, count_events, count_lost, names_of, read_events, record, replay

TRACEF = "lttng_ust_tracef:event"
THREE_MESSAGES = ["I said: Hello World", "0 and a half is 0.5", "1 and a half is 1.5"]


def is_running(pid):
    try:
        return "State:\tZ" not in pathlib.Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def family_of(pid):
    return [pid, *(member for child in children(pid) for member in family_of(child))]


def messages_in(trace):
    return [event.fields["msg"] for event in read_events(trace) if event.name == TRACEF]


@pytest.fixture
def anyone(public_folder, as_user):
    user = User(public_folder, as_user)
    yield user
    user.run("destroy", "-a")


@pytest.fixture
def user(public_folder):
    user = User(public_folder, {})
    yield user
    user.run("destroy", "-a")


@pytest.fixture(scope="module")
def messages(public_folder):
    return build_with_tracef(public_folder / "messages")


@pytest.fixture(scope="module")
def lttng_messages(build_target):
    return build_target("messages", "-Wl,--no-as-needed", "-llttng-ust", "-ldl")


# ---- lttng's commands ----

def test_the_tracef_workflow(anyone, messages):
    trace = anyone.create("-a")
    assert re.fullmatch(rf"{anyone.home}/tscript-traces/demo-\d{{8}}-\d{{6}}", str(trace))
    assert "Any other is\nrecorded only under -c or -x" in anyone.output("start")
    recorder = anyone.recorder()
    assert anyone.output(1000, program=messages) == "1000\n"
    assert anyone.output("stop") == "Recording demo stopped, with 1001 events written and 0 lost.\n"
    lines = anyone.output("view")
    assert lines == succeeded(babeltrace(trace))
    assert re.match(r'\[[\d:.]{18}\] \(\+\?\.\?{9}\) \S+ lttng_ust_tracef:event: \{ cpu_id = \d+ \}, '
                    r'\{ _msg_length = 19, msg = "I said: Hello World" \}\n', lines)
    assert str(trace) in anyone.output("destroy")
    assert messages_in(trace) == ["I said: Hello World", *(f"{turn} and a half is {turn}.5" for turn in range(1000))]
    assert anyone.output("list") == "There is no recording.\n"
    wait_until(lambda: not is_running(recorder))
    assert anyone.output(1000, program=messages) == "0\n", "an idle tracef() evaluates nothing"


def test_an_idle_tracef_is_a_load_and_a_branch(messages):
    code = output("-d", "--no-show-raw-insn", "--disassemble=main", messages, program="objdump")
    assert re.search(r"movzwl .*<tscript_tracef_enabled>\n(.*\t(?!call).*\n){0,4}?.*\ttest .*\n.*\tjn?e ", code)


@pytest.mark.parametrize("compiler, flags", [("gcc", ["-static"]), ("g++", ["-x", "c++"]), ("clang-19", ["-Wl,--gc-sections"])])
def test_tracef_builds_in_other_ways(compiler, flags, tmp_path):
    record(tmp_path / "trace", "tracef", build_with_tracef(tmp_path / "program", *flags, compiler=compiler), 2)
    assert messages_in(tmp_path / "trace") == THREE_MESSAGES


@needs("attach")
def test_a_program_that_is_running_follows_start_and_stop(user, messages):
    with user.converse(messages) as process:
        trace = user.create(TRACEF)
        assert f"Process {process.pid}, messages:\n  {TRACEF}" in user.output("list", "-u")
        say(process, "before")
        user.output("start")
        say(process, "x" * 900)
        user.output("add-context", "-u", "-t", "vpid", "-t", "procname")
        say(process, 'tab\t"quotes" é')
        wait_until(lambda: "quotes" in user.run("view").stdout)
        user.output("stop")
        say(process, "between")
        user.output("start", "demo")
        say(process, "again")
        user.output("destroy", "demo")
        say(process, "after")
    context = {"vpid": process.pid, "procname": "messages"}
    assert [(event.fields["msg"], event.context) for event in read_events(trace)] == [
        ("x" * 900, {}), ('tab\t"quotes" é', context), ("again", context)]
    assert process.returncode == 0


def test_many_programs_at_once(user, messages):
    trace = user.create("tracef")
    user.output("start")
    user.output("-c", f"for n in 1 2 3 4 5 6 7 8; do {messages} 99 & done; wait", program="sh")
    user.output("stop")
    assert count_events(trace) == 800


def test_a_program_that_outlives_its_parent(user, messages):
    trace = user.create("tracef")
    with subprocess.Popen(words(TSCRIPT, "start", "-c", f"exec 3<&0; {messages} 1 wait <&3 &"), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True, **user.options) as process:
        assert "ready\n" in process.stdout and process.wait() == 0
        say(process, "as a daemon")
    user.output("stop")
    assert messages_in(trace) == ["as a daemon"]


def test_start_runs_any_command(user, hits, lttng_messages):
    trace = user.create("test:*,tracef")
    user.output("start", "-c", f"{hits} 2 50; {lttng_messages} 2")
    user.output("stop")
    user.output("disable-event", "-u", "test:hit", "-s", "demo")
    user.output("start", "-c", command(hits, 2, 50))
    user.output("destroy")
    assert names_of(read_events(trace)) == {"test:hit": 100, TRACEF: 3}


@needs("attach")
def test_start_takes_a_running_process(user, lttng_messages):
    trace = user.create("-a")
    with user.converse(lttng_messages) as process:
        user.output("start", "-x", process.pid)
        say(process, "attached")
        user.output("destroy")
    assert messages_in(trace) == ["attached"]


def test_rules_for_the_kernel(user, host_bpf):
    """They are only written down. Starting would record the whole machine."""
    user.create()
    user.create(name="other")
    user.output("set-session", "demo")
    user.output("enable-event", "-k", "-a", "-x", "rcu_*,kmem_kfree")
    user.output("disable-event", "-k", "--syscall", "read")
    assert re.findall("Kernel event: (.*)", user.output("status")) == [
        "* (tracepoint) [enabled], but not rcu_*,kmem_kfree", "* (system call) [enabled]", "read (system call) [disabled]"]
    assert "Kernel event" not in user.output("list", "other")
    assert "  newfstat\n" in user.output("list", "-k", "--syscall")
    assert "did you mean 'sched_switch'" in user.failure("enable-event", "-k", "sched_swich")


@needs("attach")
def test_lttngs_own_library(lttng_messages, tmp_path):
    assert record(tmp_path / "command", "tracef", "env", f"LTTNG_HOME={tmp_path}", lttng_messages, 2) == "2\n"
    assert messages_in(tmp_path / "command") == THREE_MESSAGES
    with User(tmp_path, {}).converse(lttng_messages, 2) as process:
        say(process, "before")
        with start("record", "-e", "tracef", "-o", tmp_path / "attached", "-x", process.pid) as recording:
            wait_until((tmp_path / "attached" / "ust" / "metadata").exists)
            say(process, "during")
            os.kill(controller_of(recording), signal.SIGINT)
            assert recording.communicate() == ("", "") and recording.returncode == 0
        say(process, "after")
    assert messages_in(tmp_path / "attached") == ["during"] * 2


def test_an_empty_recording_says_why(user, messages):
    user.create()
    assert "no event is enabled" in user.run("start").stderr
    assert "demo is empty: no event was enabled" in user.run("destroy").stderr
    user.create("-a")
    assert "never started" in user.failure("view")
    user.output("start")
    assert "is empty: no program with liblttng-ust or tscript's tracef library ran" in user.run("stop").stderr
    assert "no program with" in user.failure("view")
    user.output("disable-event", "-u", "-a")
    user.output("enable-event", "-u", "other:*")
    user.output("start")
    user.output(program=messages)
    assert "is empty: none of its events occurred" in user.run("stop").stderr
    assert user.output("view") == ""


def test_mistakes_in_commands(user):
    assert "make one with 'tscript create" in user.failure("start")
    trace = user.create("tracef")
    for arguments, complaint in [
            (["create", "demo"], "already"), (["create", "a/b"], "no slash"),
            (["stop", "other"], "no recording 'other'; name one of these: demo"),
            (["enable-event", "tracef"], "--kernel (-k) and --userspace (-u)"), (["enable-event", "-u"], "or -a"),
            (["enable-event", "-u", "--syscall", "-a"], "needs --kernel"), (["enable-event", "-u", "ruby.nothing"], "no event was enabled"),
            (["enable-event", "-u", "-a", "--colour"], "no option '--colour'"), (["disable-event", "-u", "a:b"], "not enabled"),
            (["add-context", "-u", "-t", "colour"], "no context 'colour'"), (["add-context", "-u", "-t"], "needs a value"),
            (["create", "second", "-o", SUITE], "is not empty"), (["status", "a", "b"], "usage: tscript status")]:
        assert complaint in user.failure(*arguments)
    assert "counters are kept per CPU" in user.run("add-context", "-u", "-t", "perf:thread:cycles").stderr
    assert user.output("status") == f"Recording demo: inactive\n  Trace: {trace}\n  User event: {TRACEF} (marker) [enabled]\n"


def test_a_stored_recording_still_reads(user):
    user.create()
    path, = user.home.glob(".tscript-*/demo.recording")
    shutil.copy(SUITE / "formats" / "v1.recording", path)
    assert user.output("list", "demo").splitlines()[1:] == [
        "  Trace: /tmp/a trace", "  Kernel event: sched_* (tracepoint) [enabled]", "  Kernel event: read (system call) [disabled]",
        "  Kernel contexts: pid, perf:major-faults", "  User event: * (marker) [enabled]",
        "  User event: ruby.raise (probe point) [enabled]"]
    path.write_text("tscript recording 3\n")
    assert "from a later tscript" in user.failure("start")
    assert "destroyed" in user.output("destroy")


@needs("root")
def test_the_recorder_serves_only_its_own_user(user, messages):
    trace = user.create("-a")
    user.output("start")
    folder, = user.home.glob(".tscript-*")
    assert folder.stat().st_mode & 0o777 == 0o700
    # Even with the way to its socket open, and under the name that the other user's programs look for.
    for path in (user.home, folder, folder / "demo.socket"):
        path.chmod(0o777)
    (user.home / f".tscript-{NOBODY}").symlink_to(folder)
    other = {"user": NOBODY, "group": NOBODY}
    assert user.output(5, program=messages, **other) == "0\n"
    greeting = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); print(s.recv(1))"
    assert user.output("-c", greeting, folder / "demo.socket", program=sys.executable, **other) == "b''\n"
    assert "closed to others" in user.failure("stop")
    folder.chmod(0o700)
    user.run("stop")
    assert not list(trace.iterdir())


def test_a_killed_recorder_leaves_a_trace_and_the_program(user, messages):
    trace = user.create("-a")
    user.output("start")
    with user.converse(messages, 500) as process:
        say(process, "kept")
        wait_until(lambda: run("view", trace).stdout.count("kept") == 500)
        recorder, writer, supervisor = family_of(user.recorder())
        os.kill(writer, signal.SIGKILL)
        os.kill(recorder, signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, [recorder, writer, supervisor])))
        say(process, "too late")
    assert (process.returncode, messages_in(trace)) == (0, ["kept"] * 500)
    assert "its recorder was killed" in user.output("status")
    assert "was killed" in user.run("destroy").stderr


# ---- One step ----

def test_markers_in_order(hits, tmp_path):
    record(tmp_path, "test:hit", "env", "-i", hits, 4, 5000, options=["-t", "ppid"])
    turns = {}
    for event in read_events(tmp_path):
        assert (list(event.context), list(event.fields)) == (["vpid", "vtid", "procname", "ppid"], ["arg1", "arg2", "arg3"])
        turns.setdefault((event.context["vtid"], event.fields["arg2"]), []).append(event.fields["arg3"])
    assert list(turns.values()) == [list(range(5000))] * 4


@pytest.mark.parametrize("rule", ["test:share,test:mixed", "test:*"])
def test_a_markers_floats(build_target, tmp_path, rule):
    program = build_target("fractions")
    record(tmp_path, rule, program)
    assert re.findall(r"arg\d = ([-.\d]+)", babeltrace(tmp_path).stdout)[:7] == "1 1.25 -0.125 1.25 -0.125 1 1.25".split()
    assert replay(tmp_path, 'probe process.mark("share") { printf("%d %g %g\\n", $arg1, $arg2, $arg3) }') == output(program=program)


def test_each_time_lies_within_its_call(messages, tmp_path):
    """The slack is for converting between clocks. The last events wait in their buffer while the recorder is stopped."""
    moments = []
    with start("record", "-e", "tracef", "-o", tmp_path, "-c", command(messages, 1, "wait")) as process:
        assert process.stdout.readline() == "ready\n"
        for turn in range(40):
            if turn == 30:
                os.kill(controller_of(process), signal.SIGSTOP)
            before = time.time_ns()
            say(process, "now")
            moments.append(range(before - 50_000, time.time_ns() + 50_000))
            time.sleep(0.005)
        os.kill(controller_of(process), signal.SIGCONT)
        process.communicate()
    assert [event.time in moment for event, moment in zip(read_events(tmp_path), moments)] == [True] * 40


def test_the_cpu_is_the_threads(hits, tmp_path):
    cpu = max(os.sched_getaffinity(0))
    record(tmp_path, "test:hit,test:*,*:hit", "taskset", "-c", cpu, hits, 1, 3)
    assert [event.cpu for event in read_events(tmp_path)] == [cpu] * 3


def test_functions_and_their_returns(build_target, tmp_path):
    program = build_target("writes", "-g")
    point = f'process("{program}").function("main")'
    record(tmp_path, f"{point},{point}.return", program, 1)
    assert replay(tmp_path, f'probe {point} {{ println($argc) }} probe {point}.return {{ println($return) }}') == "2\n0\n"


def test_a_field_follows_its_type_and_not_the_spelling(build_target, tmp_path):
    program = build_target("typedefs", "-g", "-O0")
    record(tmp_path, f'process("{program}").function("take")', program)
    event, = read_events(tmp_path)
    assert {name: event.fields.get(name) for name in ("label", "fixed", "large", "small", "pair")} == {
        "label": "one", "fixed": "two", "large": 2 ** 64 - 1, "small": -3, "pair": None}


def test_the_kernel_events_of_a_command(host_bpf, build_target, tmp_path):
    writes = build_target("writes")
    record(tmp_path, "syscall.write,syscall.openat,sched_process_exec,sched_process_fork", "sh", "-c", f"{writes} 400; {writes} 200; :")
    events = read_events(tmp_path)
    assert {name: count for name, count in names_of(events).items() if re.search("write|sched|process_state", name)} == {
        "syscall_entry_write": 600, "syscall_exit_write": 600, "sched_process_exec": 3, "sched_process_fork": 2,
        "lttng_statedump_process_state": 1}
    assert sum(event.fields["filename"].endswith("/libc.so.6") for event in events if event.name == "syscall_entry_openat") >= 3
    script = """global n probe syscall.write.return { if (execname() == "writes") n[fd, count] <<< retval }
        probe end { foreach ([fd+, count] in n) printdln(" ", fd, count, @sum(n[fd, count])) }"""
    assert replay(tmp_path, script) == "7 3 1350\n8 3 450\n"


def test_the_kernel_events_of_a_running_process(host_bpf, messages, tmp_path):
    with User(tmp_path, {}).converse(messages) as process:
        with start("record", "-e", "syscall.write", "-o", tmp_path / "trace", "-x", process.pid) as recording:
            wait_until((tmp_path / "trace" / "kernel" / "metadata").exists)
            say(process, "anything")
            process.stdin.close()
            assert recording.communicate() == ("", "")
    writes = [event for event in read_events(tmp_path / "trace") if event.name == "syscall_entry_write"]
    assert ({event.context["pid"] for event in writes}, sum(event.fields["count"] for event in writes)) == ({process.pid}, len("done\n"))


def test_kernel_and_user_events_together(host_bpf, messages, tmp_path):
    record(tmp_path, "tracef,syscall.write,kprocess.exit", messages, 1)
    names = [event.name for event in read_events(tmp_path) if "statedump" not in event.name]
    assert names == [TRACEF, TRACEF, "syscall_entry_write", "syscall_exit_write", "kprocess.exit"]


@pytest.mark.parametrize("arguments, complaint", [
    (["-e", "tracef"], "needs events and a folder"), (["-e", "syscall.rea", "-o", "new"], "no system call 'rea'; did you mean 'read'?"),
    (["-e", "ruby.cmethod.entr", "-o", "new"], "did you mean 'ruby.cmethod.entry'?"), (["-e", "timer.s(1)", "-o", "new"], "names no event"),
    (["-e", "tracef", "-o", "new", "ruby", "app.rb"], "give a command to -c"),
    (["-e", "tracef", "-o", SUITE], "is not empty"), (["-e", "tracef", "-o", "/dev/null/x"], "cannot write a trace"),
    (["-e", "tracef", "-o", "new", "-t", "perf:nothing"], "no context"), (["-e", "no:such", "-o", "new"], "has the marker no:such")])
def test_mistakes_in_one_step(arguments, complaint, tmp_path):
    assert complaint in failure("record", *arguments, "-c", "true", cwd=tmp_path)


# ---- Losses ----

def test_lost_events_are_counted_in_the_trace(messages, tmp_path):
    with start("record", "-e", "tracef", "--on-full=drop", "-o", tmp_path, "-c", command(messages, 100000, "wait")) as process:
        assert process.stdout.readline() == "ready\n"
        os.kill(controller_of(process), signal.SIGSTOP)
        say(process, "more than fits")
        os.kill(controller_of(process), signal.SIGCONT)
        _, said = process.communicate()
    kept, lost = count_events(tmp_path), count_lost(tmp_path)
    assert kept + lost == 100000 and kept > 0 and f"{kept} events were recorded, and {lost} lost" in said
    assert f"{lost} events were lost" in run("--replay", tmp_path, "-e", "probe end {}").stderr


def check_full(result, trace, reason):
    kept, lost = count_events(trace), count_lost(trace)
    assert (result.returncode, result.stdout, kept + lost) == (1, "finished\n", 60000) and kept > 1000 and lost > 1000
    assert reason in result.stderr and f"{kept} events were recorded, and {lost} lost" in result.stderr


def test_a_full_disk(hits, tmp_path):
    (tmp_path / "disk").mkdir()
    recording = command(TSCRIPT, "record", "-e", "test:hit", "-o", "disk/trace", "-c", f"{hits} 2 30000; echo finished")
    steps = f"mount -t tmpfs -o size=300k none disk && {recording}; status=$?; cp -r disk/trace .; exit $status"
    result = run(*own_namespace("mount"), "sh", "-c", steps, program="unshare", cwd=tmp_path)
    check_full(result, tmp_path / "trace", "No space left on device")


def test_a_write_that_ends_inside_a_page(hits, tmp_path):
    """The limit is set once the shared memory, which counts as a file, has been made."""
    with start("record", "-e", "test:hit", "-o", tmp_path, "-c", f"read line; {hits} 1 60000; echo finished") as process:
        wait_until((tmp_path / "ust" / "metadata").exists)
        resource.prlimit(controller_of(process), resource.RLIMIT_FSIZE, (200001, 200001))
        said = process.communicate("\n")
    check_full(subprocess.CompletedProcess([], process.returncode, *said), tmp_path, "File too large")


def kill_while_writing(hits, folder, size):
    """On one CPU, what is left has no gap. With more, each file ends at a moment of its own."""
    workload = command("taskset", "-c", min(os.sched_getaffinity(0)), hits, 1, -1)
    with start("record", "-e", "test:hit", "-o", folder, "-c", workload) as process:
        wait_until(lambda: sum(path.stat().st_size for path in folder.glob("ust/channel*")) > size)
        os.kill(controller_of(process), signal.SIGKILL)
        assert process.communicate()[0].startswith("running\n")
    assert replay(folder, 'global n probe process.mark("hit") { if ($arg3 != n++) error("a gap") } probe end { print(n) }') == str(
        count_events(folder))


def test_killed_while_writing(hits, tmp_path):
    kill_while_writing(hits, tmp_path, 3 << 20)


@pytest.mark.soak
def test_killed_while_writing_many_times(hits, tmp_path):
    for turn in range(200):
        kill_while_writing(hits, tmp_path / "trace", 20000 * (turn + 2))
        shutil.rmtree(tmp_path / "trace")


def peak_memory(*arguments):
    """In KiB. A child of this process would start out with this process's peak."""
    result = subprocess.run(words("time", "-f", "%M", TSCRIPT, *arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                            text=True, check=True)
    return int(result.stderr.split()[-1])


@pytest.mark.soak
def test_memory_does_not_grow_with_the_trace(hits, tmp_path):
    peaks = []
    for count in (1_000_000, 10_000_000):
        trace = tmp_path / str(count)
        # On one CPU, since the reader maps a window of each CPU's file.
        workload = command("taskset", "-c", min(os.sched_getaffinity(0)), hits, 1, count)
        peaks.append([peak_memory("record", "-e", "test:hit", "-o", trace, "-c", workload),
                      peak_memory("view", trace), peak_memory("convert", trace, "-o", "/dev/null"),
                      peak_memory("--replay", trace, "-e", 'global n probe event("*") { n++ }')])
        assert count_events(trace) == count
        shutil.rmtree(trace)
    print("peak KiB of record, view, convert and replay:", *peaks)
    assert [large - small for small, large in zip(*peaks) if large > small + 1024] == []
