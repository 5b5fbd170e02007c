"""Running commands, checking their counts, and reporting medians, spread and ratios."""
import pathlib
import re
import resource
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

HERE = pathlib.Path(__file__).resolve().parent
ROUNDS = 5
MOST_SECONDS = 300
LIMIT = ["timeout", "--foreground", "-s", "KILL", str(MOST_SECONDS)]
RUBY = "/usr/bin/ruby"
UNCACHED = ["env", "TSCRIPT_CACHE="]

Case = Callable[[pathlib.Path], bool]  # given the build folder, it measures, prints, and says whether its goal is met


class WorkloadFailed(Exception):
    """The workload crashed, as Ruby 3.1.2 sometimes does with its markers on and no repair."""


def words(*parts: object) -> list[str]:
    return [str(part) for part in parts]


def capture(*command: object) -> str:
    return subprocess.run(words(*LIMIT, *command), input="\n", stdout=subprocess.PIPE, text=True, check=True).stdout


def children_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Timed(NamedTuple):
    """A whole command. The times are in milliseconds, and the CPU's includes the command's children."""
    text: str
    elapsed: float
    cpu: float


def timed(*command: object, prints: str = "") -> Timed:
    """Its output must match a pattern. `timeout` around it would add to the time."""
    before, start = children_time(), time.perf_counter()
    with subprocess.Popen(words(*command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        limit = threading.Timer(MOST_SECONDS, process.kill)
        limit.start()
        text = process.communicate("\n")[0]
        took = time.perf_counter() - start
        limit.cancel()
    if process.returncode or not re.search(prints, text):
        sys.exit(f"{' '.join(words(*command))} failed, or did not print {prints}:\n{text}")
    return Timed(text, took * 1000, (children_time() - before) * 1000)


def milliseconds(*command: object, prints: str = "") -> float:
    return timed(*command, prints=prints).elapsed


def peak_bytes(build: pathlib.Path, *command: object) -> int:
    """The most memory that one process of the command had resident."""
    capture("/usr/bin/time", "-f", "%M", "-o", build / "bench-peak", *command)
    return int((build / "bench-peak").read_text()) * 1024


def program(build: pathlib.Path, name: str, source: str, *flags: object) -> pathlib.Path:
    path = build / f"bench-{name}"
    subprocess.run(words("gcc", "-O2", "-D_GNU_SOURCE", "-o", path, HERE / source, *flags), check=True)
    return path


def time_per_hit(text: str, hits: int) -> float:
    found = re.search(r"took (\d+)", text)
    if not found:
        raise WorkloadFailed(text)
    return int(found[1]) / hits


def add_up(pattern: str, text: str) -> int:
    return sum(int(number) for number in re.findall(pattern, text))


def check_count(tracer: str, counted: int, hits: int, spare: int = 0) -> None:
    if not hits <= counted <= hits + spare:
        sys.exit(f"{tracer} counted {counted} hits of {hits}")


def show(name: str, figures: Sequence[float], unit: str) -> float:
    median = statistics.median(figures)
    print(f"  {name:11}{median:9.1f} {unit}   ({min(figures):.1f} to {max(figures):.1f})")
    return median


def measure(title: str, unit: str, ways: Mapping[str, Callable[[], float]], rounds: int = ROUNDS) -> dict[str, float]:
    """The ways take turns, so that a change in the machine's speed reaches them all. Returns their medians."""
    print(title, flush=True)
    turns = [[way() for way in ways.values()] for _ in range(rounds)]
    return {name: show(name, figures, unit) for name, figures in zip(ways, zip(*turns))}


def judge(figure: float, *, at_most: float | None = None, at_least: float = 0, name: str = "ratio") -> bool:
    def text(value: float) -> str:
        return f"1/{1 / value:.0f}" if 0 < value < 0.04 else f"{value:.3g}"

    met = figure >= at_least if at_most is None else figure <= at_most
    goal = f"at least {text(at_least)}" if at_most is None else f"at most {text(at_most)}"
    print(f"  {name:11}{text(figure):>9}      (the goal of {goal} is {'met' if met else 'MISSED'})", flush=True)
    return met
