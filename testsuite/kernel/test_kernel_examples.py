"""Each script in examples/kernel, on a workload whose numbers are known."""
import os
import re

import pytest

from harness import ROOT, output, run
from machines import by_machine
from needs import needs
from workloads import row, rows

SHELF = ROOT / "examples" / "kernel"
UNLINK = by_machine(x86_64="unlink", arm64="unlinkat")


@pytest.fixture
def example(request, observe):
    """Runs the example that the test is named after."""
    name = request.node.originalname.removeprefix("test_").replace("_", "-")
    return lambda *kinds: observe((SHELF / f"{name}.tp").read_text(), *kinds)


def histogram_total(text):
    return sum(map(int, re.findall(r"\|[@ ]* (\d+)$", text, re.M)))


def test_the_index_and_the_tests_cover_the_shelf():
    index = dict(re.findall(r"^\| \[(.*?)\]\(\1\) \| (.*) \|$", (SHELF / "README.md").read_text(), re.M))
    assert index == {path.name: re.match(r"# (.*?\?)", path.read_text())[1] for path in SHELF.glob("*.tp")}
    assert all("test_" + name.removesuffix(".tp").replace("-", "_") in globals() for name in index)


def test_syscalls(example):
    assert rows(example("calls"))[1:4] == [[500, "workload", "getppid"], [70, "workload", "close"], [20, "workload", "nanosleep"]]


def test_syscall_times(example):
    text = example("calls")
    _, count, total, longest = row(text, "nanosleep")
    assert count == 20 and total >= 100000 and total / 20 <= longest <= total - 19 * 5000
    assert row(text, "getppid")[1] == 500


def test_syscall_errors(example):
    assert sorted(rows(example("calls", "files"))[1:]) == [
        [1, "workload", "openat", "ENOTDIR"], [1, "workload", UNLINK, "ENOENT"], [3, "workload", "openat", "ENOENT"],
        [70, "workload", "close", "EBADF"]]


@needs("native-guest")
def test_strace(example, workload, tmp_path):
    def marked(text):
        lines = [re.sub(r" += ", " = ", re.sub(r"(= -1 \w+) \(.*", r"\1", line)) for line in text.splitlines()]
        first, last = [number for number, line in enumerate(lines) if line.startswith("sched_yield")]
        return lines[first:last], lines[-1]

    output("-qq", "-o", tmp_path / "log", workload, "variety", program="strace")
    expected = marked((tmp_path / "log").read_text())
    assert len({line.split("(")[0] for line in expected[0]}) >= 30
    assert marked(example("variety")) == expected


def test_failed_opens(example):
    assert [words[2:] for words in rows(example("files"))] == [["ENOENT", "/absent"]] * 3 + [["ENOTDIR", "data/below"]]


def test_deleted_files(example):
    file, folder = rows(example("files"))
    assert re.fullmatch(r"/tmp/workload-\w{6}", folder[3]) and file == ["workload", folder[1], os.getuid(), folder[3] + "/data"]


def test_file_io(example):
    writes, reads = rows(example("files"))[1:3]
    assert (writes[:3], reads[:3]) == ([409600, "W", "workload"], [204800, "R", "workload"])
    assert writes[3] == reads[3] and re.fullmatch(r"/tmp/workload-\w{6}/data", reads[3])


def test_a_servers_workers_count_too(host_bpf, workload):
    table = rows(output(SHELF / "syscalls.tp", "-c", f"{workload} calls & {workload} calls; wait"))
    assert table[1:3] == [[1000, "workload", "getppid"], [140, "workload", "close"]]
    assert not [path.name for path in SHELF.glob("*.tp") if re.search(r"!= target\(\)|_pid == target\(\)", path.read_text())]


def test_block_io(example, disk):
    assert rows(example("disk", disk[0]))[1:] == [["workload", disk[1], "R", 25, 25 * 4096]]


def test_block_latency(example, disk):
    text = example("disk", disk[0])
    assert text.startswith(f"{disk[1]} R: 25 completed") and histogram_total(text) == 25


def test_new_processes(example):
    first, *children = rows(example("processes"))
    assert [words[1:] for words in children] == [[first[0], "workload", '"/proc/self/exe"', '["/proc/self/exe",', '"status"]']] * 3


def test_exits(example):
    exits = rows(example("processes"))
    assert [[words[0], *words[4:]] for words in exits] == [["exe", "status", 7]] * 3 + [["workload", "SIGKILL"], ["workload", "status", 0]]
    assert 50 <= exits[3][2] <= exits[4][2]


