"""The cost of a hit, beside bpftrace."""
import dataclasses
import os
import pathlib
import re
import sys

from common import HERE, ROUNDS, RUBY, Case, add_up, capture, check_count, judge, measure, program, time_per_hit
from workloads import Workload, run_bpftrace, surviving, trace, untraced, waiting, with_bpftrace, with_tscript

LIBRUBY = "/usr/lib/x86_64-linux-gnu/libruby-3.1.so.3.1.2"
COUNT_BY_INTEGER = ('global n probe process.mark("hit") { n[$arg1] <<< 1 }'
                    'probe end { foreach (k in n) total += @count(n[k]); println("count ", total) }')
RUBY_LOOP_ROUNDS = 31  # Ruby's own time varies by more than tscript adds to it


@dataclasses.dataclass(frozen=True)
class Side:
    script: str
    hits: int  # bpftrace gets fewer, where it would take minutes


def added_time(build: pathlib.Path, title: str, workload: Workload, ours: Side, theirs: Side, counts: str, goal: float,
               rounds: int = ROUNDS) -> bool:
    median = measure(title, "ns", {
        "untraced": lambda: untraced(workload, ours.hits),
        "tscript": lambda: with_tscript(build, ours.script, workload, ours.hits),
        "bpftrace": lambda: with_bpftrace(build, theirs.script, counts, workload, theirs.hits),
    }, rounds)
    return judge((median["tscript"] - median["untraced"]) / (median["bpftrace"] - median["untraced"]), at_most=goal)


def marker(build: pathlib.Path) -> bool:
    loop = program(build, "marker", "loop.c")
    return added_time(build, "C marker, count by integer key: added time per hit", [loop],
                      Side(COUNT_BY_INTEGER, 100_000_000),
                      Side(f"usdt:{loop}:bench:hit {{ @n[arg0] = count(); }}", 1_000_000), r"@n\[\d+\]: (\d+)", 1 / 150)


def instructions(build: pathlib.Path) -> bool:
    """arm64 can only be emulated here, so it is compared by this count, which is the same in every run."""
    hits = 5_000_000

    def added(machine: str) -> float:
        text = capture("env", f"TSCRIPT_BUILD={build}", sys.executable, "-B", HERE.parent / "testsuite/lib/count_instructions.py",
                       machine, HERE / "loop.c", COUNT_BY_INTEGER, hits)
        check_count("tscript", add_up(r"count (\d+)", text), hits)
        without, traced = map(int, re.findall(r"took (\d+)", text))
        return (traced - without) / hits

    count = measure("C marker, count by integer key: instructions added per hit", "", {
        "x86-64": lambda: added("x86_64"), "arm64": lambda: added("arm64")}, rounds=1)
    return judge(count["arm64"] / count["x86-64"], at_most=1.3)


def strings(build: pathlib.Path) -> bool:
    loop = program(build, "strings", "loop.c", "-DSTRINGS")
    return added_time(build, "C marker, count by two string keys: added time per hit", [loop],
                      Side('global n probe process.mark("hit") { n[user_string($arg1), user_string($arg2)] <<< 1 }'
                           'probe end { foreach ([a, b] in n) total += @count(n[a, b]); println("count ", total) }', 30_000_000),
                      Side(f"usdt:{loop}:bench:hit {{ @n[str(arg0), str(arg1)] = count(); }}", 1_000_000),
                      r"@n\[\w+, \w+\]: (\d+)", 1 / 50)


def function(build: pathlib.Path) -> bool:
    loop = program(build, "calls", "loop.c", "-g", "-DCALLS")
    return added_time(build, "Function entry and return, timed into a histogram: added time per call", [loop],
                      Side('global took probe process.function("work").return {'
                           "took <<< gettimeofday_ns() - @entry(gettimeofday_ns()) }"
                           'probe end { println("count ", @count(took)); if (@count(took)) print(@hist_log(took)) }', 10_000_000),
                      Side(f"uprobe:{loop}:work {{ @start[tid] = nsecs; }} uretprobe:{loop}:work /@start[tid]/ {{"
                           "@took = hist(nsecs - @start[tid]); delete(@start[tid]); }", 500_000), r"[)\]] +(\d+) \|", 1 / 30)


