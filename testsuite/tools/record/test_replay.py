"""Scripts, `view` and `convert` over traces: LTTng's own, ours from before, and ours beside a live run."""
import collections
import functools
import re
import shutil

import pytest

from harness import BUILD, RUBY, SUITE, TSCRIPT, check_example_output, command, failure, output, run, trace
from needs import needs
from traces import SAMPLE, ask_perfetto, babeltrace, check_view, lttng_trace, record, replay

LTTNG = pytest.mark.parametrize("name", ["bug446190", "uneven-streams"])
COUNTS = 'probe end { foreach (count = [key] in n) printf("%s %d\\n", key, count) }'


@functools.cache
def lines_of(folder):
    """Each event's time, name, CPU and fields, as babeltrace2 prints them."""
    text = babeltrace("--clock-seconds", "--no-delta", folder).stdout
    return [(int(seconds + fraction), name, int(cpu), rest)
            for seconds, fraction, name, cpu, rest in re.findall(r"^\[(\d+)\.(\d+)\] \S+ (\S+): \{ cpu_id = (\d+) \}, (.*)", text, re.M)]


def switches_of(folder):
    pattern = r'prev_comm = "(.*)", prev_tid = (\d+), .* next_comm = "(.*)", next_tid = (\d+), next_prio = (-?\d+)'
    return [(time, cpu, *re.search(pattern, rest).groups()) for time, name, cpu, rest in lines_of(folder) if name == "sched_switch"]


def counts(folder, probes):
    return {key: int(count) for key, count in (line.rsplit(" ", 1) for line in replay(folder, f"global n {probes} {COUNTS}").splitlines())}


@LTTNG
def test_view_prints_what_babeltrace_does(name):
    """Both traces have empty paths. Which those are, the bytes of the streams say."""
    folder = lttng_trace(name)
    shown, reference = output("view", folder), babeltrace(folder).stdout
    check_view(shown, reference)
    streams = b"".join(path.read_bytes() for path in folder.glob("channel*"))
    for path in set(re.findall(r'"(/[^"]*)"', "".join(set(reference.splitlines()) - set(shown.splitlines())))):
        assert shown.count(f'{path}"') == streams.count(f"{path}\0".encode()), path


@LTTNG
def test_counts_are_babeltraces(name):
    folder = lttng_trace(name)
    names = collections.Counter(name for _, name, _, _ in lines_of(folder))
    assert counts(folder, 'probe event("*") { n[$$name]++ }') == names
    assert (names.total(), names["sched_switch"]) == {"bug446190": (31556, 1052), "uneven-streams": (50618, 1559)}[name]
    calls = {re.sub(r"^sys(call_entry)?_(new(?=[lf]?stat$|uname$))?", "", key): count
             for key, count in names.items() if re.match("sys(call_entry)?_", key)}
    assert counts(folder, "probe syscall.* { n[name]++ }") == calls
    assert counts(folder, 'probe kernel.trace("softirq_entry"), kernel.trace("kmalloc") { n[$$name]++ }') == {
        "softirq_entry": names["softirq_entry"] + names["irq_softirq_entry"], "kmalloc": names["kmem_kmalloc"]}


@LTTNG
def test_a_live_scripts_variables_and_context(name):
    folder = lttng_trace(name)
    lines = replay(folder, """probe kernel.trace("sched:sched_switch") {
        printdln("|", gettimeofday_ns(), cpu(), execname(), tid(), kernel_string($next->comm), task_tid($next), $next->prio - 100) }""")
    assert lines.splitlines() == ["|".join(map(str, switch)) for switch in switches_of(folder)]


def test_old_exits_are_paired_with_their_entries():
    """In this trace an exit does not say which call it ends, and no event has a context."""
    folder = lttng_trace("bug446190")
    paths = iter(re.findall(r' sys_open: .* filename = (".*"), flags', output("view", folder)))
    running, opening, expected = {}, {}, []
    for time, name, cpu, rest in lines_of(folder):
        if name == "sched_switch":
            running[cpu] = re.search(r"next_tid = (\d+)", rest)[1]
        elif name == "sys_open":
            opening[running[cpu]] = time, next(paths)
        elif name == "exit_syscall" and running.get(cpu) in opening:
            start, path = opening.pop(running[cpu])
            expected.append(f"{running[cpu]} {path} {re.search(r'ret = (-?[0-9]+)', rest)[1]} {time - start}")
    lines = replay(folder, 'probe syscall.open.return { printdln(" ", tid(), filename, retval, ktime_get_ns() - @entry(ktime_get_ns())) }')
    assert lines.splitlines() == expected and len(expected) > 20