def test_signals(example):
    text = example("signals", "processes")
    assert len(re.findall(r"^(workload\(\d+\)) sent SIGUSR1 to \1$", text, re.M)) == 5
    (sender, victim), = re.findall(r"^workload\((\d+)\) sent SIGKILL to workload\((\d+)\)$", text, re.M)
    assert sender != victim and len(re.findall(rf"^exe\(\d+\) sent SIGCHLD to workload\({sender}\)$", text, re.M)) == 3


def test_run_queue_latency(example):
    """Starting the command wakes it too, and so does each of its reads from the guest's shared folder."""
    text = example("naps")
    waits = int(re.search(r"^(\d+) waits", text, re.M)[1])
    assert 0 < row(text, "sleeps")[1] <= waits == histogram_total(text)


def test_off_cpu(observe, request):
    """A nap can be over before the thread has left its CPU, so the kernel says how many were sleeps. Some hosts' kernels now and then
    do not report a switch to a thread, which shows when that leaves its CPU twice in a row."""
    text = observe((SHELF / "off-cpu.tp").read_text() + """global is_off, unreported
        probe scheduler.ctxswitch { if (prev_pid != target() && next_pid != target()) next
            if (prev_pid == target()) unreported += is_off++ > 0; if (next_pid == target()) is_off = 0 }
        probe end { println("unreported ", unreported) }""", "naps")
    _, unreported = row(text, "unreported")
    assert not unreported or "host" in request.node.name
    stacks = re.findall(r"workload slept (\d+) times, for (\d+) ms, in\n((?: .*\n)+)", text)
    (count, milliseconds, stack), = [found for found in stacks if "nanosleep+" in found[2]]
    _, sleeps, _, elapsed = row(text, "sleeps")
    assert sleeps - unreported <= int(count) <= sleeps
    assert 3 * int(count) <= int(milliseconds) <= elapsed and "schedule+" in stack.splitlines()[0]


def test_futex_contention(example):
    text = example("futexes")
    _, _, lock, waits, milliseconds = row(text, "workload")
    assert (lock, waits) == (row(text, "lock")[1], 12) and milliseconds >= 60


def test_kernel_profile(example):
    """A virtual CPU that is kept waiting misses ticks while its clock runs on. So the workload goes by a sampler of its own at the
    same rate, which misses them too. Only tscript's sees it start, and the two differ by up to a tick in each time slice."""
    text = example("busy")
    _, due, _, start_up = row(text, "samples")
    table = [words for words in rows(text) if isinstance(words[0], int)]
    assert 0.9 * due <= sum(words[0] for words in table) <= 1.1 * due + start_up * 0.499, text
    assert sum(words[0] for words in table if re.search("chacha|random|copy|rep_movs", words[2])) >= 0.7 * due, text


def test_soft_interrupts(observe_received, request):
    """The kernel's count is of the whole machine, which only in the guest is what the script sees."""
    text, skipped = observe_received((SHELF / "soft-interrupts.tp").read_text(), "receptions", "udp", "receptions")
    before, after = [words[1] for words in rows(text) if words[0] == "receptions"]
    if "guest" in request.node.name:
        assert after - before - skipped <= row(text, "NET_RX")[1] <= after - before
    else:
        assert row(text, "NET_RX")[1] >= 64


def test_page_faults(example):
    count, *what = rows(example("faults"))[1]
    assert what == ["workload", "heap", "write"] and 300 <= count <= 305


def test_kernel_allocations(example):
    """Each pipe has a header and an array of buffers."""
    callers = [words for words in rows(example("pipes"))[1:] if words[2].startswith("alloc_pipe_info+")]
    assert [words[0] for words in callers] == [200, 200] and all(words[1] % 200 == 0 for words in callers)


def test_tcp_connections(example):
    text = example("tcp")
    _, accepting, refusing = row(text, "ports")
    assert [words[2:] for words in rows(text) if words[0] == "workload"] == (
        [["127.0.0.1", "port", accepting, "connected"]] * 3 + [["127.0.0.1", "port", refusing, "failed"]])


def test_tcp_traffic(example):
    text = example("tcp")
    client, *servers = [words[1:] for words in rows(text) if words[0] == "workload"]
    assert client == [3000, 30, "127.0.0.1", "port", row(text, "ports")[1]]
    assert [words[:2] for words in servers] == [[10, 1000]] * 3


def test_packets(example):
    """With its three headers, each has 1,024 bytes."""
    assert row(example("udp"), "workload") == ["workload", "lo", 64, 64 * 1024]


def test_dropped_packets(observe_received):
    text, _ = observe_received((SHELF / "dropped-packets.tp").read_text(), "drops")
    (count, _, place), = [words for words in rows(text) if words[1] == "NO_SOCKET"]
    assert count == 17 and "udp" in place


def test_strace_needs_a_target(host_bpf):
    assert "give a command with -c" in run(SHELF / "strace.tp").stderr
