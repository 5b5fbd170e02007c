"""What a profile costs its target, and in all."""
import contextlib
import os
import pathlib
import re
import shlex
import statistics
import subprocess

from cases_adapters import conda_forge
from common import HERE, LIMIT, Case, capture, check_count, children_time, judge, measure, program, show, time_per_hit, words

SECONDS = 10
RATE = 100


def python_profile(build: pathlib.Path) -> bool:
    """Each profiler attaches to a running target, so its own CPU time is that of its processes. To tscript's comes what the target lost."""
    python, spy = conda_forge(build, "python", "3.13"), conda_forge(build, "py-spy", "0.4")
    stacks = build / "bench-stacks.folded"
    tscript = words(build / "tscript", "profile", "-F", RATE, "-T", SECONDS, "-n", 0, "-o", stacks, "-x")
    py_spy = words(spy, "record", "--native", "-r", RATE, "-d", SECONDS, "-f", "raw", "-o", stacks, "-p")

    def take(profiler: list[str], *paired: str) -> tuple[float, float]:
        """The share of its time that the target lost, and the profiler's milliseconds."""
        with subprocess.Popen(words(python, HERE / "profiled.py", SECONDS + 2, *paired), stdout=subprocess.PIPE, text=True) as target:
            assert target.stdout
            pid, before = target.stdout.readline().strip(), children_time()
            subprocess.run([*LIMIT, *profiler, pid], stdout=subprocess.DEVNULL, check=True)
            own = children_time() - before
            due = RATE * SECONDS // (2 if paired else 1)
            found = sum(int(line.split()[-1]) for line in stacks.read_text().splitlines() if "spin" in line)
            check_count(profiler[0], found, int(0.85 * due), spare=due // 4)
            return float(target.communicate()[0]), own * 1000

    title = f"Python 3.13, 30 frames deep, profiled at {RATE} Hz"
    lost = measure(f"{title}: the time that it loses, in each second", "ms",
                   {"tscript": lambda: take(tscript, "paired")[0] * 1000}, 3)["tscript"]
    is_light = judge(lost / 10, at_most=1, name="per cent")
    median = measure(f"{title}: CPU time in {SECONDS} s, with native frames", "ms", {
        "tscript": lambda: take([*tscript[:-1], "--native", "-x"])[1] + lost * SECONDS, "py-spy": lambda: take(py_spy)[1]}, 3)
    return judge(median["tscript"] / median["py-spy"], at_most=1) and is_light


def native_profile(build: pathlib.Path) -> bool:
    """Three copies of a program take turns on one CPU: one untraced, and one under each profiler. It has frame pointers, which perf is
    fastest with. A copy's loss is taken from the median of its differences from the untraced one."""
    rate, turns, turn_milliseconds = 997, 100, 30
    target = [program(build, "sampled", "sampled.c", "-fno-omit-frame-pointer"), turn_milliseconds, max(os.sched_getaffinity(0))]
    stacks, samples = build / "bench-stacks.folded", build / "bench-perf.data"
    commands = {"untraced": target,
                "tscript": [build / "tscript", "profile", "-F", rate, "-n", 0, "-o", stacks, "-c", shlex.join(words(*target))],
                "perf": ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", rate, "-g", "-o", samples, "--", *target]}

    def turn(process: "subprocess.Popen[str]") -> float:
        assert process.stdin and process.stdout
        process.stdin.write("\n")
        process.stdin.flush()
        return float(process.stdout.readline())

    print(f"A C program, 21 frames deep, profiled at {rate} Hz: the time that it loses, in each second", flush=True)
    with contextlib.ExitStack() as stack:
        running = [stack.enter_context(subprocess.Popen(words(*LIMIT, *command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
                   for command in commands.values()]
        rounds = [[turn(process) for process in running] for _ in range(turns)]
        for process in running:
            process.communicate()
    script = capture("perf", "script", "-F", "ip,sym", "-i", samples)
    found = {"tscript": sum(int(line.split()[-1]) for line in stacks.read_text().splitlines() if line.count("descend") >= 15),
             "perf": sum(sample.count("descend") >= 15 for sample in script.split("\n\n"))}
    lost = {}
    for column, name in enumerate(found, 1):
        due = int(rate * turn_milliseconds / 1000 * sum(1 - shares[column] for shares in rounds))
        check_count(name, found[name], int(0.85 * due), spare=due // 4)
        lost[name] = show(name, [(shares[column] - shares[0]) * 1000 for shares in rounds], "ms")
    return judge(lost["tscript"] / lost["perf"], at_most=1)


def allocations(build: pathlib.Path) -> bool:
    turns = 5_000_000
    target = program(build, "allocating", "allocating.c")

    def profiled() -> float:
        text = capture(build / "tscript", "profile", "--alloc", "-c", f"{target} {turns}")
        check_count("tscript", int(float(re.findall(r"([\d.]+) GiB allocated", text)[0]) * 2**30 / 527.5), int(0.9 * turns),
                    spare=turns // 5)
        return time_per_hit(text, turns)

    print("A malloc() and a free(), under profile --alloc", flush=True)
    pairs = [(time_per_hit(capture(target, turns), turns), profiled()) for _ in range(101)]
    for name, figures in zip(["untraced", "tscript"], zip(*pairs)):
        show(name, figures, "ns")
    return judge(statistics.median(after / before for before, after in pairs), at_most=1.1)


CASES: dict[str, Case] = {"profile": native_profile, "python-profile": python_profile, "alloc": allocations}
