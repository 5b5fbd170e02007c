"""The cost of a hit, beside bpftrace.

Its scripts are written for speed: count() has a value for each CPU, a map's element is overwritten and never deleted, and system calls
come from the raw tracepoint. A marker has no path: with one and -p, bpftrace 0.27 attaches to it twice."""
import dataclasses
import os
import pathlib
import re
import sys
from collections.abc import Callable

from common import HERE, ROUNDS, RUBY, Case, add_up, capture, check_count, judge, measure, program, time_per_hit
from workloads import Workload, run_bpftrace, surviving, trace, untraced, waiting, with_bpftrace, with_tscript

LIBRUBY = "/usr/lib/x86_64-linux-gnu/libruby-3.1.so.3.1.2"
COUNT_BY_INTEGER = ('global n probe process.mark("hit") { n[$arg1] <<< 1 }'
                    'probe end { foreach (k in n) total += @count(n[k]); println("count ", total) }')
PEER_COUNT_BY_INTEGER = "usdt::bench:hit { @n[arg0] = count(); }"
# With x86-64's numbers
PEER_WRITE = "rawtracepoint:sys_enter /arg1 == 1 && pid == PID/"
PEER_PWRITE = "rawtracepoint:sys_enter /arg1 == 18 && pid == PID/"
HITS_FOR_A_WRITE = 1001  # in the workload QUERIES
RUBY_LOOP_ROUNDS = 31  # Ruby's own time varies by more than tscript adds to it


@dataclasses.dataclass(frozen=True)
class Side:
    script: str
    hits: int  # bpftrace gets fewer, where it would take minutes
    options: tuple[str, ...] = ()


def added_share(median: dict[str, float]) -> float:
    return (median["tscript"] - median["untraced"]) / (median["bpftrace"] - median["untraced"])


def ways_of(build: pathlib.Path, workload: Workload, ours: Side, theirs: Side, counts: str) -> dict[str, Callable[[], float]]:
    return {"untraced": lambda: untraced(workload, ours.hits),
            "tscript": lambda: with_tscript(build, ours.script, workload, ours.hits, *ours.options),
            "bpftrace": lambda: with_bpftrace(build, theirs.script, counts, workload, theirs.hits)}


def added_time(build: pathlib.Path, title: str, workload: Workload, ours: Side, theirs: Side, counts: str, goal: float,
               rounds: int = ROUNDS) -> bool:
    return judge(added_share(measure(title, "ns", ways_of(build, workload, ours, theirs, counts), rounds)), at_most=goal)


def marker(build: pathlib.Path) -> bool:
    loop = program(build, "marker", "loop.c")
    share = added_share(measure("C marker, count by integer key: added time per hit", "ns", ways_of(
        build, [loop], Side(COUNT_BY_INTEGER, 100_000_000), Side(PEER_COUNT_BY_INTEGER, 1_000_000),
        r"@n\[\d+\]: (\d+)")))
    return all([judge(share, at_most=1 / 150), judge(share, at_most=1 / 200, name="")])


def in_two_places(build: pathlib.Path, title: str, ours: str, theirs: str, check: Callable[[str, str, int], None], goal: float) -> bool:
    """Both scripts print as bpftrace does, and check() gets the tracer's name, that text and the number of writes."""
    loop = program(build, "queries", "loop.c", "-DQUERIES")
    many, few = 20_000, 400

    def with_ours(writes: int) -> float:
        text = trace(build, ours, [loop], writes * HITS_FOR_A_WRITE)
        check("tscript", text, writes)
        return time_per_hit(text, writes * HITS_FOR_A_WRITE)

    # If the marker has become a uprobe, that many would take minutes.
    our_writes = many if with_ours(few) < 200 else few

    def with_theirs() -> float:
        took, report = run_bpftrace(build, theirs, [loop], few * HITS_FOR_A_WRITE)
        check("bpftrace", report, few)
        return took

    return judge(added_share(measure(f"{title}: added time per hit", "ns", {
        "untraced": lambda: untraced([loop], many * HITS_FOR_A_WRITE), "tscript": lambda: with_ours(our_writes),
        "bpftrace": with_theirs})), at_most=goal)


def marker_with_kernel(build: pathlib.Path) -> bool:
    def check(tracer: str, text: str, writes: int) -> None:
        check_count(tracer, add_up(r"@n\[\d+\]: (\d+)", text), writes * HITS_FOR_A_WRITE)
        check_count(tracer, add_up(r"@writes: (\d+)", text), writes)

    ours = r"""global n, writes probe process.mark("hit") { n[$arg1] <<< 1 } probe syscall.pwrite { if (pid() == target()) writes++ }
               probe end { foreach (k in n) printf("@n[%d]: %d\n", k, @count(n[k])); println("@writes: ", writes) }"""
    theirs = f"{PEER_COUNT_BY_INTEGER} {PEER_PWRITE} {{ @writes = count(); }}"
    return in_two_places(build, "C marker, count by integer key, in a script with a system call's probe", ours, theirs, check, 1 / 100)


def marker_for_kernel(build: pathlib.Path) -> bool:
    def check(tracer: str, text: str, writes: int) -> None:
        for verb in "SELECT", "UPDATE", "INSERT", "COMMIT":
            check_count(tracer, add_up(rf"@writes\[{verb}.*\]: (\d+)", text), writes // 4)

    ours = r"""global query, writes probe process.mark("hit") { query[tid()] = user_string($arg2) }
               probe syscall.pwrite { if (pid() == target()) writes[query[tid()]]++ }
               probe end { foreach (n = [text] in writes) printf("@writes[%s]: %d\n", text, n) }"""
    theirs = f"usdt::bench:hit {{ @query[tid] = str(arg1, 64); }} {PEER_PWRITE} {{ @writes[@query[tid]] = count(); }}"
    return in_two_places(build, "C marker that sets query[tid()], which a system call's probe reads", ours, theirs, check, 1 / 25)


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
                      Side("usdt::bench:hit { @n[str(arg0, 16), str(arg1, 16)] = count(); }", 1_000_000),
                      r"@n\[\w+, \w+\]: (\d+)", 1 / 50)