def syscall(build: pathlib.Path) -> bool:
    """bpftrace's cost depends on the CPU: on the first, where it opens its perf event, each hit is dearer. Both must meet the goal."""
    loop = program(build, "write", "loop.c", "-DWRITE")
    ours = Side('global n probe kernel.trace("sys_enter") { if ($id == 1 && pid() == target()) n[execname()] <<< 1 }'
                'probe end { println("count ", @count(n["bench-write"])) }', 500_000)
    theirs = Side("tracepoint:syscalls:sys_enter_write /pid == PID/ { @n[comm] = count(); }", 500_000)
    cpus = os.sched_getaffinity(0)
    return all([added_time(build, f"write() on CPU {cpu}, count by command name, on bpf: added time per call", ["taskset", "-c", cpu, loop],
                           ours, theirs, r"@n\[bench-write\]: (\d+)", 0.4, rounds=15) for cpu in sorted({min(cpus), max(cpus)})])


def with_semaphore(workload: Workload, hits: int) -> float:
    """Ruby prepares the marker's arguments, and nothing is attached to it."""
    note = re.search(r"Name: cmethod__entry\n.*Semaphore: (\w+)", capture("readelf", "-n", LIBRUBY))
    assert note
    with waiting(workload, hits) as (pid, run):
        lowest = next(line for line in pathlib.Path(f"/proc/{pid}/maps").read_text().splitlines() if line.endswith(LIBRUBY))
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            memory.seek(int(lowest.split("-")[0], 16) + int(note[1], 16))
            memory.write(b"\1")
        return run()


def ruby(build: pathlib.Path) -> bool:
    workload, hits = [RUBY, HERE / "loop.rb"], 2_000_000
    ours = ("global n probe ruby.cmethod.entry { n[classname, methodname] <<< 1 }"
            'probe end { println("count ", @count(n["Integer", "to_s"])) }')
    theirs = f"usdt:{LIBRUBY}:ruby:cmethod__entry {{ @n[str(arg0), str(arg1)] = count(); }}"
    median = measure("Ruby loop, count by class and method: whole time per call", "ns", {
        "untraced": lambda: untraced(workload, hits),
        "semaphore": lambda: surviving(lambda: with_semaphore(workload, hits)),
        "tscript": lambda: with_tscript(build, ours, workload, hits),
        "bpftrace": lambda: with_bpftrace(build, theirs, r"@n\[Integer, to_s\]: (\d+)", workload, hits // 10),
    }, RUBY_LOOP_ROUNDS)
    return judge(median["tscript"] / median["semaphore"], at_most=1.2)


def printf(build: pathlib.Path) -> bool:
    """tscript makes the workload wait for the file, so its rate is that of the lines. bpftrace's is that of its hits,
    though it may lose their lines."""
    loop = program(build, "marker", "loop.c")
    lines = build / "bench-lines.txt"
    lost: list[float] = []

    def ours(hits: int = 16_000_000) -> float:
        text = trace(build, r'probe process.mark("hit") { printf("%s hit %d\n", execname(), $arg1) }', [loop], hits, "-o", lines)
        cycle = "".join(f"bench-marker hit {key}\n" for key in range(16)).encode()
        check_count("tscript", lines.read_bytes().count(cycle) * 16, hits)
        lines.unlink()
        return 1000 / time_per_hit(text, hits)

    def theirs(hits: int = 1_000_000) -> float:
        took, report = run_bpftrace(build, f'usdt:{loop}:bench:hit {{ printf("%s hit %d\\n", comm, arg0); }}', [loop], hits)
        lost.append(1 - report.count("bench-marker hit") / hits)
        return 1000 / took

    median = measure("printf per hit, to a file", "million a second", {"tscript": ours, "bpftrace": theirs})
    print(f"  (bpftrace lost {min(lost):.0%} to {max(lost):.0%} of its lines, and tscript none)")
    return judge(median["tscript"] / median["bpftrace"], at_least=10)


CASES: dict[str, Case] = {case.__name__: case for case in (marker, instructions, strings, function, ruby, printf, syscall)}
