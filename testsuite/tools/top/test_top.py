"""top's figures, as --batch prints them."""
import collections
import os
import re
import shutil
import signal
import subprocess

import pytest

from captures import capture, named, record
from harness import NOBODY, TSCRIPT, command, controller_of, failure, output, run, start, wait_until, words
from needs import needs
from tops import MS, Story, batch, by_name, files_of, read_batch, write_trace
from traces import SAMPLE, babeltrace, fields_of, lttng_trace, read_events

READS = {"read", "recvmsg", "recvfrom", "splice"}
WRITES = {"write", "writev", "send", "sendmsg", "sendto", "splice"}
MOVED = {"first": (31000, 1000000), "./second": (0, 30000), "pipe": (500, 500), "socket": (60, 60)}


@pytest.fixture(scope="session")
def loads(build_target):
    return build_target("loads", "-static")


def sums_from_babeltrace(trace):
    """Nanoseconds of CPU, and bytes read and written, by (second, thread). It shares no code and no method with top: it cuts the
    whole runs between two switches into seconds."""
    pattern = r"^\[(\d+)\.(\d+)\] \S+ (\S+): \{ cpu_id = (\d+) \}, \{(.*)"
    lines = re.findall(pattern, babeltrace("--clock-seconds", "--no-delta", trace).stdout, re.M)
    events = [(int(seconds + fraction), name, cpu, rest) for seconds, fraction, name, cpu, rest in lines]
    first, last = events[0][0], events[-1][0]
    runs, running, calls, sums = [], {}, {}, collections.defaultdict(collections.Counter)
    for time, name, cpu, rest in events:
        tid = running.get(cpu, (None,))[0]
        if name == "sched_switch":
            fields = fields_of(rest)
            runs.append((fields["prev_tid"], running.get(cpu, (None, first))[1], time))
            running[cpu] = fields["next_tid"], time
        elif name.startswith(("sys_", "syscall_entry_")):
            calls[tid] = name.split("_", 1 + name.startswith("syscall"))[-1]
        elif tid and (name == "exit_syscall" or name.startswith("syscall_exit_")):
            call = calls.pop(tid, None) if name == "exit_syscall" else name.removeprefix("syscall_exit_")
            for figure, names in ("READ", READS), ("WRITTEN", WRITES):
                sums[figure][(time - first) // (1000 * MS), tid] += max(fields_of(rest).get("ret", 0), 0) * (call in names)
    for tid, begin, end in runs + [(tid, since, last) for tid, since in running.values()]:
        for second, edge in enumerate(range(first, last, 1000 * MS)):
            sums["CPU-MS"][second, tid] += max(min(end, edge + 1000 * MS) - max(begin, edge), 0) * bool(tid)
    return {figure: +counts for figure, counts in sums.items()}


@pytest.mark.parametrize("name, seconds", [("bug446190", 7), ("uneven-streams", 4)])
def test_figures_match_sums_from_babeltrace(name, seconds):
    trace = lttng_trace(name)
    expected = sums_from_babeltrace(trace)
    intervals = batch(trace, "--threads")
    assert len(intervals) == seconds and all(len(sums) > 10 for sums in expected.values())

    def shown(table, figure):
        return {(second, row["TID"]): row[figure]
                for second, interval in enumerate(intervals) for row in interval.tables[table] if row[figure]}
    assert shown("CPU", "CPU-MS") == pytest.approx({key: time / MS for key, time in expected["CPU-MS"].items()}, abs=0.001)
    assert (shown("I/O", "READ"), shown("I/O", "WRITTEN")) == (expected["READ"], expected["WRITTEN"])

    # Processes add up to the same, and so do their files.
    whole, = batch(trace, "--total")
    assert sum(row["CPU-MS"] for row in whole.tables["CPU"]) == pytest.approx(expected["CPU-MS"].total() / MS, abs=0.05)
    for figure in "READ", "WRITTEN":
        assert f"{figure.lower()} {expected[figure].total()}" in whole.summary
        assert sum(row[figure] for row in whole.tables["I/O"]) == 2 * expected[figure].total()


def test_names_come_from_the_state_dump_forks_and_execs():
    whole, = batch(lttng_trace("bug446190"), "--total")
    assert [by_name(whole.tables["CPU"])["ls"][key] for key in ("PID", "PPID")] == [525, 407]
    assert by_name(whole.tables["CPU"])["lttng-sessiond"]["THREADS"] == 12
    assert files_of(whole, "ls") == {"/lib/libc.so.6": (512, 0), "/dev/pts/1": (0, 56)}


def check_loads(interval):
    """A thread's own clock leaves out the time that interrupts and the hypervisor take while it is on a CPU."""
    spinner = by_name(interval.tables["CPU"])["spinner"]
    assert 396 <= spinner["CPU-MS"] <= 500 and spinner["THREADS"] == 3
    assert 20000 <= by_name(interval.tables["Counters"])["toucher"]["page-faults"] <= 20050
    assert by_name(interval.tables["Counters"])["mover"]["page-faults"] < 50
    assert [by_name(interval.tables["I/O"])["mover"][key] for key in ("READ", "WRITTEN")] == [31560, 1030560]
    assert files_of(interval, "mover") == MOVED
    assert by_name(interval.tables["I/O"])["late"]["WRITTEN"] == 777
    assert "LOST" not in interval.summary


@pytest.mark.parametrize("container", [[], ["unshare", "--pid", "--fork", "--mount-proc"]], ids=["plain", "in a pid namespace"])
def test_a_known_load_live(host_bpf, loads, tmp_path, container):
    """In a namespace, a thread has lost its id by its last switch."""
    whole, = read_batch(output(*container, TSCRIPT, "top", "--total", "-c", command(loads, tmp_path), program="env"))
    check_loads(whole)
    assert {row["NAME"] for row in whole.tables["CPU"]} == {"loads", "spinner", "toucher", "mover", "orphan"}
    assert by_name(whole.tables["CPU"])["mover"]["CPU-MS"] < 100


def test_a_remote_host(host_bpf, hosts, loads):
    """The login is not root, and sees neither tscript nor a C library."""
    shutil.copy(loads, hosts.root("admin") / "bin")
    whole, = batch("--total", "-r", "admin", "--remote-sudo", "-c", "loads /tmp", env=hosts.env)
    check_loads(whole)
    assert (hosts.root("admin") / "tmp" / "late").stat().st_size == 777
    assert "root" in failure("top", "--remote", "one", "-c", "true", env=hosts.env)


def test_threads_over_short_intervals(host_bpf, loads, tmp_path):
    intervals = batch("-t", "-d", "0.05", "-e", "minor-faults", "-c", command(loads, tmp_path))
    for name, milliseconds in ("spin-300", 300), ("spin-100", 100):
        tid, = {row["TID"] for interval in intervals for row in interval.tables["CPU"] if row["NAME"] == name}
        times = [row["CPU-MS"] for interval in intervals for row in interval.tables["CPU"] if row["TID"] == tid]
        assert 0.99 * milliseconds <= sum(times) <= 1.25 * milliseconds and max(times) <= 50
    faults = sum(row["minor-faults"] for interval in intervals for row in interval.tables["Counters"])
    assert 20000 <= faults <= 20500


def test_a_process_that_makes_no_event_of_its_own(host_bpf):
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as process:
        try:
            intervals = batch("-x", process.pid, "-d", "0.25", "-n", 4)
        finally:
            process.kill()
    rows = [row for interval in intervals for row in interval.tables["CPU"]]
    assert [interval.span[-8:] for interval in intervals] == ["+0.250 s"] * 4
    assert len(rows) >= 3 and {(row["PID"], row["NAME"]) for row in rows} == {(process.pid, "sh")}


def test_lost_events_are_owned_up_to(host_bpf):
    work = "echo ready; read go; dd if=/dev/zero of=/dev/null bs=1 count=60000 status=none; echo done"
    with start("top", "--total", "-c", command("sh", "-c", work)) as top:
        assert top.stdout.readline() == "ready\n"
        os.kill(controller_of(top), signal.SIGSTOP)
        print(file=top.stdin, flush=True)
        assert top.stdout.readline() == "done\n"
        os.kill(controller_of(top), signal.SIGCONT)
        (whole,), errors = read_batch(top.stdout.read()), top.stderr.read()
    lost = int(re.match(r"LOST (\d+) events", whole.summary)[1])
    assert f"lost output: {lost} records" in errors


def test_following_a_recording(host_bpf, loads, tmp_path):
    """The recording has enough events for several packets. Its contexts keep it exact where the kernel leaves out a switch."""
    trace = tmp_path / "trace"
    work = f"head -c 30000 /dev/zero | dd bs=1 of=early status=none; echo ready; read go; {loads} ."
    with start("record", "-e", "sched_switch,sched_process_*,syscall.*", "-t", "perf:page-faults", "-o", trace,
               "-c", command("sh", "-c", work), cwd=tmp_path) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        wait_until((trace / "kernel" / "metadata").exists)
        with start("top", "-b", "--total", trace) as from_start, start("top", "-d", "0.05", trace / "kernel") as from_now:
            first_line = from_now.stdout.readline()
            wait_until(lambda: is_following(from_start))
            assert recorder.communicate("go\n") == ("", "")
            whole, lately = from_start.stdout.read(), read_batch(first_line + from_now.stdout.read())
            assert (from_start.wait(), from_now.wait(), from_start.stderr.read(), from_now.stderr.read()) == (0, 0, "", "")
    followed, = read_batch(whole)
    stored, = batch("--total", trace)
    check_loads(followed)
    assert files_of(followed, "dd")["early"] == (0, 30000)
    assert [followed.tables[name] for name in ("I/O", "Counters")] == [stored.tables[name] for name in ("I/O", "Counters")]
    written = collections.Counter()
    for row in [row for interval in lately for row in interval.tables["I/O"]]:
        written[row["NAME"]] += row["WRITTEN"]
    assert (written["first"], written["early"]) == (1000000, 0)
    assert not (trace / "kernel" / ".watermark").exists()


def test_following_a_recording_with_stacks(host_bpf, tmp_path):
    trace = tmp_path / "trace"
    with start("record", "-e", "syscall.write", "-t", "callstack-user", "-t", "ppid", "-o", trace, "-c", "cat") as recorder:
        print("ready", file=recorder.stdin, flush=True)
        assert recorder.stdout.readline() == "ready\n"
        wait_until((trace / "kernel" / "metadata").exists)
        with start("top", "-b", "--total", trace) as top:
            wait_until(lambda: is_following(top))
            recorder.communicate("twelve bytes")
            whole, = read_batch(top.stdout.read())
    assert by_name(whole.tables["I/O"])["cat"]["WRITTEN"] == 18


def is_following(process):
    return "channel0_0" in run("-l", f"/proc/{controller_of(process)}/fd", program="ls").stdout


def test_sessions_and_the_whole_system(guest, loads):
    result = guest.shell(f"""set -e; export HOME=/tmp/top; mkdir $HOME; cd; cp {guest.tscript} {loads} .; PATH=$HOME:$PATH
        tscript top --create-live-session >&2
        mkfifo pipe; tscript top top >pipe -d 0.2 & exec 9<pipe; read line <&9; (echo "$line"; cat) <&9 >followed &
        loads .
        tscript destroy top >&2
        wait
        cat followed; echo =====; tscript top --total tscript-traces/top-*""", 600)
    assert result.returncode == 0, result.stderr
    assert "'tscript top -b top'" in result.stderr and "warning" not in result.stderr
    followed, (stored,) = map(read_batch, result.stdout.split("=====\n"))
    assert files_of(stored, "mover") == MOVED and "of 200%" in stored.summary
    assert {"spinner", "bash", "tscript"} <= set(by_name(stored.tables["CPU"]))
    assert 20000 <= by_name(stored.tables["Counters"])["toucher"]["page-faults"] <= 20050
    assert sum(row["WRITTEN"] for interval in followed for row in interval.tables["I/O"] if row["NAME"] == "first") == 1000000


@pytest.mark.slow
def test_the_whole_system_live_and_a_changed_recording(guest, loads):
    result = guest.shell(f"""set -e; export HOME=/tmp/top-live; mkdir $HOME; cd; cp {guest.tscript} {loads} .; PATH=$HOME:$PATH
        watch() {{ rm -f pipe; mkfifo pipe; tscript top "$@" >pipe & top=$!; exec 9<pipe; read line <&9; (echo "$line"; cat) <&9 & }}
        watch; loads .; sleep 2; kill $top; wait; echo =====
        tscript top --create-local-session >&2
        watch top; loads .; tscript enable-event -k sched_waking >&2; loads .; tscript destroy top >&2; wait""", 900)
    assert result.returncode == 0, result.stderr
    for text, runs in zip(result.stdout.split("=====\n"), (1, 2), strict=True):
        intervals = read_batch(text)
        assert sum(row["WRITTEN"] for interval in intervals for row in interval.tables["I/O"] if row["NAME"] == "first") == runs * 1000000
        assert all(int(re.search(r"threads (\d+)", interval.summary)[1]) > 30 for interval in (intervals[0], intervals[-1]))


@pytest.mark.slow
def test_with_a_module(guest, loads):
    result = guest.shell(f"cd /tmp; HOME=/tmp {guest.tscript} top --runtime=kmod --total -c '{loads} .'", 1200)
    assert result.returncode == 0, result.stderr
    whole, = read_batch(result.stdout)
    assert files_of(whole, "mover") == MOVED
    assert 20000 <= by_name(whole.tables["Counters"])["toucher"]["page-faults"] <= 20050


def test_the_life_of_descriptors(tmp_path):
    story = Story()
    story.exists(10, "parent", files={1: "/dev/tty", 5: "/etc"})
    story.run(10, 1)
    story.event("syscall_exit_read", ret=9)
    story.call("openat", 3, dfd=5, filename="hosts", flags=os.O_CLOEXEC)
    story.call("openat", -2, dfd=5, filename="missing", flags=0)
    story.call("fcntl", 20, fd=3, cmd=0, arg=20)
    story.call("socket", 4, type=1)
    story.call("close_range", 0, fd=4, max_fd=4, flags=0)
    story.fork(11)
    for tid in 10, 11:
        story.run(tid, 1)
        if tid == 11:
            story.names[11] = "child"
            story.event("sched_process_exec", filename="/bin/child", tid=11, old_tid=11)
        for descriptor, size in (3, 100), (20, 1000), (4, 10000), (3, -9):
            story.call("read", size, fd=descriptor)
        story.call("write", 7, fd=1)
    whole, = batch(story.write(tmp_path / "trace"))
    assert files_of(whole, "parent") == {"/etc/hosts": (1100, 0), "(unknown)": (10009, 0), "/dev/tty": (0, 7)}
    assert files_of(whole, "child") == {"/etc/hosts": (1000, 0), "(unknown)": (10100, 0), "/dev/tty": (0, 7)}


def test_a_file_that_is_opened_again_and_again_is_one_row(tmp_path):
    story = Story()
    story.exists(10, "poller")
    story.run(10, 1)
    for _ in range(33000):
        story.call("open", 3, filename="/proc/stat")
        story.call("read", 2, fd=3)
    whole, = batch(story.write(tmp_path / "trace"))
    assert [(row["NAME"], row["READ"]) for row in whole.tables["I/O"]] == [("poller", 66000), ("/proc/stat", 66000)]


def test_time_is_cut_into_intervals(tmp_path):
    story = Story()
    story.exists(10, "long")
    story.run(10, 2500, faults=5)
    story.idle_until(10 ** 9)
    story.run(10, 250)
    trace = story.write(tmp_path / "trace")
    intervals = read_batch(run("top", trace, env={"TZ": "UTC"}).stdout)
    assert [(interval.span[11:], [row["CPU-MS"] for row in interval.tables["CPU"]]) for interval in intervals] == [
        ("22:13:20.000 +1.000 s", [1000]), ("22:13:21.000 +1.000 s", [1000]), ("22:13:22.000 +1.000 s", [500]),
        ("22:13:23.000 +999997.000 s", []), ("12:00:00.000 +0.250 s", [250])]
    assert [interval.span[-8:] for interval in read_batch(run("top", trace, "-T", 1.5).stdout)] == ["+1.000 s", "+0.500 s"]


def test_a_missing_switch_gives_no_thread_two_cpus(tmp_path):
    def switch(time, cpu, before, after):
        return time, cpu, "sched_switch", {"prev_comm": "a", "prev_tid": before, "next_comm": "a", "next_tid": after}
    trace = write_trace(tmp_path / "trace", [switch(0, 0, 0, 7), switch(500, 1, 0, 7), switch(2000, 1, 7, 0)])
    result = run("top", trace)
    assert result.stderr == "tscript: warning: this trace lacks system calls on files, so it says nothing of I/O\n"
    assert [interval.tables["CPU"][0]["CPU-MS"] for interval in read_batch(result.stdout)] == [510, 1000]


def test_a_board(tmp_path):
    threads = [record(0, "thread_create", 1, tid, 4, named(name, 128)) for tid, name in ((0, "idle"), (5, "worker"))]
    folder = capture(tmp_path, meta0=threads, event0=[
        record(time, "thread_scheduling", tid) for time, tid in ((0, 0), (1000, 5), (4000, 0), (5000, 5))])
    whole, = batch(folder, "-t")
    assert (whole.span, {row["NAME"]: row["CPU-MS"] for row in whole.tables["CPU"]}) == ("0.000 +0.005 s", {"worker": 3, "idle": 2})


def churn(folder, count):
    story = Story()
    story.exists(1, "init", files={0: "/dev/null"})
    for tid in range(2, count + 2):
        story.run(1, 0.25)
        story.fork(tid)
        story.run(tid, 0.25)
        story.call("read", 1, fd=0)
        story.idle_until(story.now + 0.5, state=32)
    return story.write(folder)


def peak_kilobytes(*arguments):
    result = subprocess.run(words("time", "-f", "%M", TSCRIPT, "top", *arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                            check=True, env={**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=0"})
    return int(result.stderr)


def test_memory_does_not_grow_with_the_processes_that_have_been(tmp_path):
    """The reader maps up to 8 MiB of a stream. Keeping as little as 128 bytes of each process would add 6 MB to that."""
    few, many = churn(tmp_path / "few", 20000), churn(tmp_path / "many", 70000)
    assert peak_kilobytes(many) < peak_kilobytes(few) + 4000
    whole, = batch(many, "--total")
    assert "read 70000" in whole.summary and len(whole.tables["CPU"]) < 20000
    assert sum(row["CPU-MS"] for row in whole.tables["CPU"]) == 35000 and "(others)" in by_name(whole.tables["CPU"])


def test_events_that_are_waiting_at_ctrl_c_are_counted(host_bpf):
    work = "echo ready; read go; dd if=/dev/zero of=/dev/null bs=1 count=3000 status=none; echo done; read end"
    with start("top", "--total", "-c", command("sh", "-c", work)) as top:
        assert top.stdout.readline() == "ready\n"
        os.kill(controller_of(top), signal.SIGSTOP)
        print(file=top.stdin, flush=True)
        assert top.stdout.readline() == "done\n"
        os.kill(controller_of(top), signal.SIGINT)
        os.kill(controller_of(top), signal.SIGCONT)
        assert (top.wait(), top.stdin.close(), top.stderr.read()) == (0, None, "")
        whole, = read_batch(top.stdout.read())
    assert files_of(whole, "dd")["/dev/null"] == (0, 3000)


def test_ctrl_c_and_a_closed_pipe_end_it_in_good_order(host_bpf, tmp_path):
    with start("top", "--total", "-c", "cat") as top:
        print("echoed", file=top.stdin, flush=True)
        assert top.stdout.readline() == "echoed\n"
        # The write has returned by the time that another is seen.
        print(file=top.stdin, flush=True)
        assert top.stdout.readline() == "\n"
        top.send_signal(signal.SIGINT)
        assert (top.wait(), top.stdin.close(), top.stderr.read()) == (0, None, "")
        whole, = read_batch(top.stdout.read())
        assert files_of(whole, "cat")[os.readlink(f"/proc/self/fd/{top.stdout.fileno()}")] in [(0, 7), (0, 8)]
    with start("top", "-d", "0.05", "-c", "cat") as top:
        top.stdout.close()
        assert (top.wait(), top.stdin.close(), top.stderr.read()) == (0, None, "")


def test_events_of_programs_are_counted(tmp_path):
    events = read_events(SAMPLE / "ust")
    whole, = batch("--total", "-t", SAMPLE / "ust")
    assert (list(whole.tables), whole.summary) == (["Events"], f"events {len(events)}")
    assert {row["TID"]: row["EVENTS"] for row in whole.tables["Events"]} == collections.Counter(event.context["vtid"] for event in events)
    whole, = read_batch(run("top", "--total", SAMPLE).stdout)
    assert sum(row["EVENTS"] for row in whole.tables["Events"]) == len(events) and whole.tables["CPU"]
    assert "say nothing of CPU time" in run("top", "--view", "cpu", SAMPLE / "ust").stderr
    assert "neither sched_switch nor system calls" in failure("top", write_trace(tmp_path / "other", [(1, 0, "irq", {"number": 1})]))


def test_a_program_that_is_quiet_for_long(tmp_path):
    trace = write_trace(tmp_path / "trace", [(1 + 1000 * second, 0, "web:hit", {"vtid": tid})
                                             for second, tid in [(0, 7), (0.5, 8), (50.5, 7), (50.6, 7)]], ["vtid"])
    (trace / "metadata").write_text((trace / "metadata").read_text().replace('"kernel"', '"ust"'))
    assert {second: {row["PID"]: row["EVENTS"] for row in interval.tables["Events"]}
            for second, interval in enumerate(batch(trace)) if interval.summary != "events 0"} == {0: {7: 1, 8: 1}, 50: {7: 2}}


@pytest.mark.parametrize("arguments, complaint", [
    (["nowhere"], "cannot read the trace 'nowhere'"),
    ([SAMPLE, "-c", "true"], "takes none of -c"),
    ([SAMPLE, "-d", "0"], "-d takes a number of seconds"),
    ([SAMPLE, "-d", "nan"], "-d takes a number of seconds"),
    ([SAMPLE, "-n", "0"], "-n takes a number"),
    ([SAMPLE, "-n", "1", "-T", "1"], "either -n or -T"),
    ([SAMPLE, "--total", "-d", "1"], "neither -d nor -n"),
    ([SAMPLE, "--view", "disk"], "no view 'disk'"),
    ([SAMPLE, "--create-local-session"], "takes no trace"),
    ([SAMPLE, "-r", "here"], "takes none of -c"),
    (["-b", "-c", "true"], "-b is for a recording in progress"),
    (["--runtime=user", "-c", "true"], "needs the runtime bpf or kmod"),
    (["-e", "cycels", "-c", "true"], "no counter 'cycels'"),
])
def test_mistakes(arguments, complaint, tmp_path):
    assert complaint in failure("top", *arguments, env={**os.environ, "HOME": str(tmp_path)})


@needs("root")
def test_an_ordinary_user_can_browse_and_is_told_what_live_needs(public_folder):
    options = {"program": shutil.copy(TSCRIPT, public_folder / "tscript-for-top"), "user": NOBODY, "group": NOBODY,
               "extra_groups": [], "env": {}}
    assert "root" in failure("top", "-c", "/bin/true", **options)
    assert batch(churn(public_folder / "churn", 5), **options)


def test_bytes_that_go_in_batches(host_bpf, build_target):
    whole, = batch("--total", "--view", "io", "-c", build_target("batches", "-static"))
    assert [(row["READ"], row["WRITTEN"]) for row in whole.tables["I/O"] if row["NAME"] == "batches"] == [(543, 543)]


def test_a_file_without_a_name_does_not_take_an_earlier_ones(tmp_path):
    story = Story()
    story.exists(10, "reader")
    story.run(10, 1)
    for descriptor in range(3, 103):
        story.call("openat", descriptor, dfd=-100, filename="" if descriptor > 3 else "named", flags=0)
        story.call("read", 1, fd=descriptor)
    whole, = batch("--total", "--view", "io", story.write(tmp_path / "trace"))
    assert sorted(row["NAME"] for row in whole.tables["I/O"]) == ["(unknown)"] * 99 + ["named", "reader"]
