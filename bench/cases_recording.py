"""The cost of a recorded event to the program, beside LTTng-UST, and of a recorded call beside uftrace.

tscript and LTTng run as an ordinary user with a home of its own. Both write CTF to the same disk with no contexts, and make
the program wait rather than lose an event. babeltrace2 checks every count, and that a snapshot ends with the last event."""
import contextlib
import dataclasses
import functools
import os
import pathlib
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

import peers
from common import HERE, LIMIT, Case, add_up, capture, check_count, judge, measure, program, time_per_hit, timed

NOBODY = 65534
HITS = 5_000_000
KEPT = 10


def environment(home: pathlib.Path) -> dict[str, str]:
    return {"PATH": "/usr/bin:/bin", "HOME": str(home), "LTTNG_UST_ALLOW_BLOCKING": "1"}


def run(home: pathlib.Path, *words: object) -> str:
    return subprocess.run([*LIMIT, *map(str, words)], env=environment(home), cwd=home, user=NOBODY, group=NOBODY,
                          extra_groups=[], stdout=subprocess.PIPE, text=True, check=True).stdout


@contextlib.contextmanager
def lttng_daemon(home: pathlib.Path) -> Iterator[None]:
    with subprocess.Popen(["lttng-sessiond", "--quiet", "--no-kernel"], env=environment(home), user=NOBODY, group=NOBODY,
                          extra_groups=[]) as daemon:
        try:
            while daemon.poll() is None and not (home / ".lttng" / "lttng-sessiond.pid").exists():
                time.sleep(0.01)
            yield
        finally:
            daemon.terminate()


@dataclasses.dataclass(frozen=True)
class Work:
    """What both tracers are asked to do."""
    event: str
    rejects: bool = False  # by a filter, all but the last few
    is_snapshot: bool = False

    def options(self) -> list[str]:
        return ["--filter", f"arg1 >= {HITS - KEPT}"] if self.rejects else []


def finish(home: pathlib.Path, tracer: str, work: Work, report: str) -> float:
    if work.is_snapshot:
        last = run(home, "sh", "-c", "babeltrace2 trace 2>/dev/null | tail -n 1")
        check_count(tracer, int(last.split()[-2]) + 1, HITS)
    else:
        counted = re.search(r"(\d+) Event message", run(home, "babeltrace2", "trace", "-c", "sink.utils.counter", "-p", "step=+0"))
        check_count(tracer, int(counted[1]) if counted else 0, KEPT if work.rejects else HITS)
    shutil.rmtree(home / "trace")
    return time_per_hit(report, HITS)


def with_lttng(home: pathlib.Path, work: Work) -> float:
    lttng = functools.partial(run, home, "lttng", "--no-sessiond")
    lttng("create", "bench", "-o", home / "trace", *["--snapshot"] * work.is_snapshot)
    lttng("enable-channel", "-u", "--subbuf-size=1M", "--num-subbuf=4", "--overwrite" if work.is_snapshot else "--blocking-timeout=inf",
          "channel")
    lttng("enable-event", "-u", "-c", "channel", work.event, *work.options())
    lttng("start")
    report = run(home, "./theirs", HITS)
    if work.is_snapshot:
        lttng("snapshot", "record")
    lttng("destroy")
    return finish(home, "LTTng", work, report)


def with_tscript(home: pathlib.Path, work: Work, workload: str) -> float:
    """In one step where that can be done, so that its writer has the benchmark's own priority, as LTTng's daemons do."""
    tscript = functools.partial(run, home, "env", f"LTTNG_HOME={home}/no-daemon", "./tscript")
    if not work.is_snapshot:
        report = tscript("record", "--no-context", "-e", work.event, *work.options(), "-o", "trace", "-c", f"{workload} {HITS}")
        return finish(home, "tscript", work, report)
    tscript("create", "bench", "--snapshot", "-o", "trace")
    tscript("enable-event", "-u", work.event)
    report = tscript("start", "-c", f"{workload} {HITS}").splitlines()[-1]
    tscript("snapshot", "record")
    tscript("destroy")
    return finish(home, "tscript", work, report)


