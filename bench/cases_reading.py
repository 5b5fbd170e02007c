"""Reading a trace of tscript's own, beside babeltrace2. uftrace reads as many records of its own, and has no goal."""
import contextlib
import filecmp
import pathlib
import shlex
import tempfile
from collections.abc import Iterator

import peers
from common import UNCACHED, Case, add_up, capture, check_count, judge, measure, milliseconds, program, timed, words

EVENTS = 1_000_000


@contextlib.contextmanager
def traces(build: pathlib.Path) -> Iterator[pathlib.Path]:
    """A folder with `ours`, of a marker with the default contexts, and `theirs`, of a function's entries and exits."""
    marker = program(build, "marker", "loop.c")
    calls = program(build, "calls-uftrace", "loop.c", "-DCALLS", "-pg", *peers.flags_for_uftrace(build))
    with tempfile.TemporaryDirectory(prefix="tscript-bench-") as name:
        folder = pathlib.Path(name)
        capture(build / "tscript", "record", "-e", "bench:hit", "-o", folder / "ours", "-c", f"'{marker}' {EVENTS}")
        capture("env", "-C", folder, *peers.uftrace_record(build), "--no-libcall", "--no-event", "-d", "theirs", calls, EVENTS // 2)
        counted = capture("babeltrace2", folder / "ours", "-c", "sink.utils.counter", "-p", "step=+0")
        check_count("babeltrace2", add_up(r"(\d+) Event message", counted), EVENTS)
        yield folder


def replay(build: pathlib.Path) -> bool:
    """babeltrace2 only decodes the events, while tscript also compiles a script and counts them by a field."""
    script = """global n probe process.mark("hit") { n[$arg1] <<< 1 } probe end { foreach (k in n) println(@count(n[k])) }"""
    with traces(build) as folder:
        median = measure(f"Replaying {EVENTS:,} events: whole command, not cached", "ms", {
            "tscript": lambda: milliseconds(*UNCACHED, build / "tscript", "--replay", folder / "ours", "-e", script,
                                            prints=rf"^({EVENTS // 16}\n){{16}}$"),
            "babeltrace2": lambda: milliseconds("babeltrace2", folder / "ours", "-o", "dummy"),
            "uftrace": lambda: milliseconds(*peers.command(build, "uftrace"), "report", "-d", folder / "theirs",
                                            prints=rf" {EVENTS // 2} +work"),
        })
    return judge(median["tscript"] / median["babeltrace2"], at_most=0.5)


def view(build: pathlib.Path) -> bool:
    with traces(build) as folder:
        def into(name: str, lines: int, *command: object) -> float:
            (folder / name).unlink(missing_ok=True)
            took = timed("sh", "-c", f"exec {shlex.join(words(*command))} >'{folder / name}'").elapsed
            check_count(name, (folder / name).read_bytes().count(b"\n"), lines, spare=10)
            return took

        median = measure(f"Printing {EVENTS:,} events to a file", "ms", {
            "tscript": lambda: into("tscript", EVENTS, build / "tscript", "view", folder / "ours"),
            "babeltrace2": lambda: into("babeltrace2", EVENTS, "babeltrace2", folder / "ours"),
            "uftrace": lambda: into("uftrace", EVENTS // 2, *peers.command(build, "uftrace"), "replay", "-d", folder / "theirs"),
        })
        is_same = filecmp.cmp(folder / "tscript", folder / "babeltrace2", shallow=False)
    print(f"  (the lines of tscript and of babeltrace2 {'are the same' if is_same else 'DIFFER'})")
    return judge(median["tscript"] / median["babeltrace2"], at_most=0.5) and is_same


CASES: dict[str, Case] = {"replay": replay, "view": view}