def test_timers_and_the_clock_follow_the_trace():
    times = [time for time, _, _, _ in lines_of(SAMPLE)]
    period = (times[-1] - times[0]) // 7000
    lines = replay(SAMPLE, f"""global n probe event("*") {{ n++ }}
        probe begin, timer.us({period}), end {{ printdln(" ", gettimeofday_ns(), n) }}""").splitlines()
    ticks = range(times[0], times[-1] + 1, period * 1000)
    assert lines == [f"{tick} {sum(time < tick for time in times)}" for tick in ticks] + [f"{times[-1]} {len(times)}"]
    seconds = (times[len(times) // 2] - times[0] + 1) // 1000 / 1e6
    assert replay(SAMPLE, 'global n probe event("*") { n++ } probe end { print(n) }', "-T", seconds) == str(
        sum(time <= times[0] + int(seconds * 1e9) for time in times))
    assert replay(SAMPLE, 'global n probe event("*") { if (++n == 3) exit() } probe end { print(n) }') == "3"


def test_the_stored_trace_still_reads(tmp_path):
    """It is from the first release, and is never made again."""
    assert output("view", SAMPLE) == babeltrace(SAMPLE).stdout
    assert replay(SAMPLE, """
        probe syscall.write.return { if (pid() == target()) printdln(" ", execname(), fd, count, retstr) }
        probe process.mark("event") { printdln(" ", $$provider, user_string($arg1)) }""").splitlines() == [
            "lttng_ust_tracef I said: Hello World", "lttng_ust_tracef 0 and a half is 0.5", "messages 1 2 2"]
    assert output("--replay", SAMPLE, "-L", 'event("lttng_ust*")') == (
        'event("lttng_ust_tracef:event") $vpid:long $vtid:long $procname:string $_msg_length:long $msg:string\n')


@pytest.mark.parametrize("script, tag, words", [
    ('probe kernel.trace("sched_waking") {}', "no-match", ["was not recorded", "sched_switch", "syscall_exit_write"]),
    ("probe syscall.read {}", "no-match", ["syscall.read was not recorded", "syscall_entry_write"]),
    ("probe ruby.cmethod.entry {}", "no-match", ["cmethod__entry", "lttng_ust_tracef:event"]),
    ('probe kernel.function("vfs_read") {}', "no-match", ["was not recorded"]),
    ("probe timer.profile {}", "no-match", ["was not recorded"]),
    ('probe kernel.trace("sched_switch") { print($prev->flags) }', "unknown-context", ["$prev->flags was not recorded", "$next->pid"]),
    ('probe event("sched_switch") { print($pc) }', "unknown-context", ["$next_comm:string"]),
    ("probe syscall.write { print(uid()) }", "not-recorded", ["uid() needs the context 'uid'", "pid, tid, procname, fd, buf, count"]),
    ("probe syscall.write { print(user_long($buf)) }", "not-recorded", ["user_long() needs the memory"]),
    ('function f() { return backtrace() } probe event("sched_switch") { print(f()) }', "not-recorded", ["backtrace() needs"]),
    ('probe event("lttng_ust*") { print(user_string($vpid)) }', "not-recorded", ["user_string() needs"]),
])
def test_what_was_not_recorded_is_a_compile_error(script, tag, words):
    message = failure("--replay", SAMPLE, "-e", f'{script} probe begin {{ log("ran") }}')
    assert [word for word in [f"[{tag}]", *words] if word not in message] == []


def test_threads_are_refused_where_nothing_tells_them(hits, tmp_path):
    record(tmp_path, "*:hit", hits, 1, 1, options=["--no-context"])
    assert "record it again with -t pid" in failure("--replay", tmp_path, "-e", 'probe process.mark("hit") { print(pid()) }')


@pytest.mark.parametrize("options", [["-c", "true"], ["-p4"], ["--runtime=bpf"], ["--syscalls", "/dev/null"]])
def test_options_that_do_not_suit_a_replay(options):
    assert options[0][:2] in failure("--replay", SAMPLE, *options, "-e", "probe begin {}").replace("makes no bundle", "-p")


def test_markers_live_and_replayed(hits, tmp_path):
    script = """global n probe process.mark("hit") { n[$$provider, $$name, execname(), pid() == target(), $arg1, $arg2] <<< $arg3 }
        probe end { foreach ([p, m, e, t, a, b] in n) printdln(" ", p, m, e, t, a, b, @sum(n[p, m, e, t, a, b])) }"""
    record(tmp_path, 'process.mark("hit")', hits, 3, 500)
    live = sorted(trace(script, hits, 3, 500).splitlines())
    assert sorted(replay(tmp_path, script).splitlines()) == live and len(live) >= 3


def test_the_ruby_example_live_and_over_a_recording_of_that_run(examples, class_names, tmp_path):
    """A process has one tracer. So the example joins the recording's own script, as a tapset that an alias brings in."""
    example = examples / "rubystack.tp"
    (tmp_path / "example.tp").write_text(example.read_text() + "probe example.collection = ruby.gc.mark.begin {}\n")
    live = record(tmp_path / "trace", "ruby.cmethod.entry,example.collection", RUBY, examples / "factorial.rb", 5, options=["-I", tmp_path])
    check_example_output(live, class_names)
    assert "120\n" + output("--replay", tmp_path / "trace", example) == live


@needs("ruby-markers")
def test_ruby_in_perfetto(tmp_path):
    program = "Thread.new { Thread.current.name = 'worker'; 3.times { [2, 1].sort_by { |n| n.to_s } } }.join"
    record(tmp_path / "trace", "ruby.cmethod.*,ruby.array.create", RUBY, "--disable-gems", "-e", program)
    within, total, instants, process = ask_perfetto(
        tmp_path / "trace", tmp_path,
        "select thread.name, parent.name, child.name, count(*) from slice child join slice parent on child.parent_id = parent.id "
        "join thread_track on child.track_id = thread_track.id join thread using (utid) "
        "where child.name in ('Enumerable.sort_by', 'Integer.to_s') and child.dur > 0 group by 1, 2, 3",
        "select count(*) from slice where name != 'ruby.array.create' and name != 'ruby.cmethod.return'",
        "select count(*), max(dur) from slice where name = 'ruby.array.create' and extract_arg(arg_set_id, 'debug.line') >= 0",
        "select name from process where pid > 0")
    names = collections.Counter(name for _, name, _, _ in lines_of(tmp_path / "trace"))
    assert within == [("worker", "Array.each", "Integer.to_s", 6), ("worker", "Integer.times", "Enumerable.sort_by", 3)]
    assert (total, instants, process) == ([(names["ruby.cmethod.entry"],)], [(names["ruby.array.create"], 0)], [("ruby",)])


@LTTNG
def test_lttng_in_perfetto(name, tmp_path):
    folder = lttng_trace(name)
    running, slices, names, states = ask_perfetto(
        folder, tmp_path, "select ts, cpu, tid, priority from sched join thread using (utid) order by ts, cpu",
        "select name, count(*) from slice where name in ('ioctl', 'softirq', 'irq_softirq') and dur != 0 group by 1 order by 1",
        "select tid, name from thread", "select distinct end_state from sched where end_state not null")
    switches = switches_of(folder)
    counted = collections.Counter(name for _, name, _, _ in lines_of(folder))
    assert running == sorted((time, cpu, int(tid), int(priority) + 100) for time, cpu, _, _, _, tid, priority in switches)
    assert [count for _, count in slices] == [counted["sys_ioctl"] + counted["syscall_entry_ioctl"],
                                              counted["softirq_entry"] + counted["irq_softirq_entry"]]
    assert {int(tid): name for _, _, name, tid, _, _, _ in switches if tid != "0"}.items() <= dict(names).items()
    assert {"S", "R", "R+"} <= {state for state, in states} <= {"S", "R", "R+", "D", "DK", "x", "X", "Z", "I", "P"}


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def overwrite(path, offset, data):
    content = path.read_bytes()
    path.write_bytes(content[:offset] + data + content[offset + len(data):])


def test_a_packet_with_a_bad_magic_number_is_refused_or_read_whole(tmp_path):
    """Babeltrace checks only a stream's first from version 2.1 on."""
    folder = shutil.copytree(SAMPLE / "kernel", tmp_path / "trace")
    whole = output("view", folder)
    overwrite(folder / "channel0_0", 4096, b"junk")
    result = run("view", folder)
    assert f"the trace in '{folder}' is damaged: " in result.stderr if result.returncode else result.stdout == whole


@pytest.mark.parametrize("damage", [
    lambda folder: cut(folder / "metadata", 700), lambda folder: cut(folder / "metadata", 0),
    lambda folder: cut(folder / "channel0_0", 4200),
    lambda folder: overwrite(folder / "channel0_0", 4096 + 84, b"\xff\xff"),
    lambda folder: overwrite(folder / "channel0_0", 4096 + 48, b"\xff" * 7),
], ids=["cut-metadata", "empty-metadata", "cut-stream", "event-id", "content-size"])
def test_damage_is_an_error(damage, tmp_path):
    folder = shutil.copytree(SAMPLE / "kernel", tmp_path / "trace")
    damage(folder)
    for arguments in (["view", folder], ["convert", folder, "-o", tmp_path / "out"], ["--replay", folder, "-e", 'probe event("*") {}']):
        message = failure(*arguments)
        assert f"the trace in '{folder}' is damaged: " in message and len(message) < 400


def test_converting_to_standard_output(tmp_path):
    output("convert", SAMPLE, "-o", tmp_path / "named")
    output("-c", command(TSCRIPT, "convert", SAMPLE, "-o", "-") + " | cat >piped", program="sh", cwd=tmp_path)
    assert (tmp_path / "piped").read_bytes() == (tmp_path / "named").read_bytes() != b""


def test_what_is_no_trace(tmp_path):
    assert "there is no trace in" in failure("view", tmp_path)
    assert "No such file" in failure("view", tmp_path / "missing")
    assert "a trace is a folder" in failure("convert", SUITE / "lib/harness.py", "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert "No space left" in failure("convert", SAMPLE, "-o", "/dev/full")
    misnamed = run("convert", SAMPLE, "-o", tmp_path / "out.json")
    assert misnamed.returncode == 0 and "binary format, whatever its name" in misnamed.stderr
    folder = shutil.copytree(SAMPLE, tmp_path / "trace")
    assert "inside a trace" in failure("convert", folder, "-o", folder / "kernel" / "channel0_0")


def test_scripts_do_not_load_babeltrace():
    assert "babeltrace" not in run(BUILD / "tscript", program="ldd").stdout
