"""What a profile costs its target, and in all."""
import pathlib
import re
import resource
import statistics
import subprocess

from cases_adapters import conda_forge
from common import HERE, LIMIT, Case, capture, check_count, judge, measure, program, show, time_per_hit, words

SECONDS = 10
RATE = 100


def children_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def python_profile(build: pathlib.Path) -> bool:
    """Each profiler attaches to a running target, so its own CPU time is that of its processes. To that comes what the target lost."""
    python, spy = conda_forge(build, "python", "3.13"), conda_forge(build, "py-spy", "0.4")
    stacks = build / "bench-stacks.folded"
    ways: dict[str, list[object]] = {
        "untraced": [],
        "tscript": [build / "tscript", "profile", "--native", "-F", RATE, "-T", SECONDS, "-n", 0, "-o", stacks, "-x"],
        "py-spy": [spy, "record", "--native", "-r", RATE, "-d", SECONDS, "-f", "raw", "-o", stacks, "-p"]}

    def take(name: str) -> tuple[float, float]:
        with subprocess.Popen(words(python, HERE / "profiled.py", SECONDS + 2), stdout=subprocess.PIPE, text=True) as target:
            capture("sleep", 0.3)
            before = children_time()
            if ways[name]:
                subprocess.run(words(*LIMIT, *ways[name], target.pid), stdout=subprocess.DEVNULL, check=True)
                found = sum(int(line.split()[-1]) for line in stacks.read_text().splitlines() if "spin" in line)
                check_count(name, found, int(0.85 * RATE * SECONDS), spare=int(0.25 * RATE * SECONDS))
            own = children_time() - before
            lost = float(re.findall(r"lost (\S+)", target.communicate()[0])[0]) * (SECONDS + 2)
        return lost, own

    print(f"Python 3.13, 30 frames deep, profiled at {RATE} Hz for {SECONDS} s: the time that it loses, and the profiler's CPU time", flush=True)
    turns = [{name: take(name) for name in ways} for _ in range(3)]
    lost = {name: show(name, [turn[name][0] * 1000 for turn in turns], "ms lost") for name in ways}
    own = {name: show(name, [turn[name][1] * 1000 for turn in turns], "ms own ") for name in ways if ways[name]}
    added = statistics.median(turn["tscript"][0] - turn["untraced"][0] for turn in turns)
    return all([judge(100 * max(added, 0) / SECONDS, at_most=1, name="target, %"),
                judge((own["tscript"] + max(lost["tscript"] - lost["untraced"], 0)) / own["py-spy"], at_most=1, name="CPU")])


def allocations(build: pathlib.Path) -> bool:
    turns = 5_000_000
    target = program(build, "allocating", "allocating.c")

    def profiled() -> float:
        text = capture(build / "tscript", "profile", "--alloc", "-c", f"{target} {turns}")
        check_count("tscript", int(float(re.findall(r"([\d.]+) GiB allocated", text)[0]) * 2**30 / 527.5), int(0.9 * turns), spare=turns // 5)
        return time_per_hit(text, turns)

    median = measure("A malloc() and a free(), under profile --alloc", "ns",
                     {"untraced": lambda: time_per_hit(capture(target, turns), turns), "tscript": profiled}, 31)
    return judge(median["tscript"] / median["untraced"], at_most=1.1)


CASES: dict[str, Case] = {"python-profile": python_profile, "alloc": allocations}