def compare(build: pathlib.Path, title: str, work: Work, goal: float, ours: list[str], theirs: list[str]) -> bool:
    """The goal is for a program that is built for tscript. The third way is tscript on the very program that LTTng gets."""
    with tempfile.TemporaryDirectory(prefix="tscript-bench-") as folder:
        home = pathlib.Path(folder)
        os.chown(home, NOBODY, NOBODY)
        shutil.copy(build / "tscript", home)
        for name, flags in [("ours", ours), ("theirs", [*theirs, "-llttng-ust", "-ldl"])]:
            subprocess.run(["gcc", "-O2", "-I", HERE, "-o", home / name, HERE / "recorded.c", *flags], check=True)
        with lttng_daemon(home):
            median = measure(title, "ns", {"tscript": lambda: with_tscript(home, work, "./ours"),
                                           "LTTng": lambda: with_lttng(home, work),
                                           "its program": lambda: with_tscript(home, work, "./theirs")})
    print(f"  {'its program':11}{median['its program'] / median['LTTng']:9.3g}      (tscript on LTTng's program, which has no goal)")
    return judge(median["tscript"] / median["LTTng"], at_most=goal)


def tracef(build: pathlib.Path) -> bool:
    return compare(build, "A recorded tracef(): time per call", Work("lttng_ust_tracef:event"), 1,
                   [f"-I{build}/include", f"-L{build}/lib", "-ltscript-tracef"], [])


def beside_tracepoint(title: str, work: Work, goal: float) -> Case:
    return lambda build: compare(build, f"{title}, beside an LTTng tracepoint: time per hit", work, goal,
                                 ["-DMARKER"], ["-DLTTNG_TRACEPOINT"])


def calls(build: pathlib.Path) -> bool:
    """The CPU time of the program and the recorder, less that of a run with one call. uftrace gets a build with -pg, its fastest way in."""
    count = 1_500_000
    plain = program(build, "calls-mov", "loop.c", "-g", "-DCALLS")
    prepared = program(build, "calls-uftrace", "loop.c", "-DCALLS", "-pg", *peers.flags_for_uftrace(build))

    def ours(trace: pathlib.Path, turns: int, *options: str) -> float:
        point = 'process.function("work")'
        run = timed(build / "tscript", "record", *options, "-e", f"{point},{point}.return", "-o", trace, "-c", f"'{plain}' {turns}")
        counted = capture("babeltrace2", trace, "-c", "sink.utils.counter", "-p", "step=+0")
        check_count("tscript", add_up(r"(\d+) Event message", counted), 2 * turns)
        return run.cpu

    def theirs(trace: pathlib.Path, turns: int) -> float:
        run = timed("env", "-C", trace.parent, *peers.uftrace_record(build), "--no-libcall", "--no-event", "-A", "work@arg1",
                    "-R", "work@retval", "-d", trace, prepared, turns)
        check_count("uftrace", add_up(r"(\d+) +work", capture(*peers.command(build, "uftrace"), "report", "-d", trace)), turns)
        return run.cpu

    def per_call(record: Callable[[pathlib.Path, int], float]) -> float:
        with tempfile.TemporaryDirectory(prefix="tscript-bench-") as folder:
            idle = [record(pathlib.Path(folder, f"idle-{turn}"), 1) for turn in range(2)]  # the first may fill a cache
            return (record(pathlib.Path(folder, "busy"), count + 1) - idle[-1]) * 1e6 / count

    median = measure("Recording a call with its argument and its result: CPU time per call, recorder included", "ns", {
        "tscript": lambda: per_call(lambda trace, turns: ours(trace, turns, "--no-context")),
        "uftrace": lambda: per_call(theirs),
        "contexts": lambda: per_call(ours)}, rounds=3)
    print(f"  {'contexts':11}{median['contexts'] / median['uftrace']:9.3g}      (tscript with its default contexts, which has no goal)")
    return judge(median["tscript"] / median["uftrace"], at_most=1)


CASES: dict[str, Case] = {
    "tracef": tracef,
    "calls": calls,
    "record": beside_tracepoint("A recorded marker", Work("bench:hit"), 0.5),
    "filter": beside_tracepoint("A marker that a filter rejects", Work("bench:hit", rejects=True), 1 / 3),
    "flight": beside_tracepoint("A marker in the flight recorder", Work("bench:hit", is_snapshot=True), 0.5),
}
