"""A workload's time per hit: untraced, under tscript and under bpftrace.

Each workload prints "ready", waits for a line, and times its own loop, so that no tracer's start-up is counted.
bpftrace probes only the workload's process."""
import contextlib
import pathlib
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence

from common import LIMIT, WorkloadFailed, add_up, capture, check_count, time_per_hit, words
from peers import bpftrace

ATTEMPTS = 5
Workload = Sequence[object]  # a command, to which the number of hits is added


def untraced(workload: Workload, hits: int) -> float:
    return time_per_hit(capture(*workload, hits), hits)


def trace(build: pathlib.Path, script: str, workload: Workload, hits: int, *options: object) -> str:
    return capture(build / "tscript", *options, "-e", script, "-c", shlex.join(words(*workload, hits)))


def with_tscript(build: pathlib.Path, script: str, workload: Workload, hits: int, *options: object) -> float:
    """The script prints "count N". Hits outside the loop are found by a run with no turns."""
    text, idle = (trace(build, script, workload, turns, *options) for turns in (hits, 0))
    check_count("tscript", add_up(r"count (\d+)", text) - add_up(r"count (\d+)", idle), hits)
    return time_per_hit(text, hits)


@contextlib.contextmanager
def waiting(workload: Workload, hits: int) -> Iterator[tuple[int, Callable[[], float]]]:
    """Yields the pid of a workload that is ready, and a function that runs its loop."""
    with subprocess.Popen(words(*workload, hits), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                          text=True) as process:
        assert process.stdout
        process.stdout.readline()
        yield process.pid, lambda: time_per_hit(process.communicate("\n")[0], hits)


def surviving(attempt: Callable[[], float]) -> float:
    for _ in range(ATTEMPTS - 1):
        try:
            return attempt()
        except WorkloadFailed:
            print("  (the workload crashed without tscript's repair, and is run again)")
    return attempt()


def run_bpftrace(build: pathlib.Path, script: str, workload: Workload, hits: int) -> tuple[float, str]:
    """PID in the script stands for the workload's. Returns the time per hit, and what bpftrace wrote to its file."""
    report = build / "bench-peer.txt"
    with waiting(workload, hits) as (pid, run), open(report, "wb") as file:
        # The timer's first tick shows that the probes are attached.
        script = script.replace("PID", str(pid)) + ' interval:ms:200 { printf("armed\\n"); }'
        with subprocess.Popen(words(*LIMIT, *bpftrace(build), "-p", pid, "-e", script), stdout=file, stderr=file) as tracer:
            while b"armed\n" not in report.read_bytes():
                if tracer.poll() is not None:
                    sys.exit("bpftrace did not start:\n" + report.read_text())
                time.sleep(0.05)
            took = run()
    return took, report.read_text(errors="replace")


def with_bpftrace(build: pathlib.Path, script: str, counts: str, workload: Workload, hits: int) -> float:
    """`counts` finds the numbers that add up to its count."""
    def attempt() -> float:
        took, report = run_bpftrace(build, script, workload, hits)
        check_count("bpftrace", add_up(counts, report), hits, spare=2)  # printing the time makes a hit or two more
        return took
    return surviving(attempt)