def timed_function(build: pathlib.Path, first: str, runtime: str, our_hits: int, their_hits: int, goal: float) -> bool:
    """`first` is the function's first instruction. The kernel emulates a push at a uprobe, and has to step through a mov."""
    loop = program(build, f"calls-{first}", "loop.c", "-g", "-fcf-protection=none", "-DCALLS", *["-DPUSH"] * (first == "push"))
    if not re.search(rf"<work>:\n\s*\w+:\s+{first} ", capture("objdump", "--disassemble=work", "--no-show-raw-insn", loop)):
        sys.exit(f"work() in {loop} does not start with {first}")
    ours = ('global took probe process.function("work").return { took <<< gettimeofday_ns() - @entry(gettimeofday_ns()) }'
            'probe end { println("count ", @count(took)); if (@count(took)) print(@hist_log(took)) }')
    theirs = f"uprobe:{loop}:work {{ @start[tid] = nsecs; }} uretprobe:{loop}:work {{ @took = hist(nsecs - @start[tid]); }}"
    return added_time(build, f"Entry and return of a function that starts with {first}, timed, on {runtime}: added time per call", [loop],
                      Side(ours, our_hits, (f"--runtime={runtime}",)), Side(theirs, their_hits), r"[)\]] +(\d+) \|", goal)


def stack(build: pathlib.Path) -> bool:
    """The program has no frame pointers. Only hits whose stack is whole are counted."""
    loop = program(build, "deep", "loop.c", "-DDEEP")
    hits, frames = 50_000, 21
    ours = f"""global n probe process.mark("hit") {{ n[ubacktrace()] <<< 1 }}
               probe end {{ foreach (stack in n) {{
                   frames = 0; for (word = tokenize(stack, " "); word != ""; word = tokenize("", " ")) frames++
                   if (frames == {frames}) println("count ", @count(n[stack])) }} }}"""
    theirs = f"usdt::bench:hit {{ @n[dw_ustack(raw, {frames + 3})] = count(); }}"
    return added_time(build, f"A stack of {frames} frames as a key, on bpf: added time per hit", [loop],
                      Side(ours, hits, ("--runtime=bpf",)), Side(theirs, hits), rf"@n\[\n(?: *\w+\n){{{frames}}}\]: (\d+)", 0.7)


def writes(build: pathlib.Path, probe: str, theirs: str) -> tuple[pathlib.Path, Side, Side, str]:
    return (program(build, "write", "loop.c", "-DWRITE"),
            Side(f'global n probe {probe} n[execname()] <<< 1 }} probe end {{ println("count ", @count(n["bench-write"])) }}', 500_000),
            Side(f"{theirs} {{ @n[comm] = count(); }}", 500_000), r"@n\[bench-write\]: (\d+)")


def syscall(build: pathlib.Path) -> bool:
    """The goal is set beside bpftrace's event for the one call, which is dearer on the first CPU, where it is opened. Both must meet it."""
    loop, ours, theirs, counts = writes(build, 'kernel.trace("sys_enter") { if ($id == 1 && pid() == target())',
                                        "tracepoint:syscalls:sys_enter_write /pid == PID/")
    cpus = os.sched_getaffinity(0)
    return all([added_time(build, f"write() on CPU {cpu}, count by command name, on bpf: added time per call", ["taskset", "-c", cpu, loop],
                           ours, theirs, counts, 0.4, rounds=15) for cpu in sorted({min(cpus), max(cpus)})])


def syscall_write(build: pathlib.Path) -> bool:
    loop, ours, theirs, counts = writes(build, "syscall.write { if (pid() == target())", PEER_WRITE)
    return added_time(build, "syscall.write, count by command name, beside the raw tracepoint: added time per call",
                      ["taskset", "-c", max(os.sched_getaffinity(0)), loop], ours, theirs, counts, 0.7, rounds=11)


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
    theirs = "usdt::ruby:cmethod__entry { @n[str(arg0, 32), str(arg1, 32)] = count(); }"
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
        took, report = run_bpftrace(build, r'usdt::bench:hit { printf("%s hit %d\n", comm, arg0); }', [loop], hits)
        lost.append(1 - report.count("bench-marker hit") / hits)
        return 1000 / took

    median = measure("printf per hit, to a file", "million a second", {"tscript": ours, "bpftrace": theirs})
    print(f"  (bpftrace lost {min(lost):.0%} to {max(lost):.0%} of its lines, and tscript none)")
    return judge(median["tscript"] / median["bpftrace"], at_least=10)


CASES: dict[str, Case] = {
    "marker": marker, "marker-kernel": marker_with_kernel, "marker-query": marker_for_kernel, "instructions": instructions,
    "strings": strings,
    "function": lambda build: timed_function(build, "mov", "user", 10_000_000, 100_000, 1 / 30),
    "function-push": lambda build: timed_function(build, "push", "user", 5_000_000, 200_000, 1 / 40),
    "function-bpf": lambda build: timed_function(build, "push", "bpf", 200_000, 200_000, 1),
    "stack": stack, "ruby": ruby, "printf": printf, "syscall": syscall, "syscall-write": syscall_write,
}
